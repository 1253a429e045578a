package pve

import (
	"cmp"
	"context"
	"strings"

	"github.com/GehirnInc/crypt"
	_ "github.com/GehirnInc/crypt/sha256_crypt" // Proxmox's own hash
	_ "github.com/GehirnInc/crypt/sha512_crypt"

	"firstboot/internal/pve/pveapi"
)

// cipassword reads back masked, and each write of it salts it anew, which makes
// the guest a new instance. So it is written only when it is known to differ.

// passwordFingerprint is salted anew at each call.
func passwordFingerprint(spec Spec) string {
	if spec.Options["cipassword"] == "" {
		return ""
	}
	salted, _ := crypt.SHA512.New().Generate([]byte(unsaltedFingerprint(spec)), nil) // only a given salt can be bad
	return salted
}

// unsaltedFingerprint is what records of version 1 hold.
func unsaltedFingerprint(spec Spec) string {
	return fingerprint("cipassword", cmp.Or(spec.PasswordVersion, spec.Options["cipassword"]))
}

func isSaltedFingerprint(recorded string, spec Spec) bool {
	return crypt.IsHashSupported(recorded) && crypt.NewFromHash(recorded).Verify(recorded, []byte(unsaltedFingerprint(spec))) == nil
}

// refreshedFingerprint keeps one that is salted and still true, so that state does not change for nothing.
func refreshedFingerprint(recorded string, spec Spec) string {
	if isSaltedFingerprint(recorded, spec) {
		return recorded
	}
	return passwordFingerprint(spec)
}

// saltPassword replaces the unsalted fingerprint of a record of version 1, which takes no password.
func (r *Record) saltPassword() {
	if r.Password != "" && !crypt.IsHashSupported(r.Password) {
		r.Password, _ = crypt.SHA512.New().Generate([]byte(r.Password), nil) // only a given salt can be bad
	}
}

// hasPassword compares by the record, and by the stored hash if that was read. With neither, it cannot tell, and agrees.
func (vm *VM) hasPassword(spec Spec) bool {
	password, stored := spec.Options["cipassword"], vm.passwordHash
	switch recorded := vm.Record.Password; {
	case recorded != "" && recorded != unsaltedFingerprint(spec) && !isSaltedFingerprint(recorded, spec):
		return false
	case stored == "" || stored == maskedPassword || stored == password:
		return true
	}
	return crypt.IsHashSupported(stored) && crypt.NewFromHash(stored).Verify(stored, []byte(password)) == nil
}

// recallPassword asks a VM whose creation is taken up again whether it has the password, since the journal
// does not say. In doubt it is written again, unless that would restart the guest.
func (r *run) recallPassword(ctx context.Context) error {
	vm := r.vm
	if err := r.readPassword(ctx, vm, r.spec); err != nil || vm.config["cipassword"] == "" {
		return err
	}
	certain := vm.passwordHash != "" && vm.passwordHash != maskedPassword
	if (certain || vm.Power == Running || !vm.Unfinished || vm.findDrive(Drive.isOwnSeed) != "") && vm.hasPassword(r.spec) {
		vm.Record.Password = passwordFingerprint(r.spec)
	}
	return nil
}

// readPassword fetches the stored hash, where no record says what was written, or a rollback may have undone that.
func (e *Engine) readPassword(ctx context.Context, vm *VM, spec Spec) error {
	mayBeUndone := vm.config["parent"] != "" && spec.PasswordVersion == ""
	if spec.Options["cipassword"] == "" || vm.config["cipassword"] == "" || vm.Record.Password != "" && !mayBeUndone {
		return nil
	}
	// A seed's fingerprint covers the password, which saves the request.
	if spec.CloudInit != nil {
		if differs, _ := vm.seed().differs(seedFingerprints(spec, vm.config)); !differs {
			return nil
		}
	}
	var userData string
	if err := e.api.Get(ctx, vm.path("cloudinit", "dump"), pveapi.Params{"type": "user"}, &userData); err != nil {
		return e.Explain(err)
	}
	for line := range strings.Lines(userData) {
		if stored, ok := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "password: "); ok {
			vm.passwordHash = stored
		}
	}
	return nil
}
