package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"firstboot/internal/diag"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

// LookForSnippet is Look, and ErrHidden for a caller to whom Proxmox lists no snippet.
func (f *Files) LookForSnippet(ctx context.Context, node, volume string) (Stored, error) {
	file, err := f.Look(ctx, node, volume)
	if err != nil || file.VolID != "" {
		return file, err
	}
	need := cluster.StorageNeed(Of(volume), "Datastore.Allocate")
	rights, err := f.Lists.Rights(ctx, cluster.Recently(), need.Path)
	if err == nil && !rights[need.Privilege] {
		return file, fmt.Errorf("%s: %w: %s", volume, cluster.ErrHidden, f.Advise(need))
	}
	return file, f.Unreachable(volume, err)
}

// RetireSnippet deletes a snippet from its node, unless a guest may name it: such a guest would never start again.
func (f *Files) RetireSnippet(ctx context.Context, node, volume, mark string) ([]diag.Message, error) {
	kept := func(reason string) []diag.Message {
		return []diag.Message{diag.Warningf("A snippet stays on its node",
			"%s Once no guest needs it, run `pvesm free %s` on node %s.", reason, volume, node)}
	}
	file, err := f.LookForSnippet(ctx, node, volume)
	if errors.Is(err, cluster.ErrHidden) {
		return kept("These credentials can neither see nor delete it."), nil
	} else if err != nil || file.VolID == "" {
		return nil, err
	}
	rights, err := f.Lists.Rights(ctx, cluster.Recently(), "/vms")
	if err != nil {
		return nil, err
	} else if !rights["VM.Audit"] {
		return kept("These credentials may not see every guest."), nil
	}
	user, err := f.guestThat(ctx, node, volume, func(key, value string) bool {
		return key == "hookscript" && value == volume ||
			key == "cicustom" && slices.Contains(slices.Collect(maps.Values(pveapi.ParseProps(value, ""))), volume)
	})
	if err != nil {
		return nil, err
	} else if user != 0 {
		return kept(fmt.Sprintf("Guest %d names it, or cannot be read.", user)), nil
	}
	return f.Delete(ctx, node, volume, mark)
}
