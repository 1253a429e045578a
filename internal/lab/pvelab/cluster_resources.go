package pvelab

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/lab/pvelab/schema"
)

// What every node reports of its hardware.
const (
	nodeMemory = 512 << 30
	nodeDisk   = 256 << 30
)

func (n *node) cpus() int { return cmp.Or(n.CPUs, 64) }

func clusterEndpoints() []*endpoint {
	const task = " /nodes/{node}/tasks/{upid}"
	count := schema.Integer.Min(0)
	return append(poolEndpoints(),
		api("GET /version", anyone, (*call).getVersion),
		api("GET /nodes", anyone, (*call).listNodes),
		api("GET /nodes/{node}/version", anyone, (*call).getVersion),
		api("GET /nodes/{node}/certificates/info", anyone, (*call).listCertificates),
		api("GET /nodes/{node}/dns", on("/nodes/{node}", "Sys.Audit"), (*call).getDNS),
		api("GET /nodes/{node}/status", on("/nodes/{node}", "Sys.Audit"), (*call).nodeStatus),
		api("GET /nodes/{node}/network", anyone, (*call).listBridges, schema.Object{"type": schema.Enum(`bridge bond eth alias vlan
			fabric OVSBridge OVSBond OVSPort OVSIntPort vnet any_bridge any_local_bridge include_sdn`)}),
		api("GET /cluster/nextid", anyone, (*call).nextID, schema.Object{"vmid": vmidField}),
		api("GET /cluster/resources", anyone, (*call).listResources, schema.Object{"type": schema.Enum("vm storage node sdn")}),
		api("GET /cluster/status", on("/", "Sys.Audit"), (*call).clusterStatus).inWorker(),
		api("GET /nodes/{node}/tasks", anyone, (*call).listTasks, schema.Object{
			"errors": schema.Boolean, "limit": count, "start": count, "since": schema.Integer, "until": schema.Integer,
			"source": schema.Enum("archive active all"), "statusfilter": schema.Formatted("pve-task-status-type-list"),
			"typefilter": schema.String, "userfilter": schema.String, "vmid": vmidField,
		}),
		api("DELETE"+task, anyone, (*call).stopTask),
		api("GET"+task+"/status", anyone, (*call).taskStatus).inWorker(),
		api("GET"+task+"/log", anyone, (*call).taskLog, schema.Object{"limit": count, "start": count}).lacking("download").inWorker(),
	)
}

func (c *call) getVersion() (any, error) {
	return object{"release": c.release.name, "version": c.release.version, "repoid": c.release.repoID}, nil
}

func (c *call) getDNS() (any, error) {
	return object{"search": nodeSearchDomain, "dns1": nodeNameserver}, nil
}

func (c *call) nextID() (any, error) {
	if c.has("vmid") {
		if c.instances[c.vmid()] != nil {
			return nil, badParameter("vmid", "VM %d already exists", c.vmid())
		}
		return c.text("vmid"), nil
	}
	id := 100
	for c.instances[id] != nil {
		id++
	}
	return strconv.Itoa(id), nil
}

func (c *call) describeNode(n *node) object {
	o := object{"id": "node/" + n.Name, "type": "node", "node": n.Name, "status": "offline"}
	if n.Down {
		return o
	}
	o["status"], o["level"] = "online", ""
	if !c.may("/nodes/"+n.Name, "Sys.Audit") {
		return o
	}
	maps.Copy(o, object{
		"cpu": 0.01, "maxcpu": n.cpus(), "mem": c.memoryUsed(n), "maxmem": nodeMemory,
		"disk": 0, "maxdisk": nodeDisk, "uptime": int(time.Since(c.booted).Seconds()),
	})
	return o
}

func (s *Server) memoryUsed(n *node) (used int) {
	for _, v := range s.instances {
		if v.node == n && v.running() {
			used += v.config.memoryMiB() << 20
		}
	}
	return min(used, nodeMemory)
}

func (c *call) nodeStatus() (any, error) {
	used, cpus := c.memoryUsed(c.node), c.node.cpus()
	return object{
		"uptime": int(time.Since(c.booted).Seconds()), "cpu": 0.01, "idle": 0, "wait": 0, "loadavg": []string{"0.00", "0.00", "0.00"},
		"cpuinfo":    object{"cpus": cpus, "cores": cpus, "sockets": 1, "model": "firstboot-lab"},
		"memory":     object{"total": nodeMemory, "used": used, "free": nodeMemory - used},
		"swap":       object{"total": 0, "used": 0, "free": 0},
		"rootfs":     object{"total": nodeDisk, "used": 0, "free": nodeDisk, "avail": nodeDisk},
		"pveversion": "pve-manager/" + c.release.version + "/" + c.release.repoID,
	}, nil
}

func (c *call) listNodes() (any, error) {
	var list []object
	for _, n := range c.nodes {
		o := c.describeNode(n)
		o["ssl_fingerprint"] = c.authority.fingerprint()
		list = append(list, o)
	}
	return list, nil
}

func (c *call) clusterStatus() (any, error) {
	var list []object
	clustered := len(c.nodes) > 1
	if clustered {
		list = append(list, object{
			"id": "cluster", "type": "cluster", "name": c.clusterName,
			"nodes": len(c.nodes), "quorate": digit(c.quorate()), "version": len(c.nodes),
		})
	}
	for i, n := range c.nodes {
		list = append(list, object{
			"id": "node/" + n.Name, "type": "node", "name": n.Name, "ip": n.ip, "level": "",
			"nodeid": i + digit(clustered), "local": digit(n == c.entry), "online": digit(!n.Down),
		})
	}
	return list, nil
}

func (c *call) listBridges() (any, error) {
	list := []object{}
	if !slices.Contains([]string{"", "bridge", "any_bridge", "any_local_bridge", "include_sdn"}, c.text("type")) {
		return list, nil
	}
	for i, bridge := range c.node.Bridges {
		if !c.may("/sdn/zones/localnetwork/"+bridge, "SDN.Audit", "SDN.Use") {
			continue
		}
		o := object{
			"iface": bridge, "type": "bridge", "active": 1, "autostart": 1, "priority": 3 + i, "families": []string{"inet"},
			"method": "manual", "method6": "manual", "bridge_fd": "0", "bridge_ports": "", "bridge_stp": "off",
		}
		if !slices.Contains(c.node.Portless, bridge) {
			o["bridge_ports"] = "eno" + strconv.Itoa(i+1)
		}
		if i == 0 {
			o["method"], o["address"], o["netmask"], o["cidr"] = "static", c.node.ip, "24", c.node.ip+"/24"
		}
		list = append(list, o)
	}
	return list, nil
}

// statisticsLoop is why /cluster/resources trails. With no period the list is always fresh.
func (c *call) statisticsLoop() {
	for c.ctx.Err() == nil {
		c.collectStatistics()
		period := c.timing.Statistics
		_ = c.await(cmp.Or(period, forever), func() bool { return c.timing.Statistics != period })
	}
}

// collectStatistics forgets nothing: a reused id shows its predecessor until the next round.
func (s *Server) collectStatistics() {
	for _, v := range s.instances {
		if !v.node.Down {
			s.stats[v.id] = v.kind.statistics(s, v)
		}
	}
}

func (s *Server) guestResource(v *instance) object {
	o := object{"id": v.kind.path + "/" + strconv.Itoa(v.id), "type": v.kind.path, "vmid": v.id, "node": v.node.Name, "status": "unknown"}
	if s.timing.Statistics == 0 && !v.node.Down {
		s.stats[v.id] = v.kind.statistics(s, v)
	}
	maps.Copy(o, s.stats[v.id])
	return o
}

func (c *call) listResources() (any, error) {
	list := []object{}
	wants := func(kind string) bool { return !c.has("type") || c.text("type") == kind }
	for _, name := range sortedKeys(c.pools) {
		if !c.has("type") && c.may("/pool/"+name, "Pool.Audit") {
			list = append(list, object{"id": "/pool/" + name, "type": "pool", "pool": name})
		}
	}
	if wants("vm") {
		list = append(list, c.guestResources()...)
	}
	for _, n := range c.nodes {
		if wants("node") {
			o := c.describeNode(n)
			o["cgroup-mode"] = 2
			list = append(list, o)
		}
		for _, st := range c.storages {
			if wants("storage") && st.usableOn(n) == nil && c.may("/storage/"+st.Name, "Datastore.Audit") {
				list = append(list, st.resource(n))
			}
		}
		if wants("sdn") && c.may("/sdn/zones/localnetwork", "SDN.Audit") {
			list = append(list, c.networkResource(n))
		}
	}
	return list, nil
}

func (c *call) guestResources() []object {
	var list []object
	for _, v := range c.sortedInstances() {
		if !c.may(vmPath(v.id), "VM.Audit") {
			continue
		}
		o := c.guestResource(v)
		setIf(o, "lock", v.config["lock"])
		setIf(o, "tags", v.config["tags"])
		if pool := c.poolOf[v.id]; pool != "" && c.may("/pool/"+pool, "Pool.Audit") {
			o["pool"] = pool
		}
		if r := c.ha.resources[v.id]; r != nil {
			o["hastate"] = r.status
		}
		list = append(list, o)
	}
	return list
}

func (st *storage) resource(n *node) object {
	o := object{
		"id": "storage/" + n.Name + "/" + st.Name, "type": "storage", "storage": st.Name, "node": n.Name, "plugintype": st.Type,
		"content": strings.Join(st.Content, ","), "shared": digit(st.Shared), "status": "unknown",
	}
	if !n.Down {
		o["status"], o["disk"], o["maxdisk"] = "available", st.used(n), storageSize
	}
	return o
}

func (s *Server) networkResource(n *node) object {
	if !s.since(schema.V92) {
		return object{"id": "sdn/" + n.Name + "/localnetwork", "type": "sdn", "sdn": "localnetwork", "node": n.Name, "status": "ok"}
	}
	return object{
		"id": "network/" + n.Name + "/zone/localnetwork", "type": "network", "network-type": "zone",
		"network": "localnetwork", "node": n.Name, "status": "ok",
	}
}
