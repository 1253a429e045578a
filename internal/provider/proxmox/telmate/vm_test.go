package telmate

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"
)

type object = tfresource.Object

var unknown = tfresource.Unknown

func blocks(all ...any) tfresource.List { return all }

func disk(size string) object { return object{"slot": "scsi0", "storage": "rbd", "size": size} }

// web is an ordinary clone, with edits. A nil removes an argument.
func web(edits object) object {
	config := object{
		"name": "web", "target_node": "n1", "clone": "tpl", "agent": "1", "memory": "2048", "tags": "b, a",
		"ciuser": "ops", "ipconfig0": "ip=192.0.2.10/24,gw=192.0.2.1", "skip_ipv6": "true",
		"disk": blocks(disk("10G")), "network": blocks(object{"model": "virtio", "bridge": "vmbr0"}),
	}
	maps.Copy(config, edits)
	return config.Clone()
}

// site calls the resource as Terraform does, on a lab in this process.
type site struct {
	*harness.Proxmox
	t       *testing.T
	cluster *connection.Cluster
	state   tfresource.State
}

func startWithWeb(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	lab := harness.StartProxmox(t)
	token := lab.Token()
	api, err := pveapi.New(pveapi.Config{URL: lab.URL(), TokenID: token.TokenID, TokenSecret: token.Secret, CAFile: lab.CAFile()})
	if err != nil {
		t.Fatal(err)
	}
	s := &site{Proxmox: lab, t: t, cluster: &connection.Cluster{Engine: vm.New(storage.New(cluster.New(api, cluster.Options{})))}}
	change, _, planned := s.plan(web(nil))
	state, applied := VM(s.cluster).Resource.Apply(t.Context(), change)
	if planned.HasError() || applied.HasError() {
		t.Fatal(planned, applied)
	}
	s.state = state
	return s
}

func (s *site) plan(config object) (*tfresource.Change, []tfresource.Path, tfresource.Diagnostics) {
	change := &tfresource.Change{Prior: s.state.Values.Clone(), Planned: config.Clone(), Config: config, Private: s.state.Private}
	replacing, diags := VM(s.cluster).Resource.Plan(s.t.Context(), change)
	return change, replacing, diags
}

func (s *site) refresh() tfresource.Diagnostics {
	state, diags := VM(s.cluster).Resource.Read(s.t.Context(), s.state)
	s.state = state
	return diags
}

func mentions(diags tfresource.Diagnostics, text string) bool {
	return slices.ContainsFunc(diags, func(d tfresource.Diagnostic) bool { return strings.Contains(d.Summary+"\n"+d.Detail, text) })
}

func TestPlanOfAnEdit(t *testing.T) {
	s := startWithWeb(t)
	outputs := []string{"id", "uuid", "default_ipv4_address", "first_boot_status", "volumes", "unused_disk", lifecycle.PrivateCopy}
	for name, c := range map[string]struct {
		edits object
		// open are the outputs that the plan leaves unknown.
		open           []string
		replaces, says string
	}{
		"none":             {},
		"another spelling": {edits: object{"cores": "1", "onboot": "false"}},
		"an idle argument": {edits: object{"ci_wait": "30"}, says: "do nothing"},
		"tags":             {edits: object{"tags": "c"}, open: []string{lifecycle.PrivateCopy}},
		"a larger disk":    {edits: object{"disk": blocks(disk("12G"))}, open: []string{"volumes", lifecycle.PrivateCopy}},
		"a smaller disk":   {edits: object{"disk": blocks(disk("5G"))}, open: []string{"volumes", lifecycle.PrivateCopy}, says: "shrink"},
		"another node":     {edits: object{"target_node": "n2"}, open: []string{"id", "volumes", "unused_disk", lifecycle.PrivateCopy}},
		"another address": {
			edits: object{"ipconfig0": "ip=192.0.2.11/24"}, says: "restart",
			open: []string{"default_ipv4_address", "first_boot_status", lifecycle.PrivateCopy},
		},
		"another id":       {edits: object{"vmid": "777"}, replaces: "vmid"},
		"a linked clone":   {edits: object{"full_clone": "false"}, replaces: "full_clone"},
		"an unknown cause": {edits: object{"force_recreate_on_change_of": unknown}, replaces: "force_recreate_on_change_of"},
	} {
		change, replacing, diags := s.plan(web(c.edits))
		if c.replaces != "" || len(replacing) > 0 {
			if !reflect.DeepEqual(replacing, []tfresource.Path{{c.replaces}}) {
				t.Errorf("%s: replaced for %v, want %q", name, replacing, c.replaces)
			}
			continue
		}
		open := slices.DeleteFunc(slices.Clone(outputs), func(name string) bool { return !change.Planned.IsUnknown(name) })
		if !slices.Equal(open, c.open) {
			t.Errorf("%s: leaves %v unknown, want %v", name, open, c.open)
		}
		if c.says == "" && diags.HasError() || c.says != "" && !mentions(diags, c.says) {
			t.Errorf("%s: got %v, want %q", name, diags, c.says)
		}
	}
}

func TestRefreshOfAChangeByHand(t *testing.T) {
	for name, c := range map[string]struct {
		params []string
		path   tfresource.Path
		want   any
	}{
		"the same tags":       {[]string{"tags", "a;b"}, tfresource.Path{"tags"}, "b, a"},
		"other tags":          {[]string{"tags", "a"}, tfresource.Path{"tags"}, "a"},
		"no memory":           {[]string{"delete", "memory"}, tfresource.Path{"memory"}, "512"},
		"no tablet":           {[]string{"tablet", "0"}, tfresource.Path{"tablet"}, "false"},
		"a default by name":   {[]string{"tablet", "1"}, tfresource.Path{"tablet"}, "true"},
		"an older spelling":   {[]string{"onboot", "1"}, tfresource.Path{"onboot"}, "true"},
		"a kept setting":      {[]string{"protection", "1"}, tfresource.Path{"protection"}, "true"},
		"an undeclared key":   {[]string{"nameserver", "192.0.2.53"}, tfresource.Path{"nameserver"}, nil},
		"a field of a device": {[]string{"net0", "virtio,bridge=vmbr0,firewall=1"}, tfresource.Path{"network", 0, "firewall"}, "true"},
		"a device removed":    {[]string{"delete", "net0"}, tfresource.Path{"network", 0}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := startWithWeb(t)
			s.ByHand("web", "PUT", "/config", c.params...)
			diags := s.refresh()
			if got := s.state.Values.At(c.path); got != c.want || diags.HasError() {
				t.Errorf("got %v and %v, want %v", got, diags, c.want)
			}
		})
	}
}

func TestValidation(t *testing.T) {
	vm := VM(&connection.Cluster{}).Resource
	for want, edits := range map[string]object{
		"No node is named":               {"target_node": nil},
		"Set clone or clone_id":          {"clone_id": "9000"},
		"two names for one setting":      {"cores": "2", "cpu": blocks(object{"cores": "4"})},
		"scsi0 is declared twice":        {"disk": blocks(disk("1G"), disk("2G"))},
		"scsi0 to scsi30 or virtio0 to":  {"disk": blocks(object{"slot": "scsi31"})},
		"write a number of GiB":          {"disk": blocks(disk("large"))},
		"from 0 to 31":                   {"network": blocks(object{"id": "32"})},
		"needs a vmid":                   {"network": blocks(object{"macaddr": repeatableMAC})},
		"cipassword_wo_version together": {"cipassword_wo": "hunter2"},
	} {
		if diags := vm.Validate(web(edits)); len(diags) != 1 || !mentions(diags, want) {
			t.Errorf("got %v, want %q", diags, want)
		}
	}
	if diags := vm.Validate(web(nil)); len(diags) > 0 {
		t.Error(diags)
	}
}

func TestOlderSpellingsReachTheirKeys(t *testing.T) {
	r := VM(&connection.Cluster{}).Resource.(*vmResource)
	for _, c := range []struct {
		edits     object
		key, want string
	}{
		{object{"desc": " notes "}, "description", "notes"},
		{object{"vcpus": "0"}, "vcpus", ""},
		{object{"cpu_type": "x86-64-v3,flags=+aes"}, "cpu", "cputype=x86-64-v3,flags=+aes"},
		{object{"startup": "order=1"}, "startup", "down=,order=1,up="},
		{object{"hostpci": blocks(object{"host": "01:00", "rombar": "0"})}, "hostpci0", "host=01:00,mapping=,pcie=,rombar=0"},
		{object{"network": nil, "nic": "e1000", "bridge": "vmbr1", "vlan": "7"}, "net0", "bridge=vmbr1,model=e1000,tag=7"},
	} {
		req := lifecycle.Request{Layout: r.Table.LayOut(web(c.edits)), Prior: r.Table.LayOut(nil)}
		req.Private.Left = req.Complete(req.Prior, binding.History{})
		got, isClaimed := r.VMSpec(req).Options[c.key]
		if !isClaimed || got != c.want {
			t.Errorf("%v: %s is %q, want %q", c.edits, c.key, got, c.want)
		}
	}
}
