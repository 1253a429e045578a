package ansible

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
)

// target says which guest a task means, and how far the task goes with it.
type target struct {
	name string
	// id is 0 unless the argument idArgument gives one.
	id         int
	idArgument string
	// place is the node on which the task says that the guest is, or "".
	place string
	// creates says that a missing guest is made; sources names the arguments that would have it so.
	creates bool
	sources string
	// clones says that it is then a clone, of the guest with the id source if that is not 0.
	clones bool
	source int
	// harmless marks a task that at most starts a guest which exists.
	harmless bool
	// unprotect is the argument that lifts a guest's protection.
	unprotect string
	digest    string
}

func (j *job) subject() string {
	if j.target.id == 0 {
		return j.kind.Noun + " " + j.target.name
	}
	return fmt.Sprint(j.kind.Noun, " ", j.target.id)
}

// find returns nil only when the guest is known not to exist.
func (j *job) find(ctx context.Context, d driver) (*guest.Guest, error) {
	t := j.target
	ref := &guest.Ref{VMID: t.id, Node: cmp.Or(t.place, j.task.Node)}
	if ref.VMID == 0 {
		var err error
		ref, err = j.findByName(ctx)
		if ref == nil {
			return nil, err
		}
	}
	g, err := d.observe(ctx, *ref)
	if errors.Is(err, guest.ErrGone) {
		return nil, nil
	}
	if err == nil && t.id == 0 && t.place != "" && g.Node != t.place {
		err = j.acceptMoved(g)
	}
	if err != nil {
		return nil, err
	}
	if !g.Unfinished {
		j.guests.Track(g)
	}
	return g, nil
}

func (j *job) findByName(ctx context.Context) (*guest.Ref, error) {
	t, noun, deletes := j.target, j.kind.Noun, j.task.State == absent
	// A clone may have the name of its source.
	seen, err := j.guests.Search(ctx, t.name, t.place, t.source)
	if err != nil {
		return nil, err
	}
	found := seen.Found
	// Nothing on another node is deleted, so there it does not matter what cannot be seen.
	hereAlone := deletes && t.place != ""
	for _, node := range config.SortedKeys(seen.Unseen) {
		if !hereAlone || node == t.place {
			return nil, fmt.Errorf("cannot tell which %s is named %s, if any: %w. Give %s, or the node of a %[1]s that exists",
				noun, t.name, seen.Unseen[node], t.idArgument)
		}
	}
	if hereAlone {
		found = nil
		for _, ref := range seen.Found {
			if ref.Node == t.place {
				found = append(found, ref)
			} else {
				j.warn("%s %d on node %s is named %s, and is not deleted, since the task says %s. "+
					"If it is the one and has moved, give its node or its %s.", noun, ref.VMID, ref.Node, t.name, t.place, t.idArgument)
			}
		}
	}
	switch {
	case len(found) > 1:
		return nil, fmt.Errorf("%ss %d and %d are both named %s: give the id of the one that is meant",
			noun, found[0].VMID, found[1].VMID, t.name)
	case len(found) == 1:
		return &found[0].Ref, nil
	case !deletes && !t.creates:
		return nil, nil // which fails the task
	}
	if err := j.guests.SeesAll(ctx, j.task.Pool); errors.Is(err, cluster.ErrUnreachable) {
		return nil, fmt.Errorf("no %s named %s is visible. If there is one, %w\n"+
			"Or give %s, or a pool on which these credentials have VM.Audit", noun, t.name, err, t.idArgument)
	} else if err != nil {
		return nil, err
	}
	return nil, nil
}

// acceptMoved decides on the only guest of the name, which is not on the task's node. HA or a migration may
// have moved it, or it may be a stranger. So nothing is made in its place, and nothing is done that could harm it.
func (j *job) acceptMoved(g *guest.Guest) error {
	t, noun := j.target, j.kind.Noun
	finishes := g.Unfinished && t.creates
	// A clone of local disks begins on its template's node.
	if finishes && t.clones && g.Power == guest.Stopped && g.Record.Verdict.Status == "" {
		return nil
	}
	advice := fmt.Sprintf("If it has moved, give %s: %d, or its node. For another %s of that name, give a free %[1]s",
		t.idArgument, g.VMID, noun)
	if !t.harmless || finishes {
		return fmt.Errorf("no %s named %s is on node %s, and %s on node %s may be another, so it is left alone. %s",
			noun, t.name, t.place, g, g.Node, advice)
	}
	j.warn("%s is on node %s, not on %s. %s.", g, g.Node, t.place, advice)
	return nil
}

// isStranger reports a guest that has the task's id, but another name.
func (j *job) isStranger() bool {
	return j.target.name != "" && !j.guest.BeingMade() && j.guest.Name() != j.target.name
}
