package pvelab

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

// containerEdit changes a draft of a container's configuration. Unlike a VM's, the
// file is written at the end, so an error undoes all but the work on volumes and cards.
type containerEdit struct {
	*call
	draft    *instance
	original *instance
	problems schema.Problems
}

func (c *call) edit(v *instance) *containerEdit {
	draft := *v
	draft.config, draft.pending, draft.deletions = maps.Clone(v.config), maps.Clone(v.pending), maps.Clone(v.deletions)
	return &containerEdit{call: c, draft: &draft, original: v, problems: schema.Problems{}}
}

func (e *containerEdit) save() {
	v := e.original
	v.config, v.pending, v.deletions = maps.Clone(e.draft.config), maps.Clone(e.draft.pending), maps.Clone(e.draft.deletions)
	v.tidy()
}

// containerOptions returns the options among a call's parameters.
func (c *call) containerOptions() config {
	options := config{}
	for key := range c.params {
		if _, isOption := schema.ContainerOptions[key]; isOption {
			options[key] = c.text(key)
		}
	}
	return options
}

func (c *call) updateContainer() (any, error) {
	set, deleted, reverted := c.containerOptions(), c.list("delete"), c.list("revert")
	if len(set) == 0 && !c.has("delete") && !c.has("revert") {
		return nil, refuse("no options specified")
	}
	return nil, c.withInstance(func(v *instance) error {
		if err := cmp.Or(
			c.checkLock(v),
			c.checkDigest(v.digest()),
			c.checkContainerPrivileges(v.config, nil, slices.Concat(deleted, reverted)),
			checkKeyLists(set, deleted, reverted),
			c.checkContainerPrivileges(v.config, set, nil),
		); err != nil {
			return err
		}
		e := c.edit(v)
		for _, key := range reverted {
			delete(e.draft.pending, key)
			delete(e.draft.deletions, key)
		}
		if err := cmp.Or(e.change(set, deleted), badParameters(e.problems)); err != nil {
			return err
		}
		e.save()
		return c.checkRunnable(v)
	})
}

func checkKeyLists(set config, deleted, reverted []string) error {
	for _, key := range reverted {
		switch _, known := schema.ContainerOptions[key]; {
		case !known:
			return badParameter("revert", "unknown option '%s'", key)
		case set.has(key):
			return badParameter("revert", "you can't use '-%s' and '-revert %[1]s' at the same time", key)
		}
	}
	for _, key := range deleted {
		switch _, known := schema.ContainerOptions[key]; {
		case !known:
			return badParameter("delete", "unknown option '%s'", key)
		case set.has(key):
			return badParameter("delete", "you can't use '-%s' and -delete %[1]s' at the same time", key)
		case slices.Contains(reverted, key):
			return badParameter("delete", "you can't use '-delete %s' and '-revert %[1]s' at the same time", key)
		}
	}
	return nil
}

// change makes the changes pending, and then applies those of them that it can.
func (e *containerEdit) change(set config, deleted []string) error {
	v := e.draft
	for _, key := range deleted {
		if !v.config.has(key) && !v.pending.has(key) {
			continue
		}
		if err := v.checkDeletable(key); err != nil {
			return err
		}
		v.deletions[key] = false
	}
	for _, key := range sortedKeys(set) {
		if err := e.checkOption(key, set); err != nil {
			return err
		}
		v.pending[key] = storedOption(key, set[key])
		delete(v.deletions, key)
	}
	v.dropIdlePending()
	e.apply(func(key string) bool { return set.has(key) || slices.Contains(deleted, key) })
	return nil
}

func (v *instance) checkDeletable(key string) error {
	switch schema.Family(key) {
	case "memory", "rootfs", "ostype":
		return refuse("unable to delete required option '%s'", key)
	case "unprivileged":
		return refuse("unable to delete read-only option: '%s'", key)
	case "mp", "unused":
		return v.checkProtection("can't remove CT %d drive '%s'", v.id, key)
	}
	return nil
}

func (e *containerEdit) checkOption(key string, set config) error {
	switch schema.Family(key) {
	case "rootfs", "mp":
		return cmp.Or(e.draft.checkProtection("can't update CT %d drive '%s'", e.draft.id, key), e.checkHoldsMounts(set.drive(key)))
	case "unprivileged":
		return refuse("unable to modify read-only option: '%s'", key)
	case "hookscript":
		return e.checkScript(set[key])
	case "dev":
		return refuseIf(set.props(key)["path"] == "", "Path has to be defined")
	case "net":
		nic := set.veth(key)
		if nic["mtu"] != "" {
			if err := e.checkMTU(key, nic); err != nil {
				return err
			}
		}
		return refuseIf(nic["host-managed"] == "1" && nic["ip6"] == "auto" && nic["link_down"] != "1",
			"%s: SLAAC is not supported for host-managed network configuration.", key)
	}
	return nil
}

func (s *Server) checkHoldsMounts(d drive) error {
	switch {
	case d.mountType() != volumeMount:
		return nil
	case !d.hasVolume():
		return refuse("unable to parse volume ID '%s'", d.file())
	}
	st, err := s.storage(d.storageName())
	if err != nil {
		return err
	}
	return refuseIf(!st.holds("rootdir"), "storage '%s' does not allow content type 'rootdir' (Container)", st.Name)
}

// storedOption is a value as the file gives it back. Property strings keep their spelling here.
func storedOption(key, value string) string {
	switch {
	case key == "description":
		return value
	case key == "tags":
		return uniqueTags(value)
	case key == "nameserver", key == "searchdomain":
		value = strings.Join(schema.SplitList(value), " ")
	case key == "cpuunits":
		return strconv.Itoa(min(max(atoi(value), 1), maxCPUUnits))
	case schema.ContainerOptions[key].Type == "integer":
		return strconv.Itoa(atoi(value))
	}
	return cmp.Or(strings.TrimSpace(value), " ")
}

// apply works off the selected pending changes, deletions first. Those that fail stay pending.
func (e *containerEdit) apply(selected func(key string) bool) {
	v := e.draft
	attempt := func(key string, step func(string) error) bool {
		if !selected(key) {
			return false
		}
		err := step(key)
		switch {
		case err == nil, errors.Is(err, errNeedsRestart):
		case v.running():
			e.problems[key] = fmt.Sprintf("unable to hotplug %s: %v\n", key, err)
		default:
			e.problems[key] = fmt.Sprintf("unable to apply pending change %s : %v\n", key, err)
		}
		return err == nil
	}
	for _, key := range sortedKeys(v.deletions) {
		if attempt(key, e.remove) {
			delete(v.config, key)
			delete(v.deletions, key)
		}
	}
	for _, key := range sortedKeys(v.pending) {
		if attempt(key, e.install) {
			v.config[key] = v.pending[key]
			delete(v.pending, key)
		}
	}
}

// liveOptions are those that a running container takes whatever their value. Its host name is one, but only on paper.
var liveOptions = strings.Fields("cores cpulimit cpuunits description hookscript hostname lock memory onboot protection startup swap tags")

func (e *containerEdit) remove(key string) error {
	v := e.draft
	switch family := schema.Family(key); {
	case family == "unused":
		return e.freeUnused(v.config[key])
	case v.running() && family == "net" && schema.Index(key) < 10: // Proxmox's pattern takes one digit
		return e.unplugCard(v, key)
	case v.running():
		return unless(slices.Contains(liveOptions, key))
	case family == "mp":
		v.detachMount(key)
	}
	return nil
}

func (e *containerEdit) freeUnused(volid string) error {
	v := e.draft
	d := config{"unused0": volid}.drive("unused0")
	if v.usesElsewhere(d) || v.pending.uses(volid) || !e.ownedBy(v, d) {
		return nil
	}
	return e.free(volid)
}

// install prepares a pending value to become current. A new rootfs is taken as it is written, and nothing is allocated for it.
func (e *containerEdit) install(key string) error {
	v := e.draft
	switch family := schema.Family(key); {
	case family == "net":
		return e.installCard(key)
	case v.running() && (family == "mp" || family == "dev") && v.config.has(key):
		return errNeedsRestart
	case family == "mp":
		return e.installMount(key)
	case v.running() && family != "dev":
		return unless(slices.Contains(liveOptions, key))
	}
	return nil
}

func (e *containerEdit) installMount(key string) error {
	v := e.draft
	d, made, err := e.realiseMount(v.id, v.pending.drive(key))
	if err != nil {
		return err
	}
	if vol, err := e.existing(d.file()); err == nil && made == nil {
		d.props["size"] = schema.FormatSize(vol.size)
	}
	if v.running() {
		if err := cmp.Or(e.checkMountable(d), e.hotplugFault()); err != nil {
			discardAll(made)
			return err
		}
	}
	v.detachMount(key)
	v.pending[key] = d.String()
	return nil
}

func (c *call) hotplugFault() error {
	return refuseIf(c.strikes(FailHotplug), "Device or resource busy")
}

// applyAllPending is what a container's start and its end do.
func (c *call) applyAllPending(v *instance) {
	e := c.edit(v)
	e.apply(func(string) bool { return true })
	for _, key := range sortedKeys(e.problems) {
		c.logf("%s", strings.TrimSpace(e.problems[key]))
	}
	e.save()
}

// checkRunnable stands for the writing of LXC's own configuration, which comes after that of Proxmox's.
func (c *call) checkRunnable(v *instance) error {
	if v.isTemplate() {
		return nil
	}
	err := refuseIf(!v.config.has("arch"), "missing 'arch' - internal error")
	for _, key := range v.config.family("net") {
		err = cmp.Or(err, c.checkMTU(key, v.config.veth(key)))
	}
	return err
}
