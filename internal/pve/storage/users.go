package storage

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

// CheckUnreferenced fails if another guest may use a volume that has a VM's id in its name, and is not among that VM's options.
func (f *Files) CheckUnreferenced(ctx context.Context, node string, vmid int, options map[string]string) error {
	survey, err := f.Survey(ctx)
	if err != nil {
		return err
	}
	var referenced []string
	for _, value := range options {
		referenced = append(referenced, volumeIn(value))
	}
	for _, storage := range survey.StoragesWith(node, "images") {
		volumes, err := f.Volumes(ctx, f.Lists.SinceChange(), node, storage, pveapi.Params{"vmid": strconv.Itoa(vmid), "content": "images"})
		if err != nil {
			return err
		}
		for _, volume := range slices.DeleteFunc(volumes, func(volume string) bool { return slices.Contains(referenced, volume) }) {
			user, err := f.guestThat(ctx, node, volume, attaches(volume))
			if err != nil {
				return err
			} else if user != 0 {
				return fmt.Errorf("guest %d uses %s, or cannot be read", user, volume)
			}
		}
	}
	return nil
}

// RunningUser returns a running guest, other than its owner, that has a volume attached. It is 0 if there is none.
func (f *Files) RunningUser(ctx context.Context, node, volume string, owner int) (int, error) {
	since := f.Lists.SinceChange()
	resources, err := f.Lists.Resources(ctx, since)
	if err != nil {
		return 0, err
	}
	isOnline := cluster.NodesOf(resources)
	isRunning := func(r cluster.Resource) bool {
		if int(r.VMID) == owner || !isOnline[r.Node] {
			return false
		}
		// The cluster's list lags, and serves only where the node does not answer.
		if guests, err := f.Lists.GuestsOn(ctx, since, r.Node, r.Type); err == nil {
			r, _ = cluster.FindGuest(guests, int(r.VMID))
		}
		return r.Status == "running"
	}
	return f.guestAmong(ctx, node, volume, isRunning, attaches(volume))
}

func attaches(volume string) func(key, value string) bool {
	return func(_, value string) bool { return volumeIn(value) == volume }
}

// volumeIn is the volume of an option that is a drive. Proxmox writes it first.
func volumeIn(option string) string {
	volume, _, _ := strings.Cut(option, ",")
	return volume
}

// guestThat returns a guest that sees a file and has an option that uses it, or that cannot be read. It is 0 if there is none.
func (f *Files) guestThat(ctx context.Context, node, file string, uses func(key, value string) bool) (int, error) {
	return f.guestAmong(ctx, node, file, func(cluster.Resource) bool { return true }, uses)
}

func (f *Files) guestAmong(
	ctx context.Context, node, file string, counts func(cluster.Resource) bool, uses func(key, value string) bool,
) (int, error) {
	survey, err := f.Survey(ctx)
	if err != nil {
		return 0, err
	}
	resources, err := f.Lists.Resources(ctx, f.Lists.SinceChange())
	for _, r := range resources {
		if r.VMID == 0 || r.Node != node && !survey.Storages[Of(file)].Shared || !counts(r) {
			continue
		}
		if !survey.Nodes[r.Node] {
			return int(r.VMID), nil
		}
		// Many files may ask at once, so the answers are shared.
		path := pveapi.Path("nodes", r.Node, r.Type, int(r.VMID), "pending")
		options, err := cluster.Get[[]option](ctx, f.Lists, cluster.Recently(), path, nil)
		if err != nil && !pveapi.Says(err, pveapi.NoSuchGuest) {
			return 0, err
		}
		for _, o := range options {
			if uses(o.Key, string(o.Value)) || uses(o.Key, string(o.Pending)) {
				return int(r.VMID), nil
			}
		}
	}
	return 0, err
}

// option is one of a guest's, as it is and as it will be after a restart.
type option struct {
	Key            string
	Value, Pending pveapi.Text
}
