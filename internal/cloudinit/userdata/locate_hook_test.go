package userdata

import (
	"testing"

	"firstboot/internal/cloudinit/seed"
)

func TestTheSettingsHookIsNoPartOfTheUsers(t *testing.T) {
	c, err := Compose(seed.Documents{VendorData: []byte("#cloud-config\nruncmd: [a]\n")}, Settings{Name: "web1", Rerun: true})
	if got := Locate(c.Documents, "runcmd", 2); err != nil || got != "runcmd entry 1 (vendor-data, line 2)" {
		t.Errorf("place = %q, %v", got, err)
	}
}
