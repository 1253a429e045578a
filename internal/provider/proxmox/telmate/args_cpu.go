package telmate

import (
	"slices"
	"strings"

	"firstboot/internal/provider/binding"
	"firstboot/internal/pve/pveapi"
)

func cpuSection() *section {
	return &section{
		Name: "cpu", Max: 1,
		Description: "The processor. Its defaults apply without the block too.",
		Args: []*arg{
			cpuType("type", "The CPU model."),
			cpuCount("cores", "Cores of each socket."),
			cpuCount("sockets", "Sockets."),
			cpuNUMA("Show the guest a NUMA topology."),
			number("vcores", "Cores that are plugged in at start; 0 is all.").SetsKey("vcpus").WrittenAs(binding.Positive),
			fraction("limit", "A cap on CPU time, in cores; 0 is none.").SetsKey("cpulimit").WrittenAs(binding.Positive),
			number("units", "The VM's weight against others; 0 is Proxmox's default.").SetsKey("cpuunits").WrittenAs(binding.Positive),
			text("affinity", "Host cores to run on, such as `0-3,8`. Only root@pam may set it.").
				SetsKey("affinity").WrittenAs(binding.Trimmed),
		},
		Children: []*section{cpuFlagsSection()},
	}
}

// cpuSpellings are the top-level arguments that the cpu block took over.
func cpuSpellings() []*arg {
	return []*arg{
		cpuType("cpu_type", "Older form of `cpu.type`, and before that `cpu = \"host\"`. It may carry options, as in `host,flags=+aes`."),
		cpuCount("cores", "Older form of `cpu.cores`."),
		cpuCount("sockets", "Older form of `cpu.sockets`."),
		cpuNUMA("Older form of `cpu.numa`."),
		number("vcpus", "Older form of `cpu.vcores`.").SetsKey("vcpus").WrittenAs(binding.Positive).RemovedIfUnset(),
	}
}

func cpuType(name, description string) *arg {
	claim := func(_ binding.Bound, value string) pveapi.Props { return pveapi.ParseProps(value, "cputype") }
	return text(name, description).SetsFieldOf("cpu", "cputype").AbsentIsDefault().ClaimedBy(claim).Default("host")
}

func cpuCount(name, description string) *arg {
	return number(name, description).SetsKey(name).WrittenAs(binding.Positive).AbsentIsDefault().Default("1")
}

func cpuNUMA(description string) *arg {
	return flag("numa", description).SetsKey("numa").AsSwitch().Default("false")
}

func cpuFlagsSection() *section {
	s := &section{Name: "flags", Max: 1, Description: "CPU flags."}
	const flags = "aes amd-no-ssb amd-ssbd hv-evmcs hv-tlbflush ibpb md-clear pdpe1gb pcid spec-ctrl ssbd virt-ssbd"
	for flag := range strings.FieldsSeq(flags) {
		// Telmate misspells pdpe1gb.
		name := strings.NewReplacer("-", "_", "pdpe", "pbpe").Replace(flag)
		s.Args = append(s.Args, cpuFlag(name, flag))
	}
	return s
}

// cpuFlag is one item of the field "flags", which binding.Claims joins.
func cpuFlag(name, flag string) *arg {
	items := map[string]string{"on": "+" + flag, "off": "-" + flag}
	return text(name, "`on` or `off` for the flag "+flag+".").SetsFieldOf("cpu", binding.Extra(flag).Name()).WrittenAs(binding.Caseless).
		Matching(`(?i)on|off`, "write one of: on, off").
		ClaimedBy(func(_ binding.Bound, value string) pveapi.Props {
			return pveapi.Props{"flags": items[strings.ToLower(value)]}
		}).
		ReadBy(func(_ binding.Bound, fields pveapi.Props) string {
			for value, item := range items {
				if slices.Contains(strings.Split(fields["flags"], ";"), item) {
					return value
				}
			}
			return ""
		})
}
