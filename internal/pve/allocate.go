package pve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"firstboot/internal/poll"
	"firstboot/internal/pve/pveapi"
)

// claims are the ids and the nodes that this run has chosen, and that no list shows yet.
type claims struct {
	mu    sync.Mutex
	ids   map[int]bool
	nodes map[string]int
}

func (c *claims) claim(id int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ids == nil {
		c.ids = map[int]bool{}
	}
	taken := c.ids[id]
	c.ids[id] = true
	return !taken
}

func (c *claims) place(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes == nil {
		c.nodes = map[string]int{}
	}
	c.nodes[node]++
}

func (c *claims) placed() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Collect(maps.All(c.nodes))
}

// nextID proposes a free id. Proxmox reserves nothing, so another run may still take it.
// After each lost race it looks further ahead, by chance, to get out of that run's way.
func (e *Engine) nextID(ctx context.Context, racesLost int) (int, error) {
	var lowest pveapi.Int
	if err := e.api.Get(ctx, "/cluster/nextid", nil, &lowest); err != nil {
		return 0, err
	}
	resources, err := e.lists.resources(ctx, recently())
	if err != nil {
		return 0, err
	}
	for id := int(lowest) + rand.N(1+4*racesLost); ; id++ {
		if _, listed := findGuest(resources, id); (listed && id != int(lowest)) || !e.claims.claim(id) {
			continue
		}
		if id == int(lowest) {
			return id, nil
		}
		if free, err := e.isFree(ctx, id); free || err != nil {
			return id, err
		}
	}
}

// allocate clones or creates the VM. A request whose fate is unknown is only
// ever repeated with the same id, so it cannot make a second VM; and an id that
// another run won is never written to. interrupted is the id that a killed run had asked for.
func (r *run) allocate(ctx context.Context, o origin, record Record, interrupted int) error {
	r.allocated = true
	id, inDoubt := cmp.Or(r.spec.VMID, interrupted), interrupted != 0
	r.claims.claim(id)
	var retry retrier
	for racesLost := 0; ; {
		var err error
		if id == 0 {
			if id, err = r.nextID(ctx, racesLost); err != nil {
				return err
			}
		}
		r.vm = newVM(Ref{VMID: id, Node: o.vm.Node, Record: record}, map[string]string{"name": o.vm.config["name"], "lock": "clone"}, nil)
		if err := r.checkpoint(); err != nil {
			r.vm = nil
			return err
		}
		if o.restores() {
			err = r.restore(ctx, o)
		} else {
			err = r.request(ctx, o)
		}
		if err == nil {
			if o.restores() {
				r.vm.Record.Marker = ""
			}
			return r.lookAgain(ctx)
		}
		if _, running := errors.AsType[*pveapi.UnfinishedError](err); running || ctx.Err() != nil || (o.restores() && pveapi.Unanswered(err)) {
			return fmt.Errorf("VM %d is not ready: %w", id, err)
		}

		// The id is checked before its owner, or a late request could land in between and pass for another run's.
		free, freeErr := r.isFree(ctx, id)
		lost := freeErr == nil && !free || pveapi.Says(err, "already exists")
		if inDoubt = inDoubt || pveapi.Unanswered(err); inDoubt && (lost || !free) {
			vm, lookErr := r.claimed(ctx, r.vm.Ref)
			if lookErr != nil {
				return errors.Join(err, lookErr)
			}
			if vm != nil {
				r.vm = vm
				return nil
			}
		}
		r.vm = nil
		switch {
		case lost && r.spec.VMID != 0:
			return fmt.Errorf("the id %d is taken: choose another, or import the VM that has it (%w)", id, err)
		case lost && racesLost < maxRacesLost:
			id, inDoubt = 0, false
			racesLost++
		default:
			if err := retry.after(ctx, r.Engine, err); err != nil {
				return err
			}
		}
	}
}

// maxRacesLost ends a search for an id that cannot be a race any more.
const maxRacesLost = 50

func (r *run) request(ctx context.Context, o origin) error {
	ctx, cancel := r.bounded(ctx)
	defer cancel()
	defer r.lists.noteChange()
	params := maps.Clone(o.params)
	if !o.restores() {
		params["description"] = description{text: o.vm.description.text, marker: r.vm.Record.Marker}.String()
	}
	if name := o.vm.config["name"]; name != "" {
		params["name"] = name
	}
	path, idParam := pveapi.Path("nodes", o.vm.Node, "qemu"), "vmid"
	if o.template != nil {
		path, idParam = o.template.path("clone"), "newid"
	}
	params[idParam] = r.vm.id()
	_, err := r.task(ctx, http.MethodPost, path, params)
	return err
}

// restore follows a request whose reply is lost by its task, since a restored VM bears no marker.
func (r *run) restore(ctx context.Context, o origin) error {
	lastTask := func() (pveapi.UPID, error) { return r.api.LastTask(ctx, o.vm.Node, r.vm.VMID, "qmrestore") }
	earlier, err := lastTask()
	for retry := (retrier{}); err == nil; {
		if err = r.request(ctx, o); !pveapi.Unanswered(err) {
			break
		}
		giveUp := retry.after(ctx, r.Engine, err)
		switch latest, lookErr := lastTask(); {
		case lookErr != nil:
			return errors.Join(err, lookErr)
		case latest != earlier && latest.User() == r.api.Identity():
			ctx, cancel := r.bounded(ctx)
			defer cancel()
			_, err = r.api.Wait(ctx, latest)
			return err
		}
		err = giveUp
	}
	return err
}

// claimed returns the VM that an earlier request made, once it is unlocked, or
// nil if the id is free or another's.
func (e *Engine) claimed(ctx context.Context, ref Ref) (*VM, error) {
	ctx, cancel := e.bounded(ctx)
	defer cancel()
	vm, err := e.lookAfterClone(ctx, ref)
	if err == nil && vm.Blank() {
		err = poll.Until(ctx, func() (bool, error) {
			vm, err = e.look(ctx, vm.Ref, time.Time{})
			return err != nil || !vm.Blank(), err
		})
	}
	if errors.Is(err, ErrGone) || errors.Is(err, errHidden) {
		return nil, nil
	}
	return vm, err
}
