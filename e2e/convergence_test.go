package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

var (
	pairSeed  = flag.Uint64("pairs.seed", 1, "seeds the pairs of configurations that TestApplyingAThenBIsApplyingB draws")
	pairCount = flag.Int("pairs.count", 8, "how many pairs it draws")
)

// drawing draws the parts of one configuration.
type drawing struct {
	*rand.Rand
	// growth is added to each disk's size, since a disk cannot shrink.
	growth int
	lines  []string
}

func (d *drawing) oneOf(choices ...string) string { return choices[d.IntN(len(choices))] }

// maybe adds one of the choices, or none.
func (d *drawing) maybe(choices ...string) {
	d.lines = append(d.lines, d.oneOf(append(choices, "")...))
}

func (d *drawing) resource() harness.Resource {
	d.maybe(`memory = 1024`, `memory = 2048 ; balloon = 1024`)
	d.maybe(`cores = 2`, `cpu_type = "kvm64,flags=+aes" ; sockets = 2 ; numa = true`,
		`cpu { cores = 4 ; vcores = 2 ; limit = 1 }`, `cpu { units = 50 ; flags { pcid = "off" } }`)
	d.maybe(`tags = "a"`, `tags = "b,a"`, `tags = ""`)
	d.maybe(`desc = "old"`, `description = "new"`)
	d.maybe(`onboot = true`, `start_at_node_boot = true ; tablet = false`)
	d.maybe(`startup = "order=1,up=2"`, `startup_shutdown { shutdown_timeout = 9 }`)
	d.maybe(`vga { type = "qxl" ; memory = 32 }`, `vga { type = "serial0" }`)
	d.maybe(`rng {}`, `rng { limit = 0 }`)
	d.maybe(`smbios { serial = "s" }`, `smbios { sku = "k" }`)
	d.maybe(`serial { id = 1 }`)
	d.maybe(`pool = "one"`, `pool = "two"`)
	d.maybe(`hastate = "started"`, `power_state = "stopped"`, `vm_state = "running"`)
	d.maybe(`target_node = local.other_node`)
	d.maybe(`nameserver = "192.0.2.53"`, `searchdomain = "example.com" ; sshkeys = local.key`)
	d.maybe(`ipconfig0 = "ip=192.0.2.9/24,gw=192.0.2.1"`, `ipconfig0 = "ip=dhcp,ip6=auto" ; skip_ipv6 = true`)
	for id := range 3 {
		if id == 0 || d.IntN(2) == 0 {
			options := d.oneOf(`tag = -1`, `tag = 5`, `firewall = true ; rate = 2`)
			d.lines = append(d.lines,
				fmt.Sprintf(`network { id = %d ; bridge = local.bridge ; model = %q ; %s }`, id, d.oneOf("virtio", "e1000"), options))
		}
	}
	d.disks()
	return harness.BaseVM.Without("memory", "cpu", "disk", "network", "sshkeys").With(`ipconfig0 = "ip=dhcp"`).
		With(slices.DeleteFunc(d.lines, func(line string) bool { return line == "" })...)
}

// disks draws the system disk and some others, in the syntax of one generation.
func (d *drawing) disks() {
	form := d.oneOf("flat", "tree", "old")
	var tree []string
	for index := range 3 {
		if index > 0 && d.IntN(2) == 0 {
			continue
		}
		body := fmt.Sprintf(`storage = %s ; size = %d ; %s`,
			d.oneOf("local.storage", "local.storage", "local.other_storage"), 10+d.growth+d.IntN(2),
			d.oneOf(`backup = false`, `discard = true ; iothread = true`, `cache = "writeback"`, `mbps_r_concurrent = 5`))
		switch form {
		case "flat":
			d.lines = append(d.lines, fmt.Sprintf(`disk { slot = "scsi%d" ; %s }`, index, body))
		case "old":
			d.lines = append(d.lines, fmt.Sprintf(`disk { type = "scsi" ; slot = %d ; %s }`, index, body))
		default:
			tree = append(tree, fmt.Sprintf(`scsi%d { disk { %s } }`, index, body))
		}
	}
	if form == "tree" {
		d.lines = append(d.lines, "disks { scsi { "+strings.Join(tree, " ; ")+" } }")
	}
	d.lines = append(d.lines,
		fmt.Sprintf(`disk { slot = %q ; type = "cloudinit" ; storage = local.storage }`, d.oneOf("ide2", "ide3", "scsi9")))
	d.maybe(`disk { slot = "ide0" ; type = "cdrom" }`, `disk { slot = "ide0" ; type = "cdrom" ; iso = "files:iso/shared.iso" }`)
}

var (
	// What two VMs never share, and the keys that leaving out does not remove.
	individual = regexp.MustCompile(`vm-\d+-(disk-\d+|cloudinit)|(?i:[0-9a-f]{2}(:[0-9a-f]{2}){5})|uuid=[^,]*`)
	uncompared = regexp.MustCompile(`^(name|vmgenid|meta|unused\d+|serial\d)$`)
	// Absent and default mean the same.
	proxmoxDefaults = map[string]string{"cores": "1", "sockets": "1", "numa": "0", "onboot": "0", "tablet": "1", "memory": "512"}
)

// Proxmox notes the size of a cloud-init drive that it copied, and not of one that it made.
const sizeOfClonedDrive = ",size=4M"

// meaning is a VM's configuration, without what identifies it.
func meaning(vm pvelab.VMState) map[string]string {
	config := map[string]string{"@": fmt.Sprint(vm.Node, vm.Pool, vm.Running, vm.HAState, vm.Pending)}
	for key, value := range vm.Config {
		if !uncompared.MatchString(key) && proxmoxDefaults[key] != value {
			parts := strings.Split(individual.ReplaceAllString(strings.TrimSuffix(value, sizeOfClonedDrive), "*"), ",")
			slices.Sort(parts)
			config[key] = strings.Join(parts, ",")
		}
	}
	return config
}

func TestApplyingAThenBIsApplyingB(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, withFileStorage, func(c *pvelab.Cluster) {
		c.Pools, c.Files = []string{"one", "two"}, append(c.Files, pvelab.File{Volume: "files:iso/shared.iso", Content: "ISO"})
	})
	random := rand.New(rand.NewPCG(*pairSeed, 0))
	var first, second, fresh []harness.Resource
	for i := range *pairCount {
		a, b := (&drawing{Rand: random}).resource(), (&drawing{Rand: random, growth: 1}).resource()
		first, second = append(first, a.Named(fmt.Sprint("changed", i))), append(second, b.Named(fmt.Sprint("changed", i)))
		fresh = append(fresh, b.Named(fmt.Sprint("fresh", i)))
	}
	w := lab.Workspace(harness.Tofu)
	w.Resources(first...).Apply()
	before := lab.VMs()
	w.Resources(slices.Concat(second, fresh)...).Apply().Says(" 0 destroyed")

	for i := range *pairCount {
		changed := lab.Only(fmt.Sprint("changed", i))
		got, want := meaning(changed), meaning(lab.Only(fmt.Sprint("fresh", i)))
		for _, config := range []map[string]string{got, want} {
			for key := range config {
				if got[key] != want[key] {
					t.Fatalf("%s is %q after A and B, but %q after B alone.\nA: %s\nB: %s", key, got[key], want[key], first[i], second[i])
				}
			}
		}
		was := before[slices.IndexFunc(before, func(vm pvelab.VMState) bool { return vm.ID == changed.ID })]
		if lost := lostOnTheWay(was, changed); lost != "" {
			t.Errorf("%s was lost: %v became %v.\nA: %s\nB: %s", lost, was.Config, changed.Config, first[i], second[i])
		}
	}
}

// lostOnTheWay names a MAC address that changed, or says that there are fewer disks than there were.
func lostOnTheWay(before, after pvelab.VMState) string {
	// A disk may change its slot, so one in a new slot is blank only where none was given up for it.
	disks := func(vm pvelab.VMState) (attached, unused int) {
		for key, value := range vm.Config {
			if strings.HasPrefix(key, "unused") {
				unused++
			} else if strings.Contains(value, "-disk-") {
				attached++
			}
		}
		return attached, unused
	}
	had, _ := disks(before)
	if attached, unused := disks(after); unused != max(had-attached, 0) {
		return "a disk"
	}
	for key, value := range after.Config {
		old := before.Config[key]
		if strings.HasPrefix(key, "net") && old != "" && individual.FindString(old) != individual.FindString(value) {
			return "the MAC address of " + key
		}
	}
	return ""
}
