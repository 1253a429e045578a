package modelguest

import (
	"bytes"
	"strings"
	"testing"
	"testing/synctest"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/lab/guest"
)

const offline = "version: 2\nethernets: {eth0: {addresses: [192.0.2.10/24]}}"

// bootIn starts a machine from a disk and a seed, in a synctest bubble, and returns its boot once it is idle.
func bootIn(t *testing.T, r *Runtime, hardware guest.Machine, disk guest.Volume, userData, network string) *boot {
	t.Helper()
	image := seed.Build(seed.Documents{UserData: []byte(userData), MetaData: []byte("instance-id: one"), NetworkConfig: []byte(network)})
	medium, err := r.ImportTalos(bytes.NewReader(image), "raw") // a seed stays one, whatever its file is called
	if err != nil {
		t.Fatal(err)
	}
	hardware.Drives = []guest.Drive{{Bus: guest.Virtio, Volume: medium}, {Bus: guest.SCSI, Volume: disk}}
	started, err := r.Start(hardware)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
	return started.(*machine).boot
}

func TestAssumptions(t *testing.T) {
	var (
		packages = guest.Assumptions{Packages: true}
		programs = guest.Assumptions{Programs: true}
		all      = guest.Assumptions{Packages: true, Programs: true, Paths: []string{"/etc/k3s.yaml", "/srv/a/", "/opt/setup.sh"}}
	)
	for _, c := range []struct {
		assume          guest.Assumptions
		config, network string
		fails           bool
		assumed         string
	}{
		{assume: packages, config: "packages: [jq, sudo, curl, jq]\nntp: {}", assumed: "packages: chrony, curl, jq"},
		{assume: packages, config: "runcmd: [apt install -o A::b=c bind9, systemctl start named]",
			assumed: "packages: bind9; units: named.service"},
		{assume: packages, config: "runcmd: [k3s]", fails: true},
		{assume: programs, config: "packages: [jq]", fails: true},
		{assume: programs, config: "runcmd: [curl x | sh -, k3s]", assumed: "programs: curl, k3s"},
		{assume: programs, config: "runcmd: [k3s, cp /etc/k3s.yaml /srv]", fails: true, assumed: "programs: k3s"},
		{assume: all, config: "runcmd: [k3s, cp /etc/k3s.yaml /srv/a/]", assumed: "paths: /etc/k3s.yaml, /srv/a; programs: k3s"},
		{assume: all, config: "runcmd: [k3s, cp /etc/other /srv]", fails: true, assumed: "programs: k3s"},
		{assume: all, config: "runcmd: [sudo -u ops k3s, cd --]", assumed: "programs: sudo -u"},
		{assume: all, config: "packages: [jq]", network: offline, fails: true},
		{assume: all, config: "runcmd: [k3s, exit 3]", fails: true, assumed: "programs: k3s"},
		{assume: all, config: "runcmd: [k3s, test -e /none]", fails: true, assumed: "programs: k3s"},
		{assume: all, config: "runcmd: [command -v k3s]", fails: true},
		// Nothing has run that could have made these.
		{assume: all, config: "runcmd: [systemctl start named]", fails: true},
		{assume: all, config: "runcmd: [echo a > /srv/a/b]", fails: true},
		{assume: all, config: "runcmd: [/opt/setup.sh]", fails: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := New(Options{})
			defer r.Close()
			disk, _ := r.System(guest.Traits{})
			hardware := guest.Machine{Assume: c.assume, NICs: []guest.NIC{{MAC: "BC:24:11:00:01:02"}}}
			result := bootIn(t, r, hardware, disk, "#cloud-config\n"+c.config, c.network).system.text(runDir + "/result.json")
			if got := strings.Join(r.Assumed(), "; "); got != c.assumed || result == "" || strings.Contains(result, "Error(") != c.fails {
				t.Errorf("%+v: assumed %q, with the result %s", c, got, result)
			}
		})
	}
}

func TestInterfaces(t *testing.T) {
	const talos = "lo 127.0.0.1 bond0 dummy0 teql0 tunl0 sit0 ip6tnl0 "
	iso := append(make([]byte, 16*2048), "\x01CD001"...)
	for _, c := range []struct {
		name          string
		talosImage    []byte
		network, want string
	}{
		{"the fallback", nil, "", "lo 127.0.0.1 ens18 10.77.2.3 ens19"},
		{"by name", nil, strings.Replace(offline, "eth0", "ens19", 1), "lo 127.0.0.1 ens18 ens19 192.0.2.10"},
		{"by the kernel's name", nil, offline, "lo 127.0.0.1 ens18 ens19"},
		{"Talos from a disk", bootSector(), "", talos + "eth0 10.77.2.3 eth1 10.77.4.5"},
		{"Talos from an ISO", iso, offline, talos + "eth0 192.0.2.10 eth1"},
		{"Talos, still compressed", []byte("\xfd7zXZ"), "", ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := New(Options{})
			defer r.Close()
			disk, _ := r.System(guest.Traits{})
			if c.talosImage != nil {
				disk, _ = r.ImportTalos(bytes.NewReader(c.talosImage), "raw")
			}
			b := bootIn(t, r, guest.Machine{Agent: true, NICs: []guest.NIC{
				{MAC: "BC:24:11:00:01:02", Name: "ens18"}, {Index: 1, MAC: "BC:24:11:00:03:04", Name: "ens19"},
			}}, disk, "#cloud-config\n{}", c.network)
			if got := listIPv4(b); got != c.want {
				t.Errorf("%s: got %q, want %q", c.name, got, c.want)
			}
		})
	}
}

func listIPv4(b *boot) string {
	if !b.agentUp {
		return ""
	}
	var words []string
	for _, described := range b.interfaces() {
		words = append(words, described.Name)
		for _, address := range described.Addresses {
			if address.Address.Is4() {
				words = append(words, address.Address.String())
			}
		}
	}
	return strings.Join(words, " ")
}
