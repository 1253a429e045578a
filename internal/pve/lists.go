package pve

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"firstboot/internal/pve/pveapi"
)

// listLifetime is how long an answer about the whole cluster is shared.
const listLifetime = time.Minute

// lists shares the answers that concern many VMs, so that the requests of a run
// grow with its fleet and not with the square of it.
type lists struct {
	api     *pveapi.Client
	answers sync.Map // request -> *answer
	// changed is when this run last wrote, in Unix nanoseconds.
	changed atomic.Int64
}

type answer struct {
	turn  chan struct{}
	asked time.Time
	value any
}

// recently accepts any answer that is still alive.
func recently() time.Time { return time.Now().Add(-listLifetime) }

func (l *lists) noteChange() { l.changed.Store(time.Now().UnixNano()) }

// sinceChange accepts a live answer that has seen this run's writes.
func (l *lists) sinceChange() time.Time {
	return time.Unix(0, max(l.changed.Load(), recently().UnixNano()))
}

// shared returns the answer to a GET that was sent no earlier than since.
// Callers must not modify it.
func shared[T any](ctx context.Context, l *lists, since time.Time, path string, params pveapi.Params) (T, error) {
	var value T
	stored, _ := l.answers.LoadOrStore(path+"?"+pveapi.Props(params).String(), &answer{turn: make(chan struct{}, 1)})
	a := stored.(*answer)
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
	if a.value != nil && a.asked.After(since) {
		return a.value.(T), nil
	}
	asked := time.Now()
	if err := l.api.Get(ctx, path, params, &value); err != nil {
		return value, err
	}
	a.asked, a.value = asked, value
	return value, nil
}

// resource is a node, a guest or a storage in a listing.
type resource struct {
	Type, Node, Status, Pool string
	Name, MaxCPU             pveapi.Text
	VMID                     pveapi.Int
	Uptime                   uptime
	Template                 pveapi.Bool
	HAState                  string
}

// uptime is kept as a moment, since an answer is shared for a while.
type uptime struct{ since time.Time }

func (u *uptime) UnmarshalJSON(data []byte) error {
	var seconds pveapi.Int
	err := json.Unmarshal(data, &seconds)
	u.since = time.Now().Add(-time.Duration(seconds) * time.Second)
	return err
}

// resources lists the cluster. Where a guest is, its pool and its HA state are
// current; its name, status and template flag trail by up to ten seconds.
func (l *lists) resources(ctx context.Context, since time.Time) ([]resource, error) {
	return shared[[]resource](ctx, l, since, "/cluster/resources", nil)
}

// vmsOn lists one node's VMs, with current names and status.
func (l *lists) vmsOn(ctx context.Context, since time.Time, node string) ([]resource, error) {
	return shared[[]resource](ctx, l, since, pveapi.Path("nodes", node, "qemu"), nil)
}

// hasVMsOn reports whether this run has asked for the node's list.
func (l *lists) hasVMsOn(node string) bool {
	_, asked := l.answers.Load(pveapi.Path("nodes", node, "qemu") + "?")
	return asked
}

type currentStatus struct {
	Status, QMPStatus string
	Uptime            uptime
}

func (l *lists) status(ctx context.Context, since time.Time, ref Ref) (currentStatus, error) {
	return shared[currentStatus](ctx, l, since, pveapi.Path("nodes", ref.Node, "qemu", ref.VMID, "status", "current"), nil)
}

// hasFile reports whether a storage holds an ISO or an import file. A miss is
// confirmed afresh, since the same run may just have put it there.
func (l *lists) hasFile(ctx context.Context, node, volume string) (bool, error) {
	filter := pveapi.Params{"content": contentOf(volume)}
	if found, err := l.hasVolume(ctx, l.sinceChange(), node, volume, filter); found || err != nil {
		return found, err
	}
	return l.hasVolume(ctx, time.Now(), node, volume, filter)
}

func (l *lists) hasVolume(ctx context.Context, since time.Time, node, volume string, filter pveapi.Params) (bool, error) {
	volumes, err := l.volumes(ctx, since, node, storageOf(volume), filter)
	return slices.Contains(volumes, volume), err
}

// storedFile is an entry in the list of a storage's content.
type storedFile struct {
	VolID       string
	Size, CTime pveapi.Int
}

func (l *lists) content(ctx context.Context, since time.Time, node, storage string, filter pveapi.Params) ([]storedFile, error) {
	return shared[[]storedFile](ctx, l, since, pveapi.Path("nodes", node, "storage", storage, "content"), filter)
}

func (l *lists) volumes(ctx context.Context, since time.Time, node, storage string, filter pveapi.Params) ([]string, error) {
	entries, err := l.content(ctx, since, node, storage, filter)
	volumes := make([]string, len(entries))
	for i, entry := range entries {
		volumes[i] = entry.VolID
	}
	return volumes, err
}

// rights returns the caller's privileges on an ACL path.
func (l *lists) rights(ctx context.Context, since time.Time, path string) (map[string]bool, error) {
	reply, err := shared[map[string]map[string]pveapi.Text](ctx, l, since, "/access/permissions", pveapi.Params{"path": path})
	rights := map[string]bool{}
	// Presence grants; the value says only whether the grant propagates.
	for privilege := range reply[path] {
		rights[privilege] = true
	}
	return rights, err
}

func findGuest(resources []resource, vmid int) (resource, bool) {
	for _, r := range resources {
		if int(r.VMID) == vmid {
			return r, true
		}
	}
	return resource{}, false
}

// nodesOf maps each node to whether it is worth asking.
func nodesOf(resources []resource) map[string]bool {
	nodes := map[string]bool{}
	for _, r := range resources {
		if r.Type == "node" {
			nodes[r.Node] = r.Status != "offline"
		}
	}
	return nodes
}

// cpusOf maps each node to its number of CPUs, which is 0 for a caller without Sys.Audit on it.
func cpusOf(resources []resource) map[string]int {
	cpus := map[string]int{}
	for _, r := range resources {
		if r.Type == "node" {
			cpus[r.Node], _ = strconv.Atoi(string(r.MaxCPU))
		}
	}
	return cpus
}
