package bpg

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"firstboot/e2e/harness"
	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"
)

type object = tfresource.Object

func listOf(all ...any) tfresource.List { return all }

func document(text string) string {
	return Document{ID: "local:snippets/web.yaml", Text: text}.Encode()
}

const firstText = "#cloud-config\nhostname: web\n"

// initialized is an initialization block with an address, and edits.
func initialized(edits object) tfresource.List {
	block := object{"datastore_id": "rbd",
		"ip_config": listOf(object{"ipv4": listOf(object{"address": "192.0.2.10/24", "gateway": "192.0.2.1"})})}
	maps.Copy(block, edits)
	return listOf(block)
}

func withUserData(value any) object {
	return object{initialization: initialized(object{"user_data_file_id": value})}
}

func systemDisk(edits object) tfresource.List {
	block := object{"interface": "scsi0", "datastore_id": "rbd", "size": "10"}
	maps.Copy(block, edits)
	return listOf(block)
}

// webVM is an ordinary clone with a snippet, after edits. A nil removes an argument.
func webVM(edits ...object) object {
	config := object{
		"name": "web", "node_name": "n1", "clone": listOf(object{"vm_id": "9000"}), "tags": listOf("b", "a"),
		"disk": systemDisk(nil), nics: listOf(object{}, object{"vlan_id": "7"}),
	}
	for _, edit := range append([]object{withUserData(document(firstText))}, edits...) {
		maps.Copy(config, edit)
	}
	return config.Clone()
}

// vmSite calls the resource as Terraform does, on a lab in this process.
type vmSite struct {
	*harness.Proxmox
	t       *testing.T
	cluster *connection.Cluster
	state   tfresource.State
}

func startVMSite(t *testing.T, edits ...func(*pvelab.Cluster)) *vmSite {
	t.Helper()
	t.Parallel()
	lab := harness.StartProxmox(t, edits...)
	token := lab.Token()
	api, err := pveapi.New(pveapi.Config{URL: lab.URL(), TokenID: token.TokenID, TokenSecret: token.Secret, CAFile: lab.CAFile()})
	if err != nil {
		t.Fatal(err)
	}
	return &vmSite{Proxmox: lab, t: t, cluster: &connection.Cluster{Engine: vm.New(storage.New(cluster.New(api, cluster.Options{})))}}
}

func (s *vmSite) plan(config object) (*tfresource.Change, []tfresource.Path, tfresource.Diagnostics) {
	change := &tfresource.Change{Prior: s.state.Values.Clone(), Planned: config.Clone(), Config: config, Private: s.state.Private}
	replacing, diags := VM(s.cluster).Resource.Plan(s.t.Context(), change)
	return change, replacing, diags
}

func (s *vmSite) apply(config object) {
	s.t.Helper()
	change, replacing, planned := s.plan(config)
	if len(replacing) > 0 || planned.HasError() {
		s.t.Fatal(replacing, planned)
	}
	state, applied := VM(s.cluster).Resource.Apply(s.t.Context(), change)
	if applied.HasError() {
		s.t.Fatal(applied)
	}
	s.state = state
}

func (s *vmSite) byHand(method, path string, params ...string) {
	s.t.Helper()
	s.ByHand("web", method, path, params...)
	s.cluster.Engine.Lists.NoteChange()
	state, diags := VM(s.cluster).Resource.Read(s.t.Context(), s.state)
	if diags.HasError() {
		s.t.Fatal(diags)
	}
	s.state = state
}

func says(diags tfresource.Diagnostics, text string) bool {
	return slices.ContainsFunc(diags, func(d tfresource.Diagnostic) bool { return strings.Contains(d.Summary+"\n"+d.Detail, text) })
}

func TestPlanOfAnEditOfAVM(t *testing.T) {
	s := startVMSite(t)
	s.apply(webVM())
	rerun, edited := object{"cloud_init": listOf(object{"on_change": "rerun"})}, withUserData(document(firstText+"timezone: UTC\n"))
	account := object{"user_data_file_id": document(firstText), "user_account": listOf(object{"username": "ops"})}
	const userData = "[initialization 0 user_data_file_id]"
	image := object{"disk": systemDisk(object{"import_from": "local:import/x.raw"})}
	queues := object{"disk": append(systemDisk(nil), systemDisk(object{"interface": "sata1", "queues": "2"})...)}
	for name, c := range map[string]struct {
		edits                   []object
		replaces, says, omitted string
	}{
		"an agent's timeout":   {edits: []object{{"agent": listOf(object{"enabled": "true", "timeout": "1m"})}}, omitted: "restart"},
		"a description":        {edits: []object{{"description": "notes"}}, omitted: "restart"},
		"an account beside it": {edits: []object{{initialization: initialized(account)}}, omitted: "restart"},
		"a firmware":           {edits: []object{{"bios": "ovmf"}}, says: "will restart"},
		"that, with no leave":  {edits: []object{{"bios": "ovmf", "reboot_after_update": "false"}}, says: "waits for a restart"},
		"a smaller disk":       {edits: []object{{"disk": systemDisk(object{"size": "5"})}}, says: "cannot shrink"},
		"no size":              {edits: []object{{"disk": systemDisk(object{"size": nil})}}, omitted: "shrink"},
		"a full disk's image":  {edits: []object{image}, says: "keeps its data"},
		"queues on SATA":       {edits: []object{queues}, says: "lacks it"},
		"a dropped argument":   {edits: []object{{"vga": listOf(object{"enabled": "true"})}}, says: "do nothing"},
		"another node":         {edits: []object{{"node_name": "n2"}}, replaces: "[node_name]"},
		"a migration":          {edits: []object{{"node_name": "n2", "migrate": "true"}}},
		"another id":           {edits: []object{{"vm_id": "777"}}, replaces: "[vm_id]"},
		"a linked clone":       {edits: []object{{"clone": listOf(object{"vm_id": "9000", "full": "false"})}}, replaces: "[clone]"},
		"the template's node":  {edits: []object{{"clone": listOf(object{"vm_id": "9000", "node_name": "n1"})}}},
		"an edited snippet":    {edits: []object{edited}, replaces: userData},
		"an unknown snippet":   {edits: []object{withUserData(tfresource.Unknown)}, replaces: userData},
		"an edit that reruns":  {edits: []object{edited, rerun}, says: "will run again"},
		"an ignored edit":      {edits: []object{edited, {"cloud_init": listOf(object{"on_change": "ignore"})}}, says: "does not reach"},
		"a snippet taken away": {edits: []object{withUserData(nil)}, says: "will run again"},
		"a broken snippet":     {edits: []object{withUserData(document("#cloud-config\na: [")), rerun}, says: "would not apply"},
		"an id for a document": {edits: []object{withUserData("local:snippets/web.yaml")}, replaces: userData, says: ".document"},
	} {
		_, replacing, diags := s.plan(webVM(c.edits...))
		if got := fmt.Sprint(replacing); got != "["+c.replaces+"]" {
			t.Errorf("%s: replaced for %s, want %q", name, got, c.replaces)
		}
		if c.says == "" && diags.HasError() || c.says != "" && !says(diags, c.says) || c.omitted != "" && says(diags, c.omitted) {
			t.Errorf("%s: got %v", name, diags)
		}
	}
}

func TestAChangeByHandIsPutRightWithoutAReplacement(t *testing.T) {
	s := startVMSite(t, func(c *pvelab.Cluster) {
		c.Files = append(c.Files, pvelab.File{Volume: "nfs:snippets/web.yaml", Content: firstText})
		c.Storages = append(c.Storages, pvelab.Storage{Name: "nfs", Type: "nfs", Content: []string{"snippets"}})
	})
	config := webVM(withUserData("nfs:snippets/web.yaml"))
	s.apply(config)
	before := s.Only("web").Config
	s.byHand("PUT", "/config", "delete", "net0,cicustom", "tags", "c")
	s.byHand("POST", "/migrate", "target", "n2", "online", "1")
	s.apply(config)
	after := s.Only("web")
	if after.Node != "n1" || after.Config["net0"] == "" {
		t.Errorf("the VM is on %s, with %v", after.Node, after.Config)
	}
	for _, key := range []string{"net1", "cicustom", "tags"} {
		if after.Config[key] != before[key] {
			t.Errorf("%s is %q, want %q", key, after.Config[key], before[key])
		}
	}
}

func TestADiskOfAnotherVMIsAttachedAndOutlivesThisOne(t *testing.T) {
	s := startVMSite(t, func(c *pvelab.Cluster) {
		c.VMs = append(c.VMs, pvelab.VM{ID: 150, Name: "data", Config: map[string]string{"scsi0": "rbd:20"}})
	})
	borrowed := systemDisk(object{"interface": "scsi1", "path_in_datastore": "vm-150-disk-0", "size": "30", "file_format": "raw"})
	config := webVM(object{"disk": append(systemDisk(nil), borrowed...)})
	s.apply(config)
	s.byHand("PUT", "/config", "scsi2", "rbd:5")
	if change, _, _ := s.plan(config); !reflect.DeepEqual(change.Planned["disk"], s.state.Values["disk"]) {
		t.Errorf("planned %v for %v", change.Planned["disk"], s.state.Values["disk"])
	}
	deletion := &tfresource.Change{Prior: s.state.Values, Private: s.state.Private}
	if _, diags := VM(s.cluster).Resource.Apply(t.Context(), deletion); diags.HasError() {
		t.Fatal(diags)
	}
	sizes := map[int][]int64{}
	for _, volume := range s.Volumes() {
		sizes[volume.Owner] = append(sizes[volume.Owner], volume.Size>>30)
	}
	if got := fmt.Sprint(sizes[150], sizes[100]); got != "[20] [5]" {
		t.Errorf("the borrowed disk and the one added by hand have the sizes %s", got)
	}
}

func (s *vmSite) seed() seed.Documents {
	s.t.Helper()
	image, err := s.ReadVolume("n1", storage.VolumeIn(s.Only("web").Config["virtio15"]))
	if err != nil {
		s.t.Fatal(err)
	}
	documents, err := seed.Read(image)
	if err != nil {
		s.t.Fatal(err)
	}
	return documents
}

func TestAbsentSnippetsAreMadeAsProxmoxMakesThem(t *testing.T) {
	s := startVMSite(t)
	s.ByHand(s.Template, "PUT", "/config", "cipassword", "inherited", "ciuser", "ops", "sshkeys", config.Encode("sshkeys", s.Key))
	s.apply(webVM(object{initialization: initialized(object{
		"vendor_data_file_id": document("#cloud-config\ntimezone: UTC\n"), "dns": listOf(object{"domain": "example.org"}),
		"ip_config": listOf(
			object{"ipv4": listOf(object{"address": "192.0.2.10/26", "gateway": "192.0.2.1"}), "ipv6": listOf(object{"address": "auto"})},
			object{"ipv4": listOf(object{"address": "dhcp"}),
				"ipv6": listOf(object{"address": "2001:db8::1/64", "gateway": "2001:db8::2"})}),
	})}))
	documents := s.seed()
	for kind, ours := range map[string][]byte{"user": documents.UserData, "network": documents.NetworkConfig} {
		var theirs string
		var got, want any
		err := errors.Join(json.Unmarshal(s.ByHand("web", "GET", "/cloudinit/dump", "type", kind), &theirs), yaml.Unmarshal(ours, &got))
		if err := errors.Join(err, yaml.Unmarshal([]byte(theirs), &want)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%v: the seed has\n%s\nand Proxmox's drive\n%s", err, ours, theirs)
		}
	}
	if meta := string(documents.MetaData); !strings.HasPrefix(meta, "instance-id: ") || strings.Count(meta, "\n") != 1 {
		t.Errorf("meta-data is %q", meta)
	}
}

func TestSnippetsForOtherAgentsPassUntouched(t *testing.T) {
	for name, text := range map[string]string{
		"Talos": "version: v1alpha1\nmachine:\n  type: worker\n", "Ignition": `{"ignition": {"version": "3.4.0"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := startVMSite(t)
			s.apply(webVM(withUserData(document(text)), object{"started": "false"}))
			if documents := s.seed(); string(documents.UserData) != text || len(documents.VendorData) > 0 {
				t.Errorf("the seed has %q", documents)
			}
		})
	}
}

func TestACloneNeedsTheDocumentsOfItsTemplate(t *testing.T) {
	s := startVMSite(t)
	s.apply(webVM(object{"name": "base", "vm_id": "8000", "template": "true"}))
	s.state = tfresource.State{}
	clone := object{"clone": listOf(object{"vm_id": "8000"})}
	if _, _, diags := s.plan(webVM(clone, withUserData(nil))); !diags.HasError() || !says(diags, "Give the clone the same documents") {
		t.Errorf("got %v", diags)
	}
	s.apply(webVM(clone))
	if status := s.state.Values.Text("first_boot_status"); status != "done" {
		t.Errorf("with them, the clone is %s", status)
	}
}

func TestAnUnsetSizeIsTheLeastForANewDisk(t *testing.T) {
	s := startVMSite(t)
	s.apply(webVM(object{"disk": append(systemDisk(object{"size": nil}), systemDisk(object{"size": nil, "interface": "scsi1"})...)}))
	disks := s.state.Values.Blocks("disk")
	if got := disks[0].Text("size") + " " + disks[1].Text("size"); got != "10 8" {
		t.Errorf("the template's disk and a blank one have the sizes %s", got)
	}
}

func TestAGuestThatIsAliveHasHalfAnHourToShutDown(t *testing.T) {
	const halfAnHour = 30 * time.Minute
	unasked := object{"enabled": "true", "wait_for_ip": listOf(object{"disabled": "true"})}
	for name, c := range map[string]struct {
		edits object
		want  time.Duration
	}{
		"its agent has answered":   {object{"network_interface_names": listOf("lo")}, halfAnHour},
		"its agent is never asked": {object{"agent": listOf(unasked)}, halfAnHour},
		"its agent is silent":      {object{"agent": listOf(object{"enabled": "true"})}, 0},
		"it has its own limit":     {object{"timeout_shutdown_vm": "600"}, 10 * time.Minute},
	} {
		state := webVM(object{"timeout_shutdown_vm": defaultSeconds}, c.edits)
		if got := shutdownTimeout(state, agentHasAnswered(state)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestValidationOfAVM(t *testing.T) {
	const secret = "canary"
	resource, private := VM(&connection.Cluster{}).Resource, document("#cloud-config\npassword: "+secret)
	for want, edits := range map[string]object{
		"No node is named":        {"node_name": nil},
		"scsi0 is declared twice": {"disk": append(systemDisk(nil), systemDisk(nil)...)},
		"ide3 is declared twice":  {"cdrom": listOf(object{}), initialization: initialized(object{"interface": "ide3"})},
		"scsi0 to scsi30":         {"disk": systemDisk(object{"interface": "scsi31"})},
		"two images":              {"disk": systemDisk(object{"file_id": "local:iso/a.img", "import_from": "local:import/b.raw"})},
		"No PCI device":           {"hostpci": listOf(object{"device": "hostpci0"})},
		"named twice":             {"usb": listOf(object{"host": "1-2", "mapping": "key"})},
		"must be on the node":     {"hook_script_file_id": private},
		"cannot be joined": {initialization: initialized(object{"user_data_file_id": private,
			"meta_data_file_id": "local:snippets/m"})},
		"Keep one of the two":    {"cloud_init": listOf(object{"vendor_data": secret})},
		"not a whole document":   withUserData(private + "!"),
		"use a cloud_init block": withUserData("#cloud-config\npassword: " + secret),
	} {
		diags := resource.Validate(webVM(edits))
		if len(diags) != 1 || !says(diags, want) {
			t.Errorf("got %v, want %q", diags, want)
		}
		harness.HoldsNoSecret(t, fmt.Sprint(diags), secret)
	}
}

func TestWhatAVMClaims(t *testing.T) {
	r := VM(&connection.Cluster{}).Resource.(*vmResource)
	const unclaimed = "no claim"
	blank := object{"clone": nil}
	for _, c := range []struct {
		edits     object
		key, want string
	}{
		{object{"bios": "seabios"}, "bios", unclaimed},
		{object{"scsi_hardware": defaultController}, "scsihw", unclaimed},
		{nil, "balloon", unclaimed},
		{nil, "hookscript", ""},
		{nil, "onboot", "1"},
		{object{"cpu": listOf(object{"cores": "2"})}, "cpu", "cputype=qemu64,flags="},
		{object{"serial_device": listOf(object{})}, "serial1", ""},
		{object{nics: listOf()}, "net0", ""},
		{object{nics: listOf(object{"enabled": "false"}, object{})}, "net0", unclaimed},
		{object{"watchdog": listOf(object{})}, "watchdog", unclaimed},
		{object{"amd_sev": listOf(object{"allow_smt": "false"})}, "amd-sev",
			"allow-smt=0,kernel-hashes=,no-debug=,no-key-sharing=,type=std"},
		{object{"hostpci": listOf(object{"device": "hostpci2", "mapping": "gpu"})}, "hostpci2",
			"host=,mapping=gpu,mdev=,pcie=,rombar=0,romfile=,x-vga="},
		{object{"virtiofs": listOf(object{"mapping": "share"})}, "virtiofs0", "cache=,direct-io=,dirid=share,expose-acl=,expose-xattr="},
		{object{"memory": listOf(object{"shared": "64"})}, "ivshmem", "size=64"},
		{object{initialization: initialized(object{"dns": listOf(object{"server": "192.0.2.53"})})}, "nameserver", "192.0.2.53"},
		{blank, "scsihw", defaultController},
		{blank, "cpu", "cputype=qemu64"},
		{blank, "balloon", "0"},
		{blank, "keyboard", "en-us"},
		{object{"clone": nil, "cdrom": listOf(object{})}, "boot", "order=ide3;scsi0;net0"},
	} {
		req := lifecycle.Request{Layout: r.Table.LayOut(webVM(c.edits)), Prior: r.Table.LayOut(nil)}
		req.Private.Left = req.Complete(req.Prior, binding.History{})
		got, isClaimed := r.VMSpec(req).Options[c.key]
		if !isClaimed {
			got = unclaimed
		}
		if got != c.want {
			t.Errorf("%v: %s is %q, want %q", c.edits, c.key, got, c.want)
		}
	}
}

func TestStateOfAnOldReleaseOfBpg(t *testing.T) {
	s := startVMSite(t, func(c *pvelab.Cluster) {
		config := map[string]string{"scsi0": "rbd:10", "net1": "virtio,bridge=vmbr0", "memory": "1024", "onboot": "1"}
		config["ide2"], config["cipassword"] = "rbd:cloudinit", "hunter2"
		c.VMs = append(c.VMs, pvelab.VM{ID: 150, Name: "web", Running: true, Config: config})
	})
	withPassword := func(password string) tfresource.List {
		return listOf(object{"datastore_id": "rbd", "user_account": listOf(object{"password": password})})
	}
	// It lacks most attributes, and has defaults of its own for what the VM lacks.
	stored := object{
		"id": "150", "vm_id": "-1", "name": "web", "node_name": "n1", "keyboard_layout": "en-us", "scsi_hardware": defaultController,
		"memory": listOf(object{"dedicated": "1024", "floating": "0"}), "disk": systemDisk(object{"aio": "io_uring"}),
		nics: listOf(nil, object{}), initialization: withPassword("**********"),
	}
	resource := VM(s.cluster).Resource
	resource.Upgrade(0, stored)
	s.state, _ = resource.Read(t.Context(), tfresource.State{Values: stored, Private: []byte("null")})
	config := object{"name": "web", "node_name": "n1", "memory": listOf(object{"dedicated": "1024"}), "disk": systemDisk(nil)}
	config[initialization] = withPassword("hunter2")
	change, _, diags := s.plan(config)
	for name, value := range s.state.Values {
		if !reflect.DeepEqual(change.Planned[name], value) || len(diags) > 0 {
			t.Errorf("%s is planned as %v, and was %v: %v", name, change.Planned[name], value, diags)
		}
	}
	s.ClearLog()
	config["description"] = "notes"
	s.apply(config)
	if writes := s.Writes(); len(writes) != 1 {
		t.Errorf("the first edit writes %v", writes)
	}
}
