package guest

import (
	"context"
	"time"
)

// ForceReboot is Reboot that cuts the power after the timeout, which Proxmox's own call cannot.
func (g *Guest) ForceReboot(timeout time.Duration) Step {
	return g.PowerStep("reboot", forceReboot{timeout})
}

type forceReboot struct{ timeout time.Duration }

func (f forceReboot) Do(ctx context.Context, r *Run) error {
	if err := (shutDown{f.timeout, true}).Do(ctx, r); err != nil {
		return err
	}
	r.tookDown = true
	return start{}.Do(ctx, r)
}
