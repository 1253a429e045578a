package xolab

import (
	"slices"
	"strconv"
	"strings"
)

func (s *Server) setVM(c *call) (any, error) {
	m := s.vms[c.text("id")]
	if (c.has("resourceSet") || c.has("cpuWeight") && m.resourceSet == "") && !c.user.admin {
		return nil, unauthorized("", "")
	}
	if id := c.text("resourceSet"); id != "" && s.resourceSets[id] == nil {
		return nil, noSuchObject(id, "resourceSet")
	}
	if c.has("resourceSet") {
		s.moveToSet(m, c.text("resourceSet"))
	} else if c.flag("share") {
		if m.resourceSet == "" {
			return nil, thrown("the vm is not in a resource set")
		}
		s.share(m)
	}
	for param, limit := range map[string]struct {
		name string
		now  int64
	}{"CPUs": {"cpus", m.cpus}, "memoryMax": {"memory", m.dynamicMax}} {
		if c.has(param) {
			if err := s.withinQuota(c.user, m, limit.name, c.number(param)-limit.now); err != nil {
				return nil, err
			}
		}
	}
	for key, value := range c.object("xenStoreData") {
		merge(m.xenstore, "vm-data/"+strings.TrimPrefix(key, "vm-data/"), value)
	}
	return true, s.edit(m, c.fields)
}

func merge(into map[string]string, key string, value any) {
	delete(into, key)
	switch value := value.(type) {
	case string:
		into[key] = value
	case bool:
		if value {
			into[key] = "true"
		}
	}
}

// edit is not atomic: what precedes a refusal stays.
func (s *Server) edit(m *vm, f fields) error {
	// For coresPerSocket, xo-server reads the whole platform map and writes it back, beside
	// the call's other writes. In the lab they always lose that race.
	if before := m.platform; f.has("coresPerSocket") && !s.legacy {
		defer func() { m.platform = before }()
	}
	m.rename(f)
	assign(f, "auto_poweron", &m.autoPowerOn)
	assign(f, "high_availability", &m.ha)
	assign(f, "cpuWeight", &m.cpuWeight)
	assign(f, "cpuCap", &m.cpuCap)
	assign(f, "coresPerSocket", &m.coresPerSocket)
	assign(f, "expNestedHvm", &m.expNestedHVM)
	assign(f, "nestedVirt", &m.nestedVirt)
	assign(f, "startDelay", &m.startDelay)
	assign(f, "secureBoot", &m.secureBoot)
	m.secureBootAuto = m.secureBootAuto && !f.has("secureBoot")
	assign(f, "hvmBootFirmware", &m.firmware)
	assign(f, "viridian", &m.viridian)
	for operation, reason := range f.object("blockedOperations") {
		merge(m.blocked, operation, reason)
	}
	if id := f.text("affinityHost"); id != "" && s.record(id) == nil {
		return noSuchObject(id, "")
	}
	assign(f, "affinityHost", &m.affinity)
	if f.has("vga") && f.text("vga") != "std" && f.text("vga") != "cirrus" {
		return thrown("The different values that the VGA can take are: std,cirrus")
	}
	assign(f, "vga", &m.vga)
	if f.has("videoram") && !slices.Contains([]int64{1, 2, 4, 8, 16}, f.number("videoram")) {
		return thrown("The different values that the video RAM can take are: 1,2,4,8,16")
	}
	assign(f, "videoram", &m.videoRAM)
	if err := m.editCPUs(f); err != nil {
		return err
	}
	return m.editMemory(f)
}

func (m *vm) editCPUs(f fields) error {
	cpus, limit := m.cpus, m.maxCPUs
	assign(f, "CPUs", &cpus)
	assign(f, "cpusMax", &limit)
	if !f.has("cpusMax") {
		limit = max(limit, cpus)
	} else if !f.has("CPUs") {
		cpus = min(cpus, limit)
	}
	switch {
	case cpus < 1 || cpus > limit:
		return xapiError("INVALID_VALUE", "VCPU values must satisfy: 0 < VCPUs_at_startup ≤ VCPUs_max", strconv.FormatInt(cpus, 10))
	case limit != m.maxCPUs && m.power != halted:
		return m.badPowerState(halted)
	case cpus != m.cpus && m.power != halted:
		if err := m.canHotPlug(); err != nil {
			return err
		}
	}
	m.cpus, m.maxCPUs = cpus, limit
	return nil
}

func (m *vm) editMemory(f fields) error {
	next := m.memory
	setMax := func(size int64) {
		next.dynamicMax, next.dynamicMin = size, min(next.dynamicMin, size)
		if m.power == halted {
			next.staticMin, next.staticMax = min(next.staticMin, size), max(next.staticMax, size)
		}
	}
	if f.has("memoryMax") {
		setMax(f.number("memoryMax"))
		if next.dynamicMax > next.staticMax || next.dynamicMin < next.staticMin {
			return thrown("Cannot change memory on running VM")
		}
	}
	if size := f.number("memoryStaticMax"); f.has("memoryStaticMax") && size != next.staticMax {
		if m.power != halted {
			return m.badPowerState(halted)
		}
		if size < next.dynamicMax {
			setMax(size)
		}
		next.staticMax = size
	}
	if size := f.number("memoryMin"); f.has("memoryMin") {
		if size > next.dynamicMax {
			setMax(size)
		}
		next.dynamicMin = size
	}
	if !slices.IsSorted([]int64{1, next.staticMin, next.dynamicMin, next.dynamicMax, next.staticMax}) {
		return xapiError("MEMORY_CONSTRAINT_VIOLATION", "Memory limits must satisfy: static_min ≤ dynamic_min ≤ dynamic_max ≤ static_max")
	}
	m.memory = next
	return nil
}
