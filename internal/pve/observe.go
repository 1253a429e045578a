package pve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"firstboot/internal/pve/pveapi"
)

var (
	// ErrGone means that the VM was deleted, or that its id now belongs to another.
	ErrGone = errors.New("it no longer exists")
	// ErrUnreachable means that the VM may well exist, but cannot be read now.
	ErrUnreachable = errors.New("it cannot be read")
	// errHidden is ErrUnreachable for want of a privilege.
	errHidden = fmt.Errorf("%w with these credentials", ErrUnreachable)
)

// A migration can move the VM between finding it and reading it, but not often.
const locateAttempts = 3

// Observe reads a VM for a refresh: one request of its own, and lists that the run shares.
func (e *Engine) Observe(ctx context.Context, ref Ref) (*VM, error) {
	since := e.lists.sinceChange()
	node, err := e.locate(ctx, ref.VMID, since)
	if err != nil {
		return nil, err
	}
	ref.Node = node
	vm, err := e.look(ctx, ref, since)
	if err != nil {
		return nil, err
	}
	return vm, e.readPlacement(ctx, vm, since)
}

// locate returns the node that has the VM.
func (e *Engine) locate(ctx context.Context, vmid int, since time.Time) (string, error) {
	for _, since := range []time.Time{since, time.Now()} {
		resources, err := e.lists.resources(ctx, since)
		if err != nil {
			return "", err
		}
		guest, listed := findGuest(resources, vmid)
		switch {
		case !listed:
		case guest.Type != "qemu":
			return "", fmt.Errorf("VM %d: %w, and a container has its id", vmid, ErrGone)
		case !nodesOf(resources)[guest.Node]:
			return "", fmt.Errorf("VM %d: %w while its node %s is offline", vmid, ErrUnreachable, guest.Node)
		default:
			return guest.Node, nil
		}
	}
	// Lists leave out what the caller may not see.
	switch free, err := e.isFree(ctx, vmid); {
	case err != nil:
		return "", err
	case free:
		return "", fmt.Errorf("VM %d: %w", vmid, ErrGone)
	}
	return "", e.hidden(vmid)
}

func (e *Engine) hidden(vmid int) error {
	return fmt.Errorf("VM %d: %w: %s", vmid, errHidden, e.advise(vmNeed(vmid, "VM.Audit")))
}

// isFree needs no privilege, so it tells a hidden VM from an absent one.
func (e *Engine) isFree(ctx context.Context, vmid int) (bool, error) {
	err := e.api.Get(ctx, "/cluster/nextid", pveapi.Params{"vmid": strconv.Itoa(vmid)}, nil)
	if pveapi.HasStatus(err, http.StatusBadRequest) && pveapi.Says(err, "already exists") {
		return false, nil
	}
	return err == nil, err
}

// look reads the VM wherever it is, and checks that it is the one that ref means.
// The power state may come from a list no older than since; with the zero time it is asked for.
func (e *Engine) look(ctx context.Context, ref Ref, since time.Time) (*VM, error) {
	for attempt := 1; ; attempt++ {
		var err error
		if ref.Node != "" {
			var vm *VM
			if vm, err = e.read(ctx, ref, since); err == nil {
				return vm, identify(vm)
			}
			_, _, forbidden := pveapi.Forbidden(err)
			if !forbidden && !pveapi.NoSuchVM(err) && !pveapi.Unanswered(err) && !pveapi.Says(err, "hostname lookup") {
				return nil, fmt.Errorf("reading VM %d: %w", ref.VMID, err)
			}
		}
		node, locateErr := e.locate(ctx, ref.VMID, time.Now())
		if locateErr != nil {
			return nil, locateErr
		}
		if attempt == locateAttempts || (node == ref.Node && pveapi.Unanswered(err)) {
			return nil, fmt.Errorf("VM %d: %w on node %s: %w", ref.VMID, ErrUnreachable, node, err)
		}
		ref.Node = node
	}
}

// lookEither is look for a VM whose UUID is being changed to another.
func (e *Engine) lookEither(ctx context.Context, ref Ref, otherUUID string, since time.Time) (*VM, error) {
	vm, err := e.look(ctx, ref, since)
	if errors.Is(err, ErrGone) && vm != nil && vm.hasUUID(otherUUID) {
		vm.Record.UUID = otherUUID
		return vm, identify(vm)
	}
	return vm, err
}

func (e *Engine) read(ctx context.Context, ref Ref, since time.Time) (*VM, error) {
	var vm *VM
	var status currentStatus
	var group errgroup.Group
	group.Go(func() (err error) {
		vm, err = e.readConfig(ctx, ref)
		return err
	})
	group.Go(func() (err error) {
		status, err = e.readStatus(ctx, ref, since)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if status.Status == "running" {
		vm.Power, vm.poweredOn = Running, status.Uptime.since
	}
	return vm, nil
}

func (e *Engine) readConfig(ctx context.Context, ref Ref) (*VM, error) {
	var entries []struct {
		Key     string
		Value   pveapi.Text
		Pending *pveapi.Text
		Delete  pveapi.Int
	}
	if err := e.api.Get(ctx, pveapi.Path("nodes", ref.Node, "qemu", ref.VMID, "pending"), nil, &entries); err != nil {
		return nil, err
	}
	config, live := map[string]string{}, map[string]string{}
	for _, entry := range entries {
		switch {
		case entry.Delete != 0:
			live[entry.Key] = string(entry.Value)
		case entry.Pending != nil:
			config[entry.Key], live[entry.Key] = string(*entry.Pending), string(entry.Value)
		default:
			config[entry.Key] = string(entry.Value)
		}
	}
	return newVM(ref, config, live), nil
}

func (e *Engine) readStatus(ctx context.Context, ref Ref, since time.Time) (currentStatus, error) {
	if !since.IsZero() {
		vms, err := e.lists.vmsOn(ctx, since, ref.Node)
		if listed, ok := findGuest(vms, ref.VMID); ok || err != nil {
			return currentStatus{Status: listed.Status, Uptime: listed.Uptime}, err
		}
	}
	return e.lists.status(ctx, time.Now(), ref)
}

// identify checks the VM against its record, and completes the record.
func identify(vm *VM) error {
	record := &vm.Record
	marked := record.Marker != "" && record.Marker == vm.description.marker
	switch {
	case vm.Blank() && record.UUID == "":
		return nil // whose it is shows when the lock goes
	case marked, vm.hasUUID(record.UUID), record.UUID == "" && record.Marker == "":
		record.UUID = vm.uuid()
		if record.Seed == nil {
			record.Seed = vm.description.seed
		}
		if record.Verdict.Status == "" {
			record.Verdict = vm.description.verdict
		}
		if record.Verdict.Status != "" && record.Verdict.Seed == "" {
			record.Verdict.Seed = vm.seedName()
		}
		return vm.CheckNotes()
	}
	return fmt.Errorf("VM %d: %w: its id now belongs to %s, which has another SMBIOS UUID", vm.VMID, ErrGone, vm)
}

// readPlacement fills in the VM's pool and HA entry.
func (e *Engine) readPlacement(ctx context.Context, vm *VM, since time.Time) error {
	resources, err := e.lists.resources(ctx, since)
	if err != nil {
		return err
	}
	guest, _ := findGuest(resources, vm.VMID)
	vm.Pool, vm.PoolKnown = guest.Pool, guest.Pool != ""
	if !vm.PoolKnown {
		// A pool is left out unless the caller may audit it.
		rights, err := e.lists.rights(ctx, recently(), "/pool")
		if err != nil {
			return err
		}
		vm.PoolKnown = rights["Pool.Audit"]
	}
	if vm.HA, vm.HAKnown = (HA{}), true; guest.HAState == "" {
		return nil
	}
	return e.readHA(ctx, vm, since)
}

// Find returns the VMs and templates with a name. With a node, a match there ends the search.
func (e *Engine) Find(ctx context.Context, name, node string) ([]Ref, error) {
	found, err := e.named(ctx, name, node, e.lists.sinceChange())
	refs := make([]Ref, len(found))
	for i, vm := range found {
		refs[i] = Ref{VMID: int(vm.VMID), Node: vm.Node}
	}
	return refs, err
}

// named asks the nodes themselves, since the cluster's list has stale names.
func (e *Engine) named(ctx context.Context, name, preferred string, since time.Time) ([]resource, error) {
	on := func(node string) ([]resource, error) {
		vms, err := e.lists.vmsOn(ctx, since, node)
		var found []resource
		for _, vm := range vms {
			if vm.Node = node; string(vm.Name) == name {
				found = append(found, vm)
			}
		}
		return found, err
	}
	if preferred != "" {
		// Whatever is wrong with that node shows below.
		if found, _ := on(preferred); len(found) > 0 {
			return found, nil
		}
	}
	resources, err := e.lists.resources(ctx, since)
	if err != nil {
		return nil, err
	}
	var found []resource
	nodes := nodesOf(resources)
	for _, node := range sortedKeys(nodes) {
		if nodes[node] {
			if there, err := on(node); err == nil {
				found = append(found, there...)
				continue
			} else if !pveapi.Unanswered(err) {
				return nil, err
			}
		}
		// The last known names of a dead node's VMs are better than none.
		for _, r := range resources {
			if r.Type == "qemu" && r.Node == node && string(r.Name) == name {
				found = append(found, r)
			}
		}
	}
	return found, nil
}
