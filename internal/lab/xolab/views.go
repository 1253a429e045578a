package xolab

import (
	"maps"
	"slices"
	"strconv"
)

// views renders the pool as Xen Orchestra shows it, by id.
func (s *Server) views() map[string]fields {
	all := map[string]fields{}
	add := func(kind, id string, f fields) {
		all[id] = fields{"type": kind, "id": id, "uuid": id, "$pool": s.self.id, "$poolId": s.self.id}
		maps.Copy(all[id], f)
	}
	addNamed := func(kind string, n named, f fields) {
		f["name_label"], f["name_description"], f["tags"] = n.label, n.description, orEmpty(n.tags)
		add(kind, n.id, f)
	}
	// members lists, under an object's id and a field's name, the ids that point back at it.
	members := s.backReferences()
	addNamed("pool", s.self, s.viewPool())
	for _, h := range s.hosts {
		addNamed("host", h.named, fields{
			"power_state": running, "enabled": true, "version": "8.3.0",
			"cpus": fields{"cores": 16, "sockets": 1}, "memory": fields{"size": 64 * gib, "usage": 8 * gib},
		})
	}
	for _, r := range s.srs {
		addNamed("SR", r.named, s.viewSR(r, members(r.id, "VDIs")))
	}
	for _, m := range s.vms {
		addNamed(map[bool]string{false: "VM", true: "VM-template"}[m.template], m.named, s.viewVM(m))
	}
	addNamed("VM-controller", s.dom0, fields{"power_state": running, "$container": s.master.id})
	for _, d := range s.vdis {
		addNamed("VDI", d.named, fields{"size": d.size, "VDI_type": "user", "$SR": d.sr.id, "$VBDs": members(d.id, "$VBDs")})
	}
	for _, b := range s.vbds {
		add("VBD", b.id, b.view())
	}
	if disk := s.inTransfer; disk != nil {
		drive := vbd{id: newID(), vm: &vm{named: s.dom0}, vdi: disk, attached: true}
		add("VBD", drive.id, drive.view())
		all[disk.id]["$VBDs"] = append(members(disk.id, "$VBDs"), drive.id)
	}
	for _, v := range s.vifs {
		add("VIF", v.id, fields{
			"device": strconv.Itoa(v.device), "MAC": v.mac, "MTU": v.network.mtu, "attached": v.attached,
			"$network": v.network.id, "$VM": v.vm.id,
		})
	}
	for _, n := range s.networks {
		addNamed("network", n.named, fields{
			"bridge": n.bridge, "MTU": n.mtu, "automatic": n.automatic, "defaultIsLocked": n.locked, "nbd": n.nbd,
			"PIFs": members(n.id, "PIFs"), "VIFs": members(n.id, "VIFs"),
		})
	}
	for _, p := range s.pifs {
		add("PIF", p.id, p.view())
	}
	for _, b := range s.bonds {
		add("bond", b.id, fields{"master": b.master.id, "mode": b.mode})
	}
	return all
}

func (s *Server) backReferences() func(id, field string) []string {
	index := map[[2]string][]string{}
	note := func(owner, field, id string) {
		index[[2]string{owner, field}] = append(index[[2]string{owner, field}], id)
	}
	for _, d := range s.vdis {
		note(d.sr.id, "VDIs", d.id)
	}
	for _, b := range s.vbds {
		if b.vdi != nil {
			note(b.vdi.id, "$VBDs", b.id)
		}
	}
	for _, v := range s.vifs {
		note(v.network.id, "VIFs", v.id)
	}
	for _, p := range s.pifs {
		note(p.network.id, "PIFs", p.id)
	}
	return func(id, field string) []string {
		return orEmpty(slices.Sorted(slices.Values(index[[2]string{id, field}])))
	}
}

func (s *Server) viewPool() fields {
	f := fields{"master": s.master.id, "cpus": fields{"cores": 16 * len(s.hosts), "sockets": len(s.hosts)}}
	if shared := where(s.srs, func(r *sr) bool { return r.host == nil && !r.iso }); len(shared) > 0 {
		f["default_SR"] = slices.Min(each(shared, func(r *sr) string { return r.id }))
	}
	return f
}

func (s *Server) viewSR(r *sr, disks []string) fields {
	var usage int64
	for _, id := range disks {
		usage += s.vdis[id].size
	}
	f := fields{
		"SR_type": "nfs", "content_type": "user", "shared": r.host == nil, "$container": s.self.id,
		"size": 4096 * gib, "usage": usage, "physical_usage": vhdBlock * len(disks), "VDIs": disks,
	}
	if r.iso {
		f["SR_type"], f["content_type"] = "iso", "iso"
	} else if r.host != nil {
		f["SR_type"], f["$container"] = "ext", r.host.id
	}
	return f
}

func (s *Server) viewVM(m *vm) fields {
	operations := fields{}
	for i := range m.clones {
		operations["task-"+strconv.Itoa(i)] = "clone"
	}
	addresses := map[string]string{}
	maps.Copy(addresses, m.addresses)
	f := fields{
		"uuid": m.uuid, "power_state": m.power, "$container": s.container(m), "current_operations": operations,
		"CPUs": fields{"max": m.maxCPUs, "number": m.cpus},
		"memory": fields{
			"static": []int64{m.staticMin, m.staticMax}, "dynamic": []int64{m.dynamicMin, m.dynamicMax}, "size": m.dynamicMax,
		},
		"boot": fields{"firmware": m.firmware, "order": m.bootOrder}, "virtualizationMode": "hvm",
		"vga": m.vga, "videoram": m.videoRAM, "secureBoot": m.secureBoot, "viridian": m.viridian, "expNestedHvm": m.expNestedHVM,
		"auto_poweron": m.autoPowerOn, "high_availability": m.ha, "startDelay": m.startDelay,
		"blockedOperations": m.blocked, "addresses": addresses,
		"VIFs":  each(m.vifs, func(v *vif) string { return v.id }),
		"$VBDs": each(m.vbds, func(b *vbd) string { return b.id }),
	}
	for key, value := range (fields{
		"affinityHost": m.affinity, "resourceSet": m.resourceSet,
		"cpuCap": m.cpuCap, "cpuWeight": m.cpuWeight, "coresPerSocket": m.coresPerSocket,
	}) {
		if value != "" && value != int64(0) {
			f[key] = value
		}
	}
	if m.domain != nil {
		f["pvDriversDetected"], f["startTime"] = m.domain.drivers, m.startedAt.Unix()
		f["managementAgentDetected"] = m.domain.agent
	}
	if m.template {
		f["isDefaultTemplate"] = m.id != m.uuid
	}
	if m.creation != nil {
		f["creation"] = m.creation
	}
	if !s.legacy {
		f["xenStoreData"], f["isNestedVirtEnabled"] = m.xenstore, m.nestedVirt
	}
	return f
}

func (s *Server) container(m *vm) string {
	if m.residentOn != nil {
		return m.residentOn.id
	}
	for _, drive := range m.vbds {
		if drive.vdi != nil && drive.vdi.sr.host != nil && !s.legacy {
			return drive.vdi.sr.host.id
		}
	}
	return s.self.id
}

func (b *vbd) view() fields {
	f := fields{
		"VM": b.vm.id, "position": strconv.Itoa(b.position), "device": nil, "attached": b.attached,
		"bootable": b.bootable, "is_cd_drive": b.cd, "read_only": b.readOnly,
	}
	if b.vdi != nil {
		f["VDI"] = b.vdi.id
	}
	if b.attached {
		f["device"] = "xvd" + string(rune('a'+b.position))
	}
	return f
}

func (p *pif) view() fields {
	isMaster := p.bond != nil && p.bond.master == p
	f := fields{
		"device": p.device, "vlan": p.vlan, "attached": true, "$host": p.host.id, "$network": p.network.id,
		"isBondMaster": isMaster, "isBondSlave": p.bond != nil && !isMaster,
	}
	if isMaster {
		f["bondSlaves"] = each(p.bond.slaves, func(slave *pif) string { return slave.id })
	} else if p.bond != nil {
		f["bondMaster"] = p.bond.master.id
	}
	return f
}

// each maps a slice. The result is never nil, so it encodes as a JSON array.
func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func orEmpty(items []string) []string { return append([]string{}, items...) }
