package pvelab

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

// update is a change of a VM's configuration. It is not atomic: each key is
// staged as pending on its own, and what was staged before an error stays so.
type update struct {
	*call
	set       config
	deleted   []string
	reverted  []string
	bootOrder []string        // as it was before the call, less and plus the drives so far
	touched   map[string]bool // the keys to hotplug
}

func (c *call) updateConfig() (any, error) {
	u, err := c.newUpdate()
	if err != nil {
		return nil, err
	}
	return nil, c.withInstance(u.apply)
}

func (c *call) updateConfigInTask() (any, error) {
	u, err := c.newUpdate()
	if err != nil {
		return nil, err
	}
	upid, err := c.forkOnInstance("qmconfig", func(c *call, v *instance) error {
		u.call = c
		c.logf("update VM %d: %s", v.id, c.commandLine())
		if err := c.work(0); err != nil {
			return err
		}
		return u.apply(v)
	})
	if err != nil {
		return nil, err
	}
	return c.awaitBriefly(upid, c.number("background_delay"), "failed to update VM "+c.text("vmid")+": ")
}

func (c *call) unlinkDisks() (any, error) {
	c.params.Set("delete", c.text("idlist"))
	return c.updateConfig()
}

func (c *call) commandLine() string {
	var words []string
	for _, key := range sortedKeys(c.params) {
		switch key {
		case "node", "vmid", "digest", "background_delay":
		case "cipassword":
			words = append(words, "-"+key, "<hidden>")
		default:
			words = append(words, "-"+key, c.text(key))
		}
	}
	return strings.Join(words, " ")
}

// newUpdate makes the checks that come before any lock or task.
func (c *call) newUpdate() (*update, error) {
	u := &update{call: c, set: c.options(), deleted: c.list("delete"), reverted: c.list("revert"), touched: map[string]bool{}}
	if i := slices.Index(u.deleted, "cdrom"); i >= 0 {
		u.deleted[i] = "ide2"
	}
	if len(c.nulls) > 0 {
		return nil, refuse("unable to parse value of '%s' - got undefined value", c.nulls[0])
	}
	v, missing := c.instance()
	if err := cmp.Or(
		c.rootOnly("skiplock"),
		u.set.normalise(),
		refuseIf(len(u.set)+len(u.deleted)+len(u.reverted) == 0, "no options specified"),
		u.checkLists(),
		c.normaliseDrives(u.set),
		c.checkHookScript(u.set),
		c.checkOptionPrivileges(slices.Concat(u.deleted, sortedKeys(u.set))),
		c.checkStorageAccess(u.set),
		c.checkValues(u.set, "net"),
		missing,
	); err != nil {
		return nil, err
	}
	return u, u.check(v)
}

func (u *update) checkLists() error {
	for _, list := range []struct {
		name string
		keys []string
	}{{"revert", u.reverted}, {"delete", u.deleted}} {
		for _, key := range list.keys {
			if _, known := schema.VMOptions[key]; !known {
				return badParameter(list.name, "unknown option '%s'", key)
			}
			if u.set.has(key) {
				return badParameter("delete", "you can't use '-%s' and -%s %[1]s' at the same time", key, list.name)
			}
			if list.name == "delete" && slices.Contains(u.reverted, key) {
				return badParameter("revert", "you can't use '-delete %s' and -revert %[1]s' at the same time", key)
			}
		}
	}
	return nil
}

func (u *update) check(v *instance) error {
	after := v.upcoming()
	maps.Copy(after, u.set)
	return cmp.Or(
		u.checkVMDigest(v),
		u.checkLock(v),
		refuseIf((u.set.has("memory") || u.set.has("balloon")) && atoi(after["balloon"]) > after.memoryMiB(),
			"balloon value too large (must be smaller than assigned memory)"),
	)
}

func (u *update) apply(v *instance) error {
	if err := u.check(v); err != nil {
		return err
	}
	defer v.tidy()
	for _, key := range u.reverted {
		if v.config.has(key) {
			u.set[key] = v.config[key]
		} else if v.pending.has(key) {
			u.deleted = append(u.deleted, key)
		}
	}
	u.bootOrder = v.config.bootOrder()
	for _, key := range u.deleted {
		if err := u.stageDeletion(v, key); err != nil {
			return err
		}
	}
	for _, key := range u.keysInOrder() {
		u.touched[key] = true
		if v.pending.has(key) && v.pending[key] == u.set[key] {
			continue
		}
		if err := u.stage(v, key); err != nil {
			return err
		}
		delete(v.deletions, key)
	}
	v.dropIdlePending()
	if v.running() {
		return badParameters(u.hotplug(v, u.touched))
	}
	problems, err := u.applyPending(v)
	return cmp.Or(err, badParameters(problems))
}

// keysInOrder fixes an order where Proxmox has none. In this one, as in the
// recordings, a new CD-ROM drive overrides the boot order of the same call.
func (u *update) keysInOrder() []string {
	rank := func(key string) int { return 2*digit(key != "boot") - digit(schema.IsDrive(key)) }
	return slices.SortedStableFunc(slices.Values(sortedKeys(u.set)), func(a, b string) int { return rank(a) - rank(b) })
}

func (u *update) stageBootOrder(v *instance, order []string) {
	u.bootOrder = order
	v.pending["boot"], u.touched["boot"] = printBootOrder(order), true
}

func (u *update) stageDeletion(v *instance, key string) error {
	value := cmp.Or(v.config[key], v.pending[key])
	if value == "" {
		u.logf("cannot delete '%s' - not set in current configuration!", key)
		return nil
	}
	d := config{key: value}.drive(key)
	var err error
	switch {
	case schema.Family(key) == "unused":
		err = cmp.Or(v.checkProtection("can't remove unused disk '%s'", d.file()), u.requireOnVM("VM.Config.Disk"))
		if err == nil {
			err = u.destroyDisk(v, d)
		}
	case schema.IsDrive(key):
		err = cmp.Or(v.checkProtection("can't remove drive '%s'", key), u.checkDrivePrivileges(d))
		if err == nil && v.pending.has(key) {
			u.detach(v, d)
		}
	case key == "tags":
		err = u.requireOnVM("VM.Config.Options")
	default:
		err = u.checkValuePrivileges("delete", key, value)
	}
	if err != nil {
		return err
	}
	u.touched[key] = true
	delete(v.pending, key)
	if key == "tags" || schema.Family(key) == "unused" {
		delete(v.config, key)
	} else {
		v.deletions[key] = u.flag("force")
	}
	if i := slices.Index(u.bootOrder, key); i >= 0 {
		u.stageBootOrder(v, slices.Delete(u.bootOrder, i, i+1))
	}
	return nil
}

var passwordHash = regexp.MustCompile(`^\$(?:[156]|2[ay])(\$.+){2}`)

func (u *update) stage(v *instance, key string) error {
	value := u.set[key]
	switch {
	case schema.IsDrive(key):
		return u.stageDrive(v, u.set.drive(key))
	case key == "boot":
		return u.stageBoot(v)
	case key == "cipassword":
		if !v.config.isWindows() && !passwordHash.MatchString(value) {
			value = hashPassword(value, newSalt())
		}
		v.config[key] = value
		return nil
	case key == "sshkeys" && value == " ":
		return nil // not a valid value, so it is lost when the file is read again
	case key == "tags":
		if err := u.requireOnVM("VM.Config.Options"); err != nil {
			return err
		}
		value = uniqueTags(value)
	case key == "ostype" && u.since(schema.V84) && !u.set.has("machine") && !v.pending.has("machine") && !u.touched["machine"]:
		if machine := u.pinnedMachine(config{key: value, "machine": v.config["machine"]}); machine != "" {
			v.pending["machine"] = machine
		}
	}
	if err := cmp.Or(
		u.checkValuePrivileges("modify", key, v.config[key]),
		u.checkValuePrivileges("modify", key, value),
		config{key: value}.checkHardware(),
	); err != nil {
		return err
	}
	v.pending[key] = value
	return nil
}

func (u *update) stageBoot(v *instance) error {
	order := u.set.bootOrder()
	for _, device := range order {
		if !v.config.has(device) && !v.pending.has(device) && !u.set.has(device) || slices.Contains(u.deleted, device) {
			return refuse("invalid bootorder: device '%s' does not exist'", device)
		}
	}
	v.pending["boot"] = u.set["boot"]
	if len(order) > 0 {
		v.pending["boot"] = printBootOrder(order)
		if v.config.has("bootdisk") {
			v.deletions["bootdisk"] = false
		}
	}
	return nil
}

func (u *update) stageDrive(v *instance, d drive) error {
	if old := v.config.drive(d.key); v.config.has(d.key) {
		oldVersion, version := cmp.Or(old.props["version"], "v1.2"), cmp.Or(d.props["version"], "v1.2")
		if err := cmp.Or(
			u.checkDrivePrivileges(old),
			refuseIf(old.file() == d.file() && oldVersion != version, "cannot change TPM state version after creation"),
		); err != nil {
			return err
		}
	}
	if err := u.checkDrivePrivileges(d); err != nil {
		return err
	}
	if v.pending.has(d.key) {
		u.detach(v, v.pending.drive(d.key))
	}
	d, _, err := u.realise(v, d)
	if err != nil {
		return err
	}
	v.pending[d.key] = d.String()
	if len(u.bootOrder) > 0 && d.isMedium() && !slices.Contains(u.bootOrder, d.key) {
		u.stageBootOrder(v, append(u.bootOrder, d.key))
	}
	return nil
}

func (c *call) checkVMDigest(v *instance) error {
	return refuseIf(c.text("digest") != "" && c.text("digest") != v.digest(), "checksum mismatch (file change by other user?)")
}
