package xolab

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
)

const mostVIFs = 7

func (s *Server) networkMethods() map[string]method {
	ownPool := lookup{"pool", "pool", administrate}
	ownNetwork := []lookup{{"id", "network", administrate}}
	onVIF := func(needs permission, act func(*vif) error) method {
		return method{params: "id:string", objects: []lookup{{"id", "VIF", needs}},
			run: func(c *call) (any, error) { return true, act(s.vifs[c.text("id")]) }}
	}
	return map[string]method{
		"vm.createInterface": {
			params:  "vm:string network:string position?:integer|string mac?:string",
			objects: []lookup{{"vm", "VM", administrate}, {"network", "network", unchecked}}, run: s.createInterface,
		},
		"vif.set": {
			params:  "id:string network?:string resourceSet?:string",
			objects: []lookup{{"id", "VIF", operate}, {"network", "network", unchecked}}, run: s.moveVIF,
		},
		"vif.connect":    onVIF(operate, func(nic *vif) error { return nic.plug(true) }),
		"vif.disconnect": onVIF(operate, func(nic *vif) error { return nic.plug(false) }),
		"vif.delete":     onVIF(administrate, s.deleteVIF),
		"network.create": {
			params:  "pool:string name:string description?:text nbd?:boolean pif?:string mtu?:integer|>=68 vlan?:integer",
			objects: []lookup{ownPool, {"pif", "PIF", unchecked}}, run: s.createNetwork,
		},
		"network.createBonded": {
			params: "pool:string name:string description?:text pifs:array pifs.*:string " +
				"mtu?:integer|>=68 bondMode:=balance-slb|=active-backup|=lacp",
			objects: []lookup{ownPool}, run: s.createBond,
		},
		"network.set": {
			params:  "id:string automatic?:boolean defaultIsLocked?:boolean name_label?:string name_description?:text nbd?:boolean",
			objects: ownNetwork, run: s.setNetwork,
		},
		"network.delete": {params: "id:string", objects: ownNetwork, run: s.deleteNetwork},
	}
}

func (s *Server) addVIF(m *vm, n *network, device int, mac string) *vif {
	if mac == "" {
		random := make(net.HardwareAddr, 6)
		rand.Read(random)
		random[0] = random[0]&^1 | 2
		mac = random.String()
	}
	nic := &vif{id: newID(), vm: m, network: n, device: device, mac: mac}
	s.vifs[nic.id], m.vifs = nic, append(m.vifs, nic)
	return nic
}

func (s *Server) createInterface(c *call) (any, error) {
	m, n := s.vms[c.text("vm")], s.networks[c.text("network")]
	err := s.permit(c.user, n.id, view)
	if m.resourceSet != "" {
		err = s.permitInSet(c.user, m.resourceSet, n.id)
	}
	if err != nil {
		return nil, err
	}
	taken := func(device int) bool {
		return slices.ContainsFunc(m.vifs, func(v *vif) bool { return v.device == device })
	}
	device := 0
	for taken(device) {
		device++
	}
	if c.has("position") {
		device, err = strconv.Atoi(fmt.Sprint(c.fields["position"]))
	}
	mac := c.text("mac")
	switch _, badMAC := net.ParseMAC(mac); {
	case err != nil || device >= mostVIFs:
		return nil, xapiError("INVALID_DEVICE", strconv.Itoa(device))
	case taken(device):
		return nil, xapiError("DEVICE_ALREADY_EXISTS", strconv.Itoa(device))
	case mac != "" && (badMAC != nil || strings.Count(mac, ":") != 5):
		return nil, xapiError("MAC_INVALID", mac)
	}
	nic := s.addVIF(m, n, device, mac)
	if m.power == running {
		if err := nic.plug(true); err != nil {
			return nil, err
		}
	}
	s.flush()
	return nic.id, nil
}

// plug changes the record only: a guest of the lab sees its NICs at its next start.
func (v *vif) plug(attached bool) error {
	if err := v.vm.canHotPlug(); err != nil {
		return err
	}
	if v.attached == attached {
		return xapiError(map[bool]string{true: "DEVICE_ALREADY_ATTACHED", false: "DEVICE_ALREADY_DETACHED"}[attached], v.id)
	}
	v.attached = attached
	return nil
}

func (s *Server) deleteVIF(nic *vif) error {
	if nic.attached {
		if err := nic.plug(false); err != nil {
			return err
		}
	}
	delete(s.vifs, nic.id)
	nic.vm.vifs = slices.DeleteFunc(nic.vm.vifs, func(v *vif) bool { return v == nic })
	return nil
}

func (s *Server) moveVIF(c *call) (any, error) {
	nic, n := s.vifs[c.text("id")], s.networks[c.text("network")]
	if n == nil {
		return nic.id, nil
	}
	err := s.permit(c.user, n.id, operate)
	if c.has("resourceSet") && !c.user.admin {
		err = s.permitInSet(c.user, c.text("resourceSet"), n.id)
	}
	if err != nil {
		return nil, err
	}
	if !s.legacy {
		nic.network = n
		return nic.id, nil
	}
	attached := nic.attached
	if err := s.deleteVIF(nic); err != nil {
		return nil, err
	}
	s.flush()
	s.addVIF(nic.vm, n, nic.device, nic.mac).attached = attached
	return true, nil
}

func (s *Server) newNetwork(c *call) *network {
	n := s.addNetwork(newNamed(c.text("name")))
	n.description, n.nbd = "Created with Xen Orchestra", c.flag("nbd")
	assign(c.fields, "description", &n.description)
	assign(c.fields, "mtu", &n.mtu)
	return n
}

func (s *Server) createNetwork(c *call) (any, error) {
	source, vlan := s.pifs[c.text("pif")], c.number("vlan")
	if source != nil {
		if vlan < 0 || vlan > 4094 {
			return nil, xapiError("VLAN_TAG_INVALID", strconv.FormatInt(vlan, 10))
		}
		if same := where(s.pifs, func(p *pif) bool { return p.device == source.device && p.vlan == vlan }); len(same) > 0 {
			return nil, &rpcError{16, "PIF already exists", fields{"objectId": same[0].id, "objectType": "PIF"}}
		}
	}
	n := s.newNetwork(c)
	s.flush()
	if source != nil {
		for _, h := range s.hosts {
			s.addPIF(h, n, source.device, vlan)
		}
	}
	return n.id, nil
}

// createBond bonds the given interfaces on every host. It answers with XAPI's
// record of the network, not with an id.
func (s *Server) createBond(c *call) (any, error) {
	var members []*network
	for _, id := range c.strings("pifs") {
		if err := s.lookUp(id, "PIF"); err != nil {
			return nil, err
		}
		if s.pifs[id].bond != nil {
			return nil, xapiError("PIF_ALREADY_BONDED", id)
		}
		members = append(members, s.pifs[id].network)
	}
	if len(members) < 2 {
		return nil, xapiError("PIF_BOND_NEEDS_MORE_MEMBERS")
	}
	n, device := s.newNetwork(c), "bond"+strconv.Itoa(len(s.bonds)/len(s.hosts))
	s.flush()
	for _, h := range s.hosts {
		b := &bond{id: newID(), mode: c.text("bondMode"), master: s.addPIF(h, n, device, -1)}
		b.slaves = where(s.pifs, func(p *pif) bool { return p.host == h && slices.Contains(members, p.network) })
		for _, p := range append(b.slaves, b.master) {
			p.bond = b
		}
		s.bonds[b.id] = b
	}
	return fields{"uuid": n.id, "name_label": n.label, "MTU": n.mtu, "PIFs": []string{}}, nil
}

func (s *Server) setNetwork(c *call) (any, error) {
	n := s.networks[c.text("id")]
	n.rename(c.fields)
	assign(c.fields, "automatic", &n.automatic)
	assign(c.fields, "defaultIsLocked", &n.locked)
	assign(c.fields, "nbd", &n.nbd)
	return true, nil
}

func (s *Server) deleteNetwork(c *call) (any, error) {
	n := s.networks[c.text("id")]
	if used := where(s.vifs, func(v *vif) bool { return v.network == n && v.attached }); len(used) > 0 {
		return nil, xapiError("NETWORK_CONTAINS_VIF", used[0].id)
	}
	own := where(s.pifs, func(p *pif) bool { return p.network == n })
	for _, p := range own {
		if p.vlan < 0 && (p.bond == nil || p.bond.master != p) {
			return nil, xapiError("NETWORK_CONTAINS_PIF", p.id)
		}
		if p.bond != nil {
			for _, slave := range p.bond.slaves {
				slave.bond = nil
			}
			delete(s.bonds, p.bond.id)
		}
	}
	for _, nic := range where(s.vifs, func(v *vif) bool { return v.network == n }) {
		_ = s.deleteVIF(nic) // unplugged, so it cannot fail
	}
	maps.DeleteFunc(s.pifs, func(_ string, p *pif) bool { return p.network == n })
	delete(s.networks, n.id)
	return true, nil
}
