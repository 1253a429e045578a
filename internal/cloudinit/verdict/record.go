package verdict

import (
	"time"

	"firstboot/internal/diag"
)

// Record is the lasting verdict on one seed of one VM. It holds none of the
// guest's text. Engines store it, so its JSON must stay readable.
type Record struct {
	// Seed is the engine's name for the seed that all this is about.
	Seed   string `json:"seed,omitempty"`
	Status Status `json:"status,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Delivered is when the VM got the seed, in Unix seconds, or 0 if no run is known to have seen that.
	Delivered int64 `json:"delivered,omitempty"`
	// AwaitsRestart is set while the guest is not known to have booted with the seed.
	AwaitsRestart bool `json:"awaits_restart,omitempty"`
	// AtWork is set when cloud-init was still running at the last look.
	AtWork bool `json:"at_work,omitempty"`
}

const notJudgedYet = "The seed is in place, and its first boot is not judged yet. The next run that finds the VM booted does that."

// Delivered is the record of a seed that was just put in place, in a VM that runs or not.
func Delivered(seed string, running bool) Record {
	r := Record{Seed: seed, Status: Pending, Detail: notJudgedYet, Delivered: time.Now().Unix(), AwaitsRestart: running}
	if running {
		r.Detail = awaitingRestart.Detail
	}
	return r
}

// Found is the record of a seed that turned up with no verdict: after a kill, a rollback or an edit by hand.
func Found(seed string) Record {
	return Record{Seed: seed, Status: Pending, Detail: notJudgedYet, AwaitsRestart: true}
}

// About returns the record if it is about this seed. A verdict on any other says nothing.
func (r Record) About(seed string) Record {
	if r.Seed != seed {
		return Found(seed)
	}
	return r
}

// Booting is the record once the VM is off or has been started, so that whatever runs has read the seed.
func (r Record) Booting() Record {
	r.AwaitsRestart = false
	if r.Status == Pending {
		r.Detail = notJudgedYet
	}
	return r
}

// Withheld is how the record shows while edited documents are kept from the guest.
// What went wrong with the seed that it has stays in view.
func (r Record) Withheld() Record {
	if r.Status.Applied() {
		r.Status, r.Detail = Pending, "The guest has applied an earlier version of its cloud-init data, and the edit was not delivered. "+
			"To deliver it, set "+diag.RerunEdits+"."
	}
	return r
}

// with returns the record after a look at the guest.
func (r Record) with(v Verdict) Record {
	r.Status, r.Detail, r.AtWork = v.Status, v.Detail, v.AtWork
	r.AwaitsRestart = v.awaitsRestart || r.AwaitsRestart && v.Status == Pending
	return r
}

// boot says what the record and the VM's uptime tell of a running guest.
func (r Record) boot(poweredOn time.Time) Boot {
	switch {
	case !r.AwaitsRestart:
		return Started
	case r.Delivered == 0, r.wasRestarted(poweredOn):
		return MaybeStarted
	}
	return NotRestarted
}

// wasRestarted cannot be sure: a live migration resets the uptime too.
func (r Record) wasRestarted(poweredOn time.Time) bool {
	return r.Delivered != 0 && poweredOn.After(r.deliveredAt().Add(clockSlack))
}

func (r Record) deliveredAt() time.Time {
	if r.Delivered == 0 {
		return time.Time{}
	}
	return time.Unix(r.Delivered, 0)
}
