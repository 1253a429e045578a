package pvelab

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/lab/pvelab/schema"
)

var lxc = &kind{
	noun: "CT", path: "lxc", service: "ct", directory: "lxc", content: "rootdir", lockFile: "/run/lock/lxc/pve-config-%d.lock",
	taskPrefix: "vz", migrateTask: "vzmigrate", driver: lxcDriver{},
}

type lxcDriver struct{}

func (lxcDriver) typed(key, value string) any {
	if kind := schema.ContainerOptions[key].Type; kind == "integer" || kind == "boolean" || key == "snaptime" {
		return atoi(value)
	}
	return value
}

// tidy leaves a volume unused while only a pending change attaches it.
func (lxcDriver) tidy(v *instance) {
	v.config["description"] = asComment(v.config["description"])
	if v.config["description"] == "" {
		delete(v.config, "description")
	}
	for _, key := range v.config.family("unused") {
		if v.config.uses(v.config[key]) {
			delete(v.config, key)
		}
	}
}

// asComment is a container's description as the file gives it back: in whole lines, of which the last is not empty.
func asComment(text string) string {
	if lines := strings.TrimRight(text, "\n"); lines != "" {
		return lines + "\n"
	}
	return ""
}

func (lxcDriver) statistics(s *Server, v *instance) object {
	o := v.containerUsage()
	limit, _ := strconv.ParseFloat(v.config["cpulimit"], 64)
	o["maxcpu"], o["template"] = cmp.Or(float64(atoi(v.config["cores"])), limit, float64(v.node.cpus())), digit(v.isTemplate())
	if s.since(schema.V92) {
		o["memhost"] = 0
	}
	return o
}

func (lxcDriver) requestStart(c *call) (any, error) { return c.startContainer() }
func (lxcDriver) start(c *call, v *instance) error  { return c.checkAndBoot(v) }

func (lxcDriver) stopForHA(c *call, v *instance, _ time.Duration) error { return c.halt(v) }

// moveForHA leaves the start on the new node to the manager's next loop.
func (lxcDriver) moveForHA(c *call, target *node) error {
	if err := c.withInstance(c.halt); err != nil {
		return err
	}
	return c.relocate(target)
}

func (v *instance) unprivileged() bool { return v.config["unprivileged"] == "1" }

func (v *instance) hostname() string { return cmp.Or(v.config["hostname"], fmt.Sprint("CT", v.id)) }

// containerUsage is the part of a container's status that the statistics loop reports too.
func (v *instance) containerUsage() object {
	o := object{
		"name": v.hostname(), "status": "stopped", "uptime": 0, "maxmem": v.config.memoryMiB() << 20,
		"maxdisk": cmp.Or(v.config.drive("rootfs").size(), defaultRootGiB<<30),
		"cpu":     0, "disk": 0, "diskread": 0, "diskwrite": 0, "mem": 0, "netin": 0, "netout": 0,
	}
	if v.running() {
		o["status"], o["uptime"] = "running", int(time.Since(v.process.started).Seconds())
	}
	return o
}

func (s *Server) containerStatus(v *instance) object {
	o := v.containerUsage()
	o["type"], o["vmid"], o["swap"], o["maxswap"] = lxc.path, v.id, 0, atoi(v.config["swap"])<<20
	o["cpus"] = v.node.cpus()
	for _, key := range []string{"cpulimit", "cores"} {
		if cmp.Or(v.config[key], "0") != "0" {
			o["cpus"] = lxc.typed(key, v.config[key])
		}
	}
	setIf(o, "template", digit(v.isTemplate()))
	setIf(o, "lock", v.config["lock"])
	setIf(o, "tags", v.config["tags"])
	if v.running() {
		o["pid"] = v.process.pid
		s.addPressure(o, nil)
	}
	return o
}

func (c *call) listContainers() (any, error) { return c.listGuests(c.containerStatus), nil }

func (c *call) currentContainerStatus(v *instance) (any, error) {
	o := c.containerStatus(v)
	o["ha"] = c.haStatusOf(v)
	return o, nil
}
