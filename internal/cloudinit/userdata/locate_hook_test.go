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

func TestAScriptThatTheHookMayHaveShiftedIsNotPlaced(t *testing.T) {
	const script = "#!/bin/sh\ntrue\n"
	document := multipartOf(script, 1) + "--B\n\n#cloud-config\nfs_setup: []\n--B\n\n" + script
	if got := Locate(seed.Documents{UserData: []byte(document)}, "part-003", 2); got != "" {
		t.Errorf("place = %q", got)
	}
}
