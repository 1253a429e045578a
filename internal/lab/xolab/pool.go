package xolab

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"firstboot/internal/lab/guest"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// named is what most XAPI records start with.
type named struct {
	id, label, description string
	tags                   []string
}

func newNamed(label string) named { return named{id: newID(), label: label} }

func newID() string {
	var b [16]byte
	rand.Read(b[:])
	return uuidOf(b[:])
}

// lastingID is the same in every lab whose pool has this name, so that state from one run suits the next.
func (p *pool) lastingID(path ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %#v", p.self.label, path))
	return uuidOf(sum[:16])
}

// lasting names the nth object of a kind in the cluster file.
func (p *pool) lasting(kind, label string, n int) named {
	return named{id: p.lastingID(kind, label, n), label: label}
}

func uuidOf(b []byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

type host struct{ named }

type sr struct {
	named
	host *host // nil: shared
	iso  bool
}

type vdi struct {
	named
	sr     *sr
	size   int64
	volume guest.Volume
}

type vbd struct {
	id                               string
	vm                               *vm
	vdi                              *vdi // nil: an empty CD drive
	position                         int
	cd, bootable, readOnly, attached bool
}

type vif struct {
	id, mac  string
	vm       *vm
	network  *network
	device   int
	attached bool
}

type network struct {
	named
	bridge                 string
	mtu                    int64
	automatic, locked, nbd bool
}

type pif struct {
	id, device string
	host       *host
	network    *network
	vlan       int64
	bond       *bond // the bond that it is the master or a slave of
}

type bond struct {
	id, mode string
	master   *pif
	slaves   []*pif
}

// pool is XAPI's database.
type pool struct {
	self     named
	master   *host
	hosts    []*host
	srs      map[string]*sr
	vms      map[string]*vm
	vdis     map[string]*vdi
	vbds     map[string]*vbd
	vifs     map[string]*vif
	networks map[string]*network
	pifs     map[string]*pif
	bonds    map[string]*bond
	bridges  int
	// dom0 is the master's control domain, and inTransfer the disk that it has attached, if any.
	dom0       named
	inTransfer *vdi
}

// where returns the records that pass a test.
func where[T any](records map[string]T, test func(T) bool) []T {
	return slices.DeleteFunc(slices.Collect(maps.Values(records)), func(r T) bool { return !test(r) })
}

func (s *Server) buildPool(c Cluster) error {
	s.pool = pool{
		self: newNamed(c.Pool), srs: map[string]*sr{}, vms: map[string]*vm{}, vdis: map[string]*vdi{},
		vbds: map[string]*vbd{}, vifs: map[string]*vif{}, networks: map[string]*network{},
		pifs: map[string]*pif{}, bonds: map[string]*bond{},
	}
	s.self.id = s.lastingID("pool")
	for i, name := range c.Hosts {
		s.hosts = append(s.hosts, &host{s.lasting("host", name, i)})
	}
	s.master, s.dom0 = s.hosts[0], s.lasting("dom0", "Control domain on host: "+c.Hosts[0], 0)
	lan := s.addPhysicalNetwork(c.Networks[0], "eth0")
	for _, device := range []string{"eth1", "eth2"} {
		s.addPhysicalNetwork("Pool-wide network associated with "+device, device)
	}
	for _, name := range c.Networks[1:] {
		s.addLastingNetwork(name)
	}
	firstNamed := map[string]*sr{}
	for n, declared := range slices.Backward(c.SRs) {
		repository := &sr{named: s.lasting("SR", declared.Name, n)}
		repository.tags = slices.Clone(declared.Tags)
		if i := slices.Index(c.Hosts, declared.Host); i >= 0 {
			repository.host = s.hosts[i]
		}
		s.srs[repository.id], firstNamed[declared.Name] = repository, repository
	}
	library := &sr{named: s.lasting("library", "ISOs", 0), iso: true}
	s.srs[library.id] = library
	for _, name := range c.ISOs {
		if _, err := s.addBlankVDI(name, library, 2*mib); err != nil {
			return err
		}
	}
	for _, template := range c.Templates {
		if err := s.addTemplate(template, firstNamed[template.SR], lan); err != nil {
			return fmt.Errorf("template %s: %w", template.Name, err)
		}
	}
	return nil
}

func (s *Server) addLastingNetwork(label string) *network {
	return s.addNetwork(s.lasting("network", label, s.bridges))
}

func (s *Server) addNetwork(name named) *network {
	n := &network{named: name, bridge: "xapi" + strconv.Itoa(s.bridges), mtu: 1500}
	s.bridges++
	s.networks[n.id] = n
	return n
}

func (s *Server) addPhysicalNetwork(label, device string) *network {
	n := s.addLastingNetwork(label)
	n.bridge = "xenbr" + device[len("eth"):]
	for _, h := range s.hosts {
		s.addPIF(h, n, device, -1)
	}
	return n
}

func (s *Server) addPIF(h *host, n *network, device string, vlan int64) *pif {
	p := &pif{id: newID(), host: h, network: n, device: device, vlan: vlan}
	s.pifs[p.id] = p
	return p
}

func (s *Server) addTemplate(t Template, storage *sr, lan *network) error {
	m := &vm{named: s.lasting("template", t.Name, len(s.vms)), template: true, power: halted, settings: settings{
		cpus: 2, maxCPUs: 2, coresPerSocket: 2, firmware: "bios", bootOrder: "cdn",
		memory:   memory{staticMin: 512 * mib, dynamicMin: 2 * gib, dynamicMax: 2 * gib, staticMax: 2 * gib},
		platform: platform{vga: "std", videoRAM: 8, viridian: t.Viridian, secureBootAuto: t.SecureBootAuto},
	}, blocked: map[string]string{}, xenstore: map[string]string{"vm-data": ""}}
	m.uuid = m.id
	if t.UEFI {
		m.firmware = "uefi"
	}
	if len(t.DisksGiB) == 0 {
		m.id = s.self.id + "-" + m.uuid
		s.vms[m.id] = m
		return nil
	}
	s.vms[m.id] = m
	s.addVBD(&vbd{vm: m, position: cdPosition, cd: true, readOnly: true})
	s.addVIF(m, lan, 0, "")
	for i, size := range t.DisksGiB {
		volume, err := s.templateVolume(i, t.Traits)
		if err != nil {
			return err
		}
		disk, err := s.addVDI(fmt.Sprintf("%s %d", t.Name, i), storage, volume, size*gib)
		if err != nil {
			return err
		}
		s.addVBD(&vbd{vm: m, vdi: disk, position: m.freePosition(), bootable: i == 0})
	}
	return nil
}

func (s *Server) templateVolume(index int, traits guest.Traits) (guest.Volume, error) {
	if index == 0 {
		return s.runtime.System(traits)
	}
	return s.runtime.Blank(mib)
}
