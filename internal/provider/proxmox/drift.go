package proxmox

import (
	"crypto/sha256"
	"fmt"

	"firstboot/internal/diag"
	"firstboot/internal/pve"
)

// A destroy begins with an ordinary plan, and tfkit.LetDestroy cannot recognise every one, such as that
// of `tofu test`. So a refusal that only drift has caused is left to the apply, which makes it before any write.

// placementOf sums up the claims that a change by hand can make impossible.
func placementOf(spec pve.Spec) string {
	sum := sha256.Sum256(fmt.Append(nil, spec.Drives, spec.Nodes, spec.Options["boot"]))
	return fmt.Sprintf("%x", sum[:8])
}

// postponeDrift turns the refusals of those claims into warnings.
func postponeDrift(notes []diag.Message, spec pve.Spec) {
	for i, note := range notes {
		kind := spec.Drives[note.Key].Kind
		if note.Severity == diag.Error && (kind != "" && kind != pve.Native || note.Key == "node" || note.Key == "boot") {
			notes[i].Severity, notes[i].Detail = diag.Warning, note.Detail+"\nUntil then, the update fails before it changes anything."
		}
	}
}
