package xo

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/xo/xoapi"
)

// watch says how to hear a VM's guest. The payload is nil unless this run delivered the seed.
func (e *Engine) watch(vm *Observed, c CloudInit, delivered *payload) func(context.Context) (verdict.Watch, error) {
	return func(ctx context.Context) (verdict.Watch, error) {
		w := verdict.Watch{
			Store: e.storeOf(vm.ID), Reporter: true, IsInstance: mayBeInstanceOf(c.Verdict.Seed),
			// Viridian is for Windows, where cloudbase-init reads a cloud-config too.
			AnyAgent: vm.Viridian,
			Progress: func(news string) { e.log.InfoContext(ctx, news, "vm", vm.Name) },
		}
		if delivered != nil {
			w.IsInstance = func(id string) bool { return id == delivered.instanceIDOr(vm.UUID) }
		}
		if !c.Withheld {
			composed, err := userdata.Compose(c.Documents, userdata.Settings{})
			w.Documents, w.AnyAgent = &c.Documents, w.AnyAgent || err == nil && !composed.NeedsCloudInit
		}
		return w, nil
	}
}

var ourInstanceID = regexp.MustCompile(`^` + instancePrefix + `[0-9a-f]{20}$`)

// mayBeInstanceOf is for a seed of which only the label is known. Its meta-data may name
// any instance, so only the ids of our other seeds are ruled out.
func mayBeInstanceOf(label string) func(id string) bool {
	token, isOurs := strings.CutPrefix(label, labelPrefix)
	return func(id string) bool { return !isOurs || id == instancePrefix+token || !ourInstanceID.MatchString(id) }
}

// storeOf follows a VM's xenstore keys. It ends when the server or the pool is lost, so that such time is not held against the guest.
func (e *Engine) storeOf(id string) func(context.Context, func(verdict.StoreView)) error {
	return func(ctx context.Context, changed func(verdict.StoreView)) error {
		following := false
		return e.API.Until(ctx, func() (bool, []string, error) {
			if following && !e.API.IsConnected() {
				return false, nil, verdict.ErrOutage
			}
			vm, err := xoapi.Get[xoapi.VM](ctx, e.API, id)
			if vm == nil {
				return false, nil, cmp.Or(err, verdict.ErrOutage)
			}
			following = true
			changed(verdict.StoreView{Keys: vm.XenStore, ToolsUp: vm.HasGuestTools})
			if vm.Power == xoapi.Halted {
				return false, nil, verdict.ErrStopped
			}
			return false, []string{id}, nil
		})
	}
}
