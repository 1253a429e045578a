package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

const defaultHotplug = "disk,network,usb"

// Change is an edit of a running guest.
type Change struct {
	From, To string
	// Running gives the value that the guest runs with, of any key.
	Running func(key string) string
}

// Hotplugs predicts whether Proxmox applies a change to a running guest, or leaves it pending.
func (t Table) Hotplugs(key string, c Change) bool {
	row := t.Row(key)
	return row.AtOnce || c.From == c.To || row.hotplug != nil && row.hotplug(c)
}

// HasFeature reports whether a value of a VM's hotplug turns a feature on, such as "disk".
func HasFeature(hotplug, feature string) bool {
	return slices.Contains(SplitList(cleanHotplug(cmp.Or(hotplug, defaultHotplug))), feature)
}

func withFeature(feature string) func(Change) bool {
	return func(c Change) bool { return HasFeature(c.Running("hotplug"), feature) }
}

func featuresHotplug(c Change) bool {
	return !strings.Contains(c.From+c.To, "cpu") && !strings.Contains(c.From+c.To, "memory")
}

var hotplugsUSB = regexp.MustCompile(`^(l26|win8|win1\d)$`)

func usbHotplugs(c Change) bool {
	return withFeature("usb")(c) && hotplugsUSB.MatchString(c.Running("ostype"))
}

func agentHotplugs(c Change) bool {
	return c.From != "" && c.To != "" && c.isConfinedTo(agentFormat, "fstrim_cloned_disks")
}

func nicHotplugs(c Change) bool {
	bridged := NICFormat.Parse(c.From)["bridge"] != "" && NICFormat.Parse(c.To)["bridge"] != ""
	return withFeature("network")(c) || bridged && c.isConfinedTo(NICFormat, "bridge", "tag", "trunks", "firewall", "rate", "link_down")
}

// isConfinedTo reports a change of no other fields than these.
func (c Change) isConfinedTo(f *Format, fields ...string) bool {
	changed := f.Changed(f.Parse(c.From), f.Parse(c.To))
	return !slices.ContainsFunc(changed, func(field string) bool { return !slices.Contains(fields, field) })
}
