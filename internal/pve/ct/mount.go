package ct

import (
	"context"
	"errors"

	"firstboot/internal/diag"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// Mount is one mount point that is managed apart from its container, whose own Spec does not declare it.
// The container's label lists its volume, which therefore comes back after a detachment, and is deleted with the container.
type Mount struct {
	// Slot is where it is to be, such as "mp1". Without one it is detached.
	Slot string
	// Former is the slot that it has, or "" for a new one. Any other slot must be free.
	Former string
	Drive  storage.Drive
	// NoRestart and Shutdown are as in guest.Policy.
	NoRestart bool
	Shutdown  guest.Shutdown
}

func (m Mount) spec() Spec {
	spec := Spec{single: &m}
	spec.Policy = guest.Policy{Store: guest.InNotes, Piecemeal: true, NoRestart: m.NoRestart, Shutdown: m.Shutdown}
	if m.Slot != "" {
		spec.Drives = map[string]storage.Drive{m.Slot: m.Drive}
	}
	if m.Former != "" && m.Former != m.Slot {
		spec.Options = map[string]string{m.Former: ""}
	}
	return spec
}

// CheckMount finds what is wrong with a Mount whatever the cluster holds.
func CheckMount(m Mount) []diag.Message {
	if m.Slot == rootSlot {
		return []diag.Message{Kind.Invalid(guest.Spec{}, rootSlot, "the root is declared with its container.")}
	}
	return Check(m.spec())
}

// PreviewMount plans ApplyMount without writing.
func (e *Engine) PreviewMount(ctx context.Context, m Mount, ref guest.Ref) (guest.Plan, error) {
	spec := m.spec()
	c, err := e.Observe(ctx, ref, &spec)
	if err != nil {
		return guest.Plan{}, m.unlessDetached(err)
	}
	return e.Preview(ctx, spec, c)
}

// ApplyMount attaches, changes, grows, moves or detaches one mount point, and leaves all else alone.
// It is safe beside any other change of the container. To detach from one that is gone is no error.
func (e *Engine) ApplyMount(ctx context.Context, m Mount, ref guest.Ref) (Result, error) {
	if err := diag.Refusal(CheckMount(m)); err != nil {
		return Result{}, err
	}
	result, err := e.Update(ctx, m.spec(), ref)
	return result, m.unlessDetached(err)
}

func (m Mount) unlessDetached(err error) error {
	if m.Slot == "" && errors.Is(err, guest.ErrGone) {
		return nil
	}
	return err
}
