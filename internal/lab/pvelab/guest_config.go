package pvelab

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"firstboot/internal/lab/pvelab/schema"
)

// config holds a guest's options, as its configuration file does.
type config map[string]string

func (o config) props(key string) schema.Props { return schema.Parse(key, o[key]) }

func (o config) has(key string) bool {
	_, set := o[key]
	return set
}

// family lists the numbered options of one name, such as net0 and net1.
func (o config) family(name string) []string {
	var keys []string
	for key := range o {
		if schema.Family(key) == name && key != name {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func (o config) memoryMiB() int { return cmp.Or(atoi(o.props("memory")["current"]), 512) }

// upcoming is the configuration with the pending changes applied.
func (v *instance) upcoming() config {
	options := maps.Clone(v.config)
	maps.Copy(options, v.pending)
	for key := range v.deletions {
		delete(options, key)
	}
	return options
}

func (c *call) getConfig(v *instance) (any, error) {
	options := v.upcoming()
	switch name := c.text("snapshot"); {
	case name != "" && c.flag("current"):
		return nil, badParameters(schema.Problems{
			"current": "cannot use 'snapshot' parameter with 'current'", "snapshot": "cannot use 'snapshot' parameter with 'current'",
		})
	case name != "" && v.snapshots[name] == nil:
		return nil, refuse("snapshot '%s' does not exist", name)
	case name != "":
		options = v.snapshots[name].config
	case c.flag("current"):
		options = v.config
	}
	answer := object{"digest": v.digest()}
	for key, value := range options {
		if c.mayRead(key) {
			answer[key] = v.kind.typed(key, value)
		}
	}
	return answer, nil
}

func (c *call) getPending(v *instance) (any, error) {
	list := []object{{"key": "digest", "value": v.digest()}}
	for _, key := range sortedSet(append(sortedKeys(v.config), sortedKeys(v.pending)...)) {
		if !c.mayRead(key) {
			continue
		}
		item := object{"key": key}
		if v.config.has(key) {
			item["value"] = v.kind.typed(key, v.config[key])
		}
		if v.pending.has(key) {
			item["pending"] = v.kind.typed(key, v.pending[key])
		}
		if force, deleted := v.deletions[key]; deleted {
			item["delete"] = 1 + digit(force)
		}
		list = append(list, item)
	}
	return list, nil
}

func newMAC() string {
	return "BC:24:11:" + strings.ReplaceAll(fmt.Sprintf("% X", randomBytes(3)), " ", ":")
}

const hiddenPassword = "**********"

// dropIdlePending forgets pending changes that would change nothing.
func (v *instance) dropIdlePending() {
	maps.DeleteFunc(v.pending, func(key, value string) bool { return v.config.has(key) && v.config[key] == value })
	maps.DeleteFunc(v.deletions, func(key string, _ bool) bool { return !v.config.has(key) })
}

// errNeedsRestart leaves a change pending, which is no error to the caller.
var errNeedsRestart = errors.New("the change needs a restart")

func unless(possible bool) error {
	if possible {
		return nil
	}
	return errNeedsRestart
}

func differ(a, b schema.Props, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return a[key] != b[key] })
}

// checkVLAN refuses a tag where the bridge has no port on which to make that VLAN.
func (c *call) checkVLAN(nic schema.Props) error {
	return refuseIf(nic["tag"] != "" && slices.Contains(c.node.Portless, nic["bridge"]),
		"no physical interface on bridge '%s'", nic["bridge"])
}

func (c *call) checkBridge(nic schema.Props) error {
	return refuseIf(nic["bridge"] != "" && !slices.Contains(c.node.Bridges, nic["bridge"]), "bridge '%s' does not exist", nic["bridge"])
}

func uniqueTags(tags string) string {
	return cmp.Or(strings.Join(sortedSet(schema.SplitList(strings.ToLower(tags))), ";"), " ")
}

const lastVLAN = 4094

func (c *call) checkBridgeAccess(nic schema.Props) error {
	if nic["bridge"] == "" {
		return nil
	}
	bridge := "/sdn/zones/localnetwork/" + nic["bridge"]
	vlans := schema.SplitList(nic["tag"] + ";" + nic["trunks"])
	if len(vlans) == 0 {
		return c.require(bridge, "SDN.Use")
	}
	var err error
	for _, span := range vlans {
		first, last, _ := strings.Cut(span, "-")
		for vlan := atoi(first); err == nil && vlan <= max(atoi(first), min(atoi(last), lastVLAN)); vlan++ {
			err = c.require(bridge+"/"+strconv.Itoa(vlan), "SDN.Use")
		}
	}
	return err
}

const maxCPUUnits = 10000

func keyLines(text string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
}

func checkSSHKeys(keys []string) error {
	for _, key := range keys {
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(key)); err != nil {
			return refuse("SSH public key validation error")
		}
	}
	return nil
}

func (c *call) checkScript(script string) error {
	name, err := c.parseVolume(script)
	if err != nil {
		return err
	}
	return cmp.Or(
		refuseIf(name.content != "snippets", "'%s' is not in the snippets directory", script),
		refuseIf(name.on(c.node) == nil, "script '%s' does not exist", script),
	)
}

// mayRead is false of a container's environment, for a caller who could not set it.
func (c *call) mayRead(key string) bool {
	return key != "env" || c.may(vmPath(c.vmid()), "VM.Config.Options")
}
