package modelguest

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	imageUnits = strings.Fields(`ssh.service ssh.socket sshd.service qemu-guest-agent.service systemd-* cloud-*
		getty@* serial-getty@* dbus.* apt-daily* fstrim.* *.target`)
	unitDirs     = strings.Fields("/etc/systemd/system /run/systemd/system /lib/systemd/system /usr/lib/systemd/system")
	unitSuffix   = regexp.MustCompile(`\.(service|socket|timer|target|mount|automount|path|swap|slice)$`)
	unitInstance = regexp.MustCompile(`@.*\.`)
)

func (s shell) hasUnit(unit string) bool {
	return slices.ContainsFunc(imageUnits, func(pattern string) bool {
		matched, _ := path.Match(pattern, unit)
		return matched
	}) || slices.ContainsFunc(unitDirs, func(dir string) bool {
		return s.system.exists(dir+"/"+unit) || s.system.exists(dir+"/"+unitInstance.ReplaceAllString(unit, "@."))
	}) || path.IsAbs(unit) && s.system.exists(unit)
}

// systemctl starts nothing. It knows which units there are, and how to shut down.
func (s shell) systemctl(arguments []string) int {
	words := operands(arguments)
	if len(words) < 2 {
		return s.power(words)
	}
	verb := words[0]
	for _, unit := range words[1:] {
		if !unitSuffix.MatchString(unit) {
			unit += ".service"
		}
		if s.hasUnit(unit) || s.assumeUnit(unit) {
			continue
		}
		switch verb {
		case "start", "restart", "reload", "reload-or-restart":
			fmt.Fprintf(s.stderr, "Failed to %s %s: Unit %[2]s not found.\n", verb, unit)
			return 5
		case "stop":
			fmt.Fprintf(s.stderr, "Failed to stop %s: Unit %[1]s not loaded.\n", unit)
			return 5
		case "enable":
			fmt.Fprintf(s.stderr, "Failed to enable unit: Unit %s does not exist\n", unit)
			return 1
		case "status", "is-active", "is-enabled", "is-failed":
			return 4
		}
	}
	return 0
}
