package guest

import (
	"context"
	"errors"
	"maps"
	"net/http"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
)

// Put writes to the configuration as it was last read.
type Put pveapi.Params

// Do implements Action.
func (p Put) Do(ctx context.Context, r *Run) error {
	params := pveapi.Params{"digest": r.Guest.Digest}
	maps.Copy(params, p)
	err := r.Send(ctx, http.MethodPut, "config", params)
	if r.Kind.ChecksNICsLate && p.blamesOtherNIC(err) {
		return nil // or nothing that comes ahead of mending that NIC could be done
	}
	return err
}

func (p Put) blamesOtherNIC(err error) bool {
	refusal, isRefusal := errors.AsType[*pveapi.Error](err)
	writesNIC := len(config.KeysWhere(p, config.IsNIC)) > 0
	return isRefusal && refusal.Status == http.StatusInternalServerError && pveapi.Says(err, pveapi.UnusableNIC) && !writesNIC
}

// Grow enlarges a disk to an absolute size, which is safe to repeat.
type Grow struct{ Slot, Size string }

// Do implements Action.
func (g Grow) Do(ctx context.Context, r *Run) error {
	return r.Send(ctx, http.MethodPut, "resize", pveapi.Params{"disk": g.Slot, "size": g.Size, "digest": r.Guest.Digest})
}

type makeTemplate struct{}

func (makeTemplate) Do(ctx context.Context, r *Run) error {
	upid, err := r.task(ctx, http.MethodPost, r.Guest.Path("template"), nil)
	if err != nil || upid != "" {
		return err
	}
	// For a container, the reply does not name the task that it has started.
	upid, err = r.API.LastTask(ctx, r.Guest.Node, r.Guest.VMID, r.Kind.Tasks+"template")
	if err == nil {
		_, err = r.API.Wait(ctx, upid)
	}
	return err
}

// Protect sets or clears the protection. With Owed, it is cleared only for a while.
type Protect struct{ On, Owed bool }

// Do implements Action.
func (p Protect) Do(ctx context.Context, r *Run) error {
	chores := r.Guest.Notes.Chores
	chores.Protection = p.Owed
	return r.PutWithChores(ctx, Put{"protection": pveapi.FormatBool(p.On)}, chores)
}

// PutWithChores changes the configuration and the chores in one write, so that no kill comes between them.
func (r *Run) PutWithChores(ctx context.Context, put Put, chores Chores) error {
	if notes := r.Guest.Notes; chores != notes.Chores {
		notes.Chores = chores
		notes.WriteTo(put)
	}
	return put.Do(ctx, r)
}
