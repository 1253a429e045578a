package userdata_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/qemu"
	"firstboot/internal/testenv"
)

// The built images do not wait for the network, so the commands do.
const showResolvers = `#cloud-config
runcmd:
  - /usr/lib/systemd/systemd-networkd-wait-online --any --timeout=60
  - grep -q '^nameserver 192.0.2.53$' /run/systemd/resolve/resolv.conf && echo has the server
  - grep -q '^search .*example.com' /run/systemd/resolve/resolv.conf && echo has the domain
  - ip -brief address
power_state: {mode: poweroff}
`

func TestRealGuestsGetNameServers(t *testing.T) {
	testenv.AllRealGuests(t)
	const mac = "52:54:00:12:34:00"
	servers, domains := []string{"192.0.2.53"}, []string{"example.com"}
	for system, release := range map[string]qemu.Release{"Debian 13": qemu.Debian13, "Debian 12": qemu.Debian12} {
		for name, c := range map[string]struct {
			settings userdata.Settings
			address  string
		}{
			"static": {userdata.Settings{
				Name: "web1", User: "ops", Password: "secret", KeepHostKeys: true, Rerun: true,
				HostNameservers: servers, HostSearchDomains: domains,
				Interfaces: []userdata.Interface{{MAC: mac, IPv4: "192.0.2.10/24", Gateway4: "192.0.2.1"}},
			}, "192.0.2.10/24"},
			"DHCP": {userdata.Settings{
				Name: "web1", Password: "secret",
				Nameservers: servers, SearchDomains: domains, Interfaces: []userdata.Interface{{MAC: mac, IPv4: "dhcp"}},
			}, "10.0.2.15/24"},
			// Without settings, the seed has an empty vendor-data and no network-config.
			"default": {userdata.Settings{Interfaces: []userdata.Interface{{MAC: mac}}}, "10.0.2.15/24"},
		} {
			t.Run(system+"/"+name, func(t *testing.T) {
				composed, err := userdata.Compose(seed.Documents{UserData: []byte(showResolvers)}, c.settings)
				if err != nil {
					t.Fatal(err)
				}
				console := consoleOfBoot(t, release, composed.Documents, mac)
				wantDNS := name != "default"
				for text, want := range map[string]bool{
					c.address: true, "has the server": wantDNS, "has the domain": wantDNS, "WARNING": false, "DEPRECATED": false,
				} {
					if strings.Contains(console, text) != want {
						t.Errorf("%q on the console: want %v", text, want)
					}
				}
				if t.Failed() {
					t.Log(console)
				}
			})
		}
	}
}

// consoleOfBoot returns all that a guest shows until it powers off.
func consoleOfBoot(t *testing.T, release qemu.Release, documents seed.Documents, mac string) string {
	t.Helper()
	image, err := release.Image(t.Context(), "", nil)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	root, err := image.Overlay(ctx, filepath.Join(t.TempDir(), "root"), image.Size)
	if err != nil {
		t.Fatal(err)
	}
	cidata := qemu.Disk{Path: filepath.Join(t.TempDir(), "seed"), Format: "raw"}
	if err := os.WriteFile(cidata.Path, seed.Build(documents), 0o600); err != nil {
		t.Fatal(err)
	}
	screen, port := io.Pipe()
	defer context.AfterFunc(ctx, func() { _ = port.CloseWithError(ctx.Err()) })()
	vm, err := qemu.Start(ctx, qemu.Config{Console: port, NICs: []qemu.NIC{{MAC: mac}}, Drives: []qemu.Drive{
		{Slot: qemu.Slot{Bus: qemu.SCSI}, Disk: root, Boot: 1},
		{Slot: qemu.Slot{Bus: qemu.Virtio}, Disk: cidata, ReadOnly: true},
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer vm.Kill()
	console, err := io.ReadAll(screen)
	if err != nil {
		t.Errorf("the guest did not power off: %v", err)
	}
	return string(console)
}
