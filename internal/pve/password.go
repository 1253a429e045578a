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

func passwordFingerprint(spec Spec) string {
	if spec.Options["cipassword"] == "" {
		return ""
	}
	return fingerprint("cipassword", cmp.Or(spec.PasswordVersion, spec.Options["cipassword"]))
}

// hasPassword compares by the record, else by the stored hash. With neither, it cannot tell, and agrees.
func (vm *VM) hasPassword(spec Spec) bool {
	password, stored := spec.Options["cipassword"], vm.passwordHash
	switch {
	case vm.Record.Password != "":
		return vm.Record.Password == passwordFingerprint(spec)
	case stored == "" || stored == maskedPassword || stored == password:
		return true
	}
	return crypt.IsHashSupported(stored) && crypt.NewFromHash(stored).Verify(stored, []byte(password)) == nil
}

// readPassword fetches the stored hash, where no record says what was written.
func (e *Engine) readPassword(ctx context.Context, vm *VM, spec Spec) error {
	if spec.Options["cipassword"] == "" || vm.config["cipassword"] == "" || vm.Record.Password != "" {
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
