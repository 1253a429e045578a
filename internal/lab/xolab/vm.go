package xolab

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"firstboot/internal/lab/guest"
)

// The power states.
const (
	halted    = "Halted"
	running   = "Running"
	paused    = "Paused"
	suspended = "Suspended"
)

type vm struct {
	named
	starting sync.Mutex // taken before the server's lock
	settings
	uuid        string // differs from id in a default template
	template    bool
	power       string
	residentOn  *host
	blocked     map[string]string
	xenstore    map[string]string
	resourceSet string
	creation    fields
	clones      int // in progress
	vbds        []*vbd
	vifs        []*vif
	addresses   map[string]string
	startedAt   time.Time
	domain      *domain // nil while halted
}

// domain is one run of a VM, from a start to the next halt.
type domain struct {
	guest           guest.Guest
	xenstore        map[string]string
	drivers, agent  bool
	pinnedAddresses bool
}

// settings are what a clone inherits and vm.set edits.
type settings struct {
	memory
	platform
	cpus, maxCPUs, coresPerSocket, cpuCap, cpuWeight int64
	startDelay                                       int64
	firmware, bootOrder, ha, affinity                string
	autoPowerOn                                      bool
}

// platform is what shares one map of XAPI's with coresPerSocket.
type platform struct {
	vga                                  string
	videoRAM                             int64
	secureBoot, secureBootAuto, viridian bool
	// XCP-ng 8.3 heeds only nestedVirt.
	expNestedHVM, nestedVirt bool
}

type memory struct{ staticMin, dynamicMin, dynamicMax, staticMax int64 }

const settingParams = `auto_poweron?:boolean name_label?:string name_description?:text high_availability?:=best-effort|=restart|=
	CPUs?:integer cpusMax?:integer memoryMin?:integer memoryMax?:integer memoryStaticMax?:integer
	cpuWeight?:integer|null cpuCap?:integer|null affinityHost?:string|null vga?:string videoram?:integer
	coresPerSocket?:integer|null expNestedHvm?:boolean resourceSet?:string|null startDelay?:integer
	secureBoot?:boolean hvmBootFirmware?:string|null viridian?:boolean share?:boolean
	blockedOperations?:object blockedOperations.*:boolean|null|string`

func (s *Server) vmMethods() map[string]method {
	set := settingParams
	if !s.legacy {
		set += " nestedVirt?:boolean xenStoreData?:object xenStoreData.*:null|string"
	}
	return map[string]method{
		"vm.create": {
			params: `template:string name_label:string name_description?:text clone?:boolean resourceSet?:string
				affinityHost?:string cloudConfig?:string networkConfig?:string bootAfterCreate?:boolean share?:boolean
				coresPerSocket?:integer hvmBootFirmware?:string createVtpm?:boolean coreOs?:boolean pv_args?:string
				destroyCloudConfigVdiAfterBoot?:boolean copyHostBiosStrings?:boolean vgpuType?:string gpuGroup?:string
				acls?:array acls.*:object acls.*.subject:string acls.*.action:string
				installation?:object installation.method:string installation.repository:string
				existingDisks?:object existingDisks.*:object existingDisks.*.size?:integer existingDisks.*.$SR?:string existingDisks.*.*:any
				VDIs?:array VDIs.*:object VDIs.*.size:integer VDIs.*.SR:string VDIs.*.type:string VDIs.*.*:any
				VIFs?:array VIFs.*:object VIFs.*.network:string VIFs.*.mac?:string *:any`,
			objects: []lookup{{"template", "VM-template", unchecked}}, run: s.createVM,
		},
		"vm.set": {params: "id:string " + set, objects: []lookup{{"id", "VM VM-snapshot VM-template", administrate}}, run: s.setVM},
		"vm.delete": {params: "id:string deleteDisks?:boolean force?:boolean",
			objects: []lookup{{"id", "VM VM-template", administrate}}, run: s.deleteVM},
		"tag.add":    {params: "id:string tag:string", objects: []lookup{{"id", taggable, administrate}}, run: s.addTag},
		"tag.remove": {params: "id:string tag:text", objects: []lookup{{"id", taggable, administrate}}, run: s.removeTag},
	}
}

func (s *Server) createVM(c *call) (any, error) {
	template := s.vms[c.text("template")]
	if err := s.mayCreate(c, template); err != nil {
		return nil, err
	}
	// XAPI copies the disks first, and makes the VM's record after them.
	template.clones++
	s.changed()
	s.unlocked(func() { s.waitOutClone() })
	template.clones--
	m, err := s.clone(template, c.text("name_label"))
	if err == nil {
		err = s.furnish(c, m, template)
	}
	if err != nil {
		s.destroy(m, true)
		return nil, err
	}
	if c.flag("bootAfterCreate") {
		// xo-server does not wait for this, and only logs its failure.
		s.background(func() { _ = s.start(m) })
	}
	return m.id, nil
}

func (s *Server) mayCreate(c *call, template *vm) error {
	if !c.has("resourceSet") {
		return s.permit(c.user, s.self.id, administrate)
	}
	used := []string{template.id}
	for _, disk := range c.list("VDIs") {
		used = append(used, disk.text("SR"))
	}
	for _, nic := range c.list("VIFs") {
		used = append(used, nic.text("network"))
	}
	for position := range c.object("existingDisks") {
		if disk := c.object("existingDisks").object(position); disk.has("$SR") {
			used = append(used, disk.text("$SR"))
		}
	}
	return s.permitInSet(c.user, c.text("resourceSet"), used...)
}

func (s *Server) clone(template *vm, label string) (*vm, error) {
	m := &vm{
		named: newNamed(label), settings: template.settings, power: halted,
		blocked: maps.Clone(template.blocked), xenstore: maps.Clone(template.xenstore),
	}
	m.uuid, m.description, m.tags = m.id, template.description, slices.Clone(template.tags)
	if s.faults.StaleAddresses {
		m.addresses = map[string]string{"0/ipv4/0": StaleAddress}
	}
	s.vms[m.id] = m
	for _, original := range template.vbds {
		drive := *original
		drive.vm = m
		if !drive.cd {
			disk, err := s.copyVDI(original.vdi, original.vdi.sr)
			if err != nil {
				return m, err
			}
			drive.vdi = disk
		}
		s.addVBD(&drive)
	}
	return m, nil
}

// StaleAddress is what a clone shows under Faults.StaleAddresses.
const StaleAddress = "192.0.2.250"

// furnish does the rest of vm.create, in xo-server's order.
func (s *Server) furnish(c *call, m, template *vm) error {
	if !s.legacy {
		m.creation = fields{"template": template.uuid, "user": c.user.id}
	}
	if err := s.edit(m, c.fields); err != nil {
		return err
	}
	if c.has("tags") {
		m.tags = c.strings("tags")
	}
	if err := s.installFrom(c, m); err != nil {
		return err
	}
	if err := s.furnishDisks(c, m); err != nil {
		return err
	}
	for device, nic := range c.list("VIFs") {
		if err := s.lookUp(nic.text("network"), "network"); err != nil {
			return err
		}
		s.addVIF(m, s.networks[nic.text("network")], device, nic.text("mac"))
	}
	s.flush()
	if c.has("cloudConfig") {
		i := slices.IndexFunc(m.vbds, func(b *vbd) bool { return !b.cd })
		if i < 0 {
			return thrown("Can't create cloud init config drive for VM without disks")
		}
		if err := s.addConfigDrive(m, m.vbds[i].vdi.sr, c.text("cloudConfig"), c.text("networkConfig")); err != nil {
			return err
		}
	}
	if set := s.resourceSets[c.text("resourceSet")]; set != nil {
		m.resourceSet, m.tags = set.id, append(m.tags, set.tags...)
		if c.flag("share") {
			s.share(m)
		} else {
			s.grant(c.user.id, m.id, "admin")
		}
		return s.withinQuota(c.user, m, "", 0)
	}
	return nil
}

func (s *Server) installFrom(c *call, m *vm) error {
	repository := c.object("installation").text("repository")
	noDisks := len(c.object("existingDisks"))+len(c.list("VDIs")) == 0
	if medium := s.vdis[repository]; medium != nil {
		if !s.legacy {
			m.bootOrder = "dcn"
		}
		return s.insert(m, medium)
	}
	if repository != "" || s.legacy && noDisks {
		m.bootOrder = "ncd"
	}
	return nil
}

func (s *Server) furnishDisks(c *call, m *vm) error {
	for _, drive := range slices.Clone(m.vbds) {
		edits := c.object("existingDisks").object(strconv.Itoa(drive.position))
		if edits == nil || drive.cd {
			continue
		}
		disk, err := drive.vdi, error(nil)
		disk.rename(edits)
		if target := s.srs[edits.text("$SR")]; target != nil {
			disk, err = s.move(disk, target)
			if err != nil {
				return err
			}
		}
		if size := edits.number("size"); edits.has("size") && size < disk.size && !s.legacy {
			return thrown("Unable to update to a smaller VDI size for VDI with PBD userdevice: %d. Current size: %d, new size: %d",
				drive.position, disk.size, size)
		} else if size > disk.size {
			if err := disk.grow(size); err != nil {
				return err
			}
		}
	}
	for _, wanted := range c.list("VDIs") {
		if err := s.lookUp(wanted.text("SR"), "SR"); err != nil {
			return err
		}
		disk, err := s.addBlankVDI("", s.srs[wanted.text("SR")], wanted.number("size"))
		if err != nil {
			return err
		}
		disk.rename(wanted)
		bootable := !slices.ContainsFunc(m.vbds, func(b *vbd) bool { return b.bootable })
		s.addVBD(&vbd{vm: m, vdi: disk, position: m.freePosition(), bootable: bootable})
	}
	return nil
}

func (n *named) rename(f fields) {
	assign(f, "name_label", &n.label)
	assign(f, "name_description", &n.description)
}

func (s *Server) deleteVM(c *call) (any, error) {
	m := s.vms[c.text("id")]
	if reason, blocked := m.blocked["destroy"]; blocked && !c.flag("force") {
		if reason == "true" {
			reason = "protected from accidental deletion"
		}
		return nil, forbidden("destroy is blocked: " + reason)
	}
	if m.power != halted {
		if err := m.allows("hard_shutdown"); err != nil && !c.flag("force") {
			return nil, err
		}
		s.cutPower(m)
	}
	s.destroy(m, !c.has("deleteDisks") || c.flag("deleteDisks"))
	return true, nil
}

func (s *Server) destroy(m *vm, withDisks bool) {
	for _, drive := range slices.Clone(m.vbds) {
		s.removeVBD(drive)
		if withDisks && !drive.cd && len(s.drivesOf(drive.vdi)) == 0 {
			s.removeVDI(drive.vdi)
		}
	}
	for _, nic := range m.vifs {
		delete(s.vifs, nic.id)
	}
	maps.DeleteFunc(s.acls, func(_ string, a acl) bool { return a.Object == m.id })
	delete(s.vms, m.id)
}

const taggable = "VM VM-template pool host SR VDI network"

func (s *Server) addTag(c *call) (any, error) {
	if object := s.record(c.text("id")); !slices.Contains(object.tags, c.text("tag")) {
		object.tags = append(object.tags, c.text("tag"))
	}
	return true, nil
}

func (s *Server) removeTag(c *call) (any, error) {
	object := s.record(c.text("id"))
	object.tags = slices.DeleteFunc(object.tags, func(tag string) bool { return tag == c.text("tag") })
	return true, nil
}
