package vm

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
)

// checkStartable finds combinations that Proxmox stores without a word and then cannot start,
// which in a restart would leave the guest down.
func (p *planner) checkStartable() {
	report := p.Warn
	if p.StaysUp() || p.spec.WantedPower() == guest.Running {
		report = p.Refuse
	}
	check := func(problem string, keys ...string) {
		if problem != "" && slices.ContainsFunc(keys, p.edited) && !slices.ContainsFunc(keys, p.spec.Undecided.Has) {
			report(keys[0], "The VM could not start", "%s %s", p.VM, problem)
		}
	}
	check(vcpusProblem(p.config), "vcpus", "cores", "sockets")
	// A new VM has its template's cores, and a moving one meets another node.
	if problem := p.coresProblem(); problem != "" && (p.Creating || p.Node != p.VM.Node || p.edited("cores") || p.edited("sockets")) {
		report("cores", "The VM could not start", "%s %s", p.VM, problem)
	}
	check(memoryHotplugProblem(p.config), "hotplug", "memory", "numa")
	for _, key := range config.SortedKeys(p.config) {
		isExpress := config.Family(key) == "hostpciN" && config.VM.Fields(key, p.config[key])["pcie"] == "1"
		if isExpress && !strings.Contains(p.config["machine"], "q35") {
			check("has "+key+" as PCI Express, which needs the machine type q35. Set that, or turn pcie off.", key, "machine")
		}
	}
}

func numberOf(values map[string]string, key string) int {
	value, _ := strconv.Atoi(cmp.Or(values[key], config.VM[key].Default))
	return value
}

func coresOf(values map[string]string) int {
	return numberOf(values, "sockets") * numberOf(values, "cores")
}

// coresProblem counts every core, as Proxmox does, however few vcpus are plugged.
func (p *planner) coresProblem() string {
	if p.Survey == nil || p.spec.Undecided.Has("cores") || p.spec.Undecided.Has("sockets") {
		return ""
	}
	if cores, most := coresOf(p.config), p.Survey.CPUs[p.Node]; most > 0 && cores > most {
		return fmt.Sprintf("has %d cores over all its sockets, and node %s has %d CPUs. Lower cores or sockets, or choose a larger node.",
			cores, p.Node, most)
	}
	return ""
}

func vcpusProblem(values map[string]string) string {
	if vcpus, cores := numberOf(values, "vcpus"), coresOf(values); vcpus > cores {
		return fmt.Sprintf("has %d vcpus, but its sockets and cores make %d. Lower vcpus, or raise cores.", vcpus, cores)
	}
	return ""
}

func memoryHotplugProblem(values map[string]string) string {
	// Above a fixed part, memory comes in modules of at least this many MiB.
	const fixed, module = 1024, 512
	memory, _ := strconv.Atoi(cmp.Or(config.VM.Fields("memory", values["memory"])["current"], config.VM.Default("memory", "")))
	switch {
	case !slices.Contains(config.SplitList(values["hotplug"]), "memory"):
	case values["numa"] != "1":
		return "hot-plugs memory, which needs NUMA. Turn numa on, or take memory out of hotplug."
	case memory < fixed || memory%module != 0:
		return fmt.Sprintf("hot-plugs memory, which needs at least %d MiB and a multiple of %d. It has %d MiB.", fixed, module, memory)
	}
	return ""
}
