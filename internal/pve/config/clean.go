package config

import (
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/pve/pveapi"
)

func spaced(text string) string { return strings.Join(SplitList(text), " ") }

func cleanTags(text string) string { return sortedSet(strings.ToLower(text)) }

func cleanDescription(text string) string {
	return strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n"))
}

func cleanBool(text string) string {
	if value, ok := pveapi.ParseBool(strings.TrimSpace(text)); ok {
		return pveapi.FormatBool(value)
	}
	return text
}

func cleanNumber(text string) string {
	if number, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return text
}

func zeroIsUnset(text string) string { return strings.TrimLeft(strings.TrimSpace(text), "0") }

// MaxCPUUnits is the greatest weight of a cgroup. Proxmox takes more, and stores this.
const MaxCPUUnits = 10000

func cleanCPUUnits(text string) string {
	if units, _ := strconv.Atoi(strings.TrimSpace(text)); units > MaxCPUUnits {
		return strconv.Itoa(MaxCPUUnits)
	}
	return zeroIsUnset(text)
}

// cleanKeys drops the comment lines of an authorized_keys file, which Proxmox refuses.
func cleanKeys(text string) string {
	return strings.Join(slices.DeleteFunc(Lines(text), func(line string) bool { return strings.HasPrefix(line, "#") }), "\n")
}

func cleanHotplug(text string) string {
	if cleanBool(text) == "1" {
		return defaultHotplug
	}
	return strings.ReplaceAll(sortedSet(cleanBool(text)), ";", ",")
}

func cleanBoot(text string) string {
	if order := BootOrder(text); len(order) > 0 {
		return FormatBootOrder(order)
	}
	return pveapi.ParseProps(text, "legacy")["legacy"]
}
