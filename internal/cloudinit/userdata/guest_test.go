package userdata_test

import (
	"context"
	"testing"
	"time"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/qemu"
	"firstboot/internal/testenv"
	"firstboot/internal/trial"
)

// The guest judges the merge itself: its one command fails at the first thing amiss.
const selfCheck = `#cloud-config
users:
  - name: app
  - {name: ops, shell: /bin/sh}
ssh_authorized_keys: [ssh-ed25519 AAAAtheirs theirs]
runcmd:
  - |
    set -ex
    test "$(hostname)" = no
    grep 'no.example.com' /etc/hosts
    getent passwd app
    getent passwd ops | grep ':/bin/sh$'
    if getent passwd debian; then exit 1; fi
    perl -e '$hash = (getpwnam "ops")[1]; exit(crypt("two: words", $hash) ne $hash)'
    grep AAAAours /home/ops/.ssh/authorized_keys
    grep AAAAtheirs /home/ops/.ssh/authorized_keys
    ip address show eth0 | grep 192.0.2.10/24
    ip route | grep 'default via 192.0.2.1'
    grep -r 192.0.2.53 /etc/netplan /etc/systemd/network /etc/network/interfaces.d -s | grep .
    test "$(cat /srv/vendor)" = café
    grep '^manage_etc_hosts: localhost' /var/lib/cloud/instance/vendor-cloud-config.txt
    grep '^ssh_deletekeys: true' /var/lib/cloud/instance/vendor-cloud-config.txt
    test "$(cat /var/lib/cloud/data/instance-id)" = 0123
`

func TestRealGuestAppliesTheMerge(t *testing.T) {
	testenv.AllRealGuests(t)
	composed, err := userdata.Compose(seed.Documents{
		UserData:   []byte("\uFEFF" + selfCheck),
		VendorData: []byte("#cloud-config\nssh_deletekeys: true\nwrite_files: [{path: /srv/vendor, content: café}]\n"),
		MetaData:   []byte("instance_id: 0123\n"),
	}, userdata.Settings{
		Name: "no", User: "ops", Password: "two: words", SSHKeys: []string{"ssh-ed25519 AAAAours ours"},
		Nameservers: []string{"192.0.2.53"}, SearchDomains: []string{"example.com"},
		Interfaces:   []userdata.Interface{{MAC: "52:54:00:12:34:00", IPv4: "192.0.2.10/24", Gateway4: "192.0.2.1"}},
		KeepHostKeys: true, Rerun: true, Boothook: verdict.Reporter(verdict.Proofs{}),
	})
	if err != nil {
		t.Fatal(err)
	}
	image, err := qemu.Image(t.Context(), "", nil)
	if err != nil {
		t.Fatal(err)
	}
	guest, err := trial.Start(t.Context(), composed, trial.Options{Image: image})
	if err != nil {
		t.Fatal(err)
	}
	defer guest.Discard()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	if v := guest.Await(ctx, seed.Documents{}, verdict.DefaultTimeout, nil); v.Status != verdict.Done {
		t.Errorf("%s: %s", v.Status, v.Message())
	}
}
