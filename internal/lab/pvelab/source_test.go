package pvelab

import (
	"fmt"
	"strings"
	"testing"
)

// No recording has the calls in this file. Their outcomes follow from the source of the recorded packages.

// probe is a call, written as "METHOD path name=value name=value", and words of its outcome.
type probe struct{ call, outcome string }

// probe makes the calls in turn. A path that starts with ~ is below VM 100.
func (l *lab) probe(probes ...probe) {
	l.t.Helper()
	for _, p := range probes {
		words := strings.Fields(strings.Replace(p.call, " ~", " "+vm100, 1))
		var params []string
		for _, word := range words[2:] {
			name, value, _ := strings.Cut(word, "=")
			params = append(params, name, value)
		}
		l.fails(p.outcome, words[0]+" "+words[1], params...)
	}
}

var withDirectory = withStorage(Storage{Name: "dir", Type: "dir", Content: []string{"images", "iso", "snippets"}})

func TestOddValues(t *testing.T) {
	l := startLab(t, withDirectory)
	l.clone()
	check(t, l.AddFile(File{Volume: "dir:iso/a.iso", Content: "a"}))
	l.probe([]probe{
		{"PUT ~/config cores=+2", "500 unable to parse value of 'cores' - type check ('integer') failed - got '+2'"},
		{"PUT ~/config cpulimit=.5", "500 unable to parse value of 'cpulimit' - type check ('number') failed - got '.5'"},
		{"PUT ~/config cores=0", "value must have a minimum value of 1"},
		{"PUT ~/config memory=8", "value must have a minimum value of 16"},
		{"PUT ~/config balloon=4096", "500 balloon value too large"},
		{"PUT ~/config startup=", "unable to parse startup options"},
		{"PUT ~/config hotplug=disk,gpu", "invalid hotplug feature 'gpu'"},
		{"PUT ~/config boot=order=efidisk0", "invalid boot device 'efidisk0'"},
		{"PUT ~/config boot=order=scsi0 delete=scsi0", "invalid bootorder: device 'scsi0' does not exist"},
		{"PUT ~/config revert=scsi0,boot", "OK"},
		{"PUT ~/config delete=cores cores=2", "you can't use '-cores' and -delete cores' at the same time"},
		{"PUT ~/config ipconfig0=ip=192.0.2.1/4", "does not look like a valid ipv4 network configuration"},
		{"PUT ~/config sshkeys=%23%20comment", "500 SSH public key validation error"},
		{"PUT ~/config machine=q35,viommu=intel,aw-bits=40", "500 Intel vIOMMU supports only 39 or 48 bits as address width"},
		{"PUT ~/config vmstatestorage=x", "storage ID 'x' cannot be shorter than 2 characters"},
		{"PUT ~/config hostpci0=mapping=gpu,romfile=a.rom", "400 map[hostpci0:only root@pam can set 'romfile' option]"},
		{"PUT ~/config hookscript=dir:iso/a.iso", "'dir:iso/a.iso' is not in the snippets directory"},
		{"PUT ~/config hookscript=dir:snippets/no.sh", "script 'dir:snippets/no.sh' does not exist"},
		{"PUT ~/config unused0=dir:iso/a.iso", "500 unable to use volume dir:iso/a.iso - content type needs to be 'images'"},
		{"PUT ~/config scsi1=/srv/disk.raw", "400 map[scsi1:unable to associate path '/srv/disk.raw' to any storage]"},
		{"PUT ~/config scsi1=/dev/sdb", "500 Only root can pass arbitrary filesystem paths"},
		{"PUT ~/config scsi1=lvm:0", "500 lvcreate 'lvm/vm-100-disk-0' error"},
		{"PUT ~/config scsi1=local:1", "storage 'local' does not support vm images"},
		{"PUT ~/config scsi1=rbd:1,media=cdrom", "500 unable to parse rbd volume name '1'"},
		{"POST /pools poolid=a/b/c/d", "pool name 'a/b/c/d' nested too deeply (max levels = 3)"},
	}...)
}

func TestValuesThatReadBackChanged(t *testing.T) {
	l := startLab(t, withDirectory)
	l.clone()
	check(t, l.AddFile(File{Volume: "dir:iso/a.iso", Content: "a"}))
	for _, c := range []struct{ key, sent, readAs, want string }{
		{"ciuser", `"ops"`, "ciuser", "ops"},
		{"cpuunits", "20000", "cpuunits", "10000"},
		{"cores", "02", "cores", "2"},
		{"smp", "3", "sockets", "3"},
		{"ide0", "/srv/dir/template/iso/a.iso", "ide0", "dir:iso/a.iso,media=cdrom,size=512"},
		{"scsi1", "lvm:1,bps=1048576", "scsi1", "lvm:vm-100-disk-0,mbps=0.000,size=1G"},
		{"efidisk0", "lvm:1,efitype=4m,pre-enrolled-keys=1", "efidisk0",
			"lvm:vm-100-disk-1,efitype=4m,ms-cert=2023k,pre-enrolled-keys=1,size=4M"},
		{"efidisk0", "dir:1,efitype=4m", "efidisk0", "dir:100/vm-100-disk-0.raw,efitype=4m,size=528K"},
	} {
		l.ok("PUT "+vm100+"/config", c.key, c.sent)
		equal(t, c.key, l.state().Config[c.readAs], c.want)
	}
	l.ok("PUT "+vm100+"/config?name=query", "name", "body")
	equal(t, "a name given twice", l.state().Name, "query")
}

func TestWhatOnlyAStartRefuses(t *testing.T) {
	l := startLab(t)
	for options, want := range map[string]string{
		"vcpus=4":                                        "start failed: QEMU exited with code 1",
		"hotplug=memory":                                 "NUMA needs to be enabled for memory hotplug",
		"hotplug=memory numa=1 memory=512":               "minimum memory must be 1024MB",
		"hotplug=memory numa=1 memory=2000":              "memory size (2000) must be aligned to 512 for hotplugging",
		"hotplug=memory numa=1 memory=2048":              "OK",
		"hotplug=memory numa=1 numa0=cpus=0,memory=1024": "cannot enable memory hotplugging with custom NUMA topology",
		"numa=1 numa0=cpus=0":                            "missing NUMA node0 memory value",
		"numa=1 numa0=cpus=0,memory=512":                 "total memory for NUMA nodes must be equal to vm static memory",
		"numa=1 numa0=cpus=0,memory=1024":                "OK",
		"bios=ovmf cpu=kvm32":                            "OVMF (UEFI) BIOS is not supported on 32-bit CPU types",
		"hostpci0=mapping=gpu,pcie=1":                    "q35 machine model is not enabled",
		"machine=pc-q35-99.0":                            "Installed QEMU version '10.0.13' is too old to run machine type 'pc-q35-99.0",
		"machine=pc-q35-9.2+pve1":                        "OK",
	} {
		l.clone()
		l.probe([]probe{{"PUT ~/config " + options, "OK"},
			{"POST ~/status/start", want}, {"POST ~/status/stop", "OK"}, {"DELETE ~", "OK"}}...)
	}
}

func TestWhatARunningVMRefuses(t *testing.T) {
	l := startLab(t)
	l.clone()
	l.probe([]probe{
		{"PUT ~/config agent=0 scsi1=rbd:1 hotplug=disk,memory numa=1 net1=virtio", "OK"},
		{"GET ~/agent/info", "500 VM 100 is not running"},
		{"POST ~/status/start", "OK"},
		{"PUT ~/config delete=scsi1", "OK"},
		{"PUT ~/config delete=scsi0", "400 map[scsi0:hotplug problem - can't unplug bootdisk 'scsi0'"},
		{"PUT ~/config memory=512", "hotplug problem - memory can't be lower than 1024 MB"},
		{"PUT ~/config net1=virtio,bridge=vmbr0", "OK"},
		{"POST ~/template", "500 you can't convert a VM to template if VM is running"},
		{"DELETE ~", "500 VM 100 is running - destroy failed"},
	}...)
	equal(t, "pending", strings.Join(sortedKeys(l.state().Pending), " "), "boot memory net1 scsi0")
}

func TestOddCallsOnDisks(t *testing.T) {
	l := startLab(t, withDirectory)
	l.clone()
	check(t, l.AddFile(File{Volume: "local:import/empty.raw"}))
	l.probe([]probe{
		{"PUT ~/config scsi1=dir:1,format=vmdk ide0=none", "OK"},
		{"PUT ~/resize disk=scsi1 size=2G", "task: can't resize this image format"},
		{"PUT ~/resize disk=ide0 size=2G", "task: unable to parse volume ID 'none'"},
		{"PUT ~/resize disk=ide2 size=2G", "task: you can't resize a cdrom"},
		{"POST ~/move_disk disk=scsi0", "both 'storage' and 'target-vmid' missing, either needs to be set"},
		{"POST ~/move_disk disk=scsi0 storage=rbd", "500 you can't move to the same storage with same format"},
		{"POST ~/move_disk disk=scsi0 storage=local", "storage 'local' does not support vm images"},
		{"GET /nodes/n1/storage storage=nope", "400 map[storage:No such storage.]"},
		{"GET /nodes/n1/storage/local/content/local:import/empty.raw", "500 volume 'local:import/empty.raw' has size zero"},
		{"DELETE /nodes/n1/storage/lvm/content/vm-777-disk-0", "OK"},
		{"DELETE /nodes/n1/storage/lvm/content/rbd:vm-777-disk-0", "storage ID mismatch (rbd != lvm)"},
		{"POST ~/clone newid=101 full=0", "500 Linked clone feature is not supported for"},
		{"POST /nodes/n1/qemu vmid=101 scsi0=rbd:1", "OK"},
		{"POST /nodes/n1/qemu/101/snapshot snapname=one", "OK"},
		{"POST /nodes/n1/qemu/101/clone newid=102 full=0 snapname=one", "OK"},
	}...)
	contains(t, fmt.Sprint(l.ok("GET /nodes/n1/storage/local/content", "vmid", "100")), "import/empty.raw")
	equal(t, "tasks with limit=0", len(l.ok("GET /nodes/n1/tasks", "limit", "0").([]any)), 0)
}

func TestADiskImportedIntoATemplateIsNoBase(t *testing.T) {
	startLab(t).probe([]probe{
		{"POST " + tpl + "/config scsi1=rbd:0,import-from=local:import/debian-13.qcow2", "OK"},
		{"POST " + tpl + "/clone newid=100", "500 Linked clone feature is not supported for 'rbd:vm-9000-disk-1' (scsi1)"},
		{"POST " + tpl + "/template disk=scsi1", "OK"},
		{"POST " + tpl + "/clone newid=100", "OK"},
	}...)
}

func TestANarrowToken(t *testing.T) {
	l := startLab(t, func(c *Cluster) { c.Pools = []string{"team"} })
	l.clone()
	l.ok("PUT "+vm100+"/config", "cipassword", "secret")
	narrow := l.as(must(l.AddToken("narrow@pve",
		Grant{Path: "/vms", Privileges: []string{"VM.Audit", "VM.Allocate", "VM.Clone", "VM.Config.Network"}},
		Grant{Path: "/storage/rbd", Privileges: []string{"Datastore.AllocateSpace"}},
		Grant{Path: "/sdn/zones/localnetwork/vmbr0", Privileges: []string{"SDN.Use"}, NoPropagate: true},
		Grant{Path: "/sdn/zones/localnetwork/vmbr0/2", Privileges: []string{"SDN.Use"}},
	))(t))
	contains(t, fmt.Sprint(narrow.ok("GET "+vm100+"/cloudinit/dump", "type", "user")), "password: **********\n")
	contains(t, fmt.Sprint(l.ok("GET "+vm100+"/cloudinit/dump", "type", "user")), "password: $5$")
	narrow.probe([]probe{
		{"PUT ~/config net1=virtio,bridge=vmbr0,trunks=2-3", "403 Permission check failed (/sdn/zones/localnetwork/vmbr0/3, SDN.Use)"},
		{"PUT ~/config ciuser=ops", "OK"},
		{"PUT ~/cloudinit", "403 Permission check failed (/vms/100, VM.Config.Cloudinit)"},
		{"PUT ~/config tags=a", "403 Permission check failed (/vms/100, VM.Config.Options)"},
		{"GET /pools/team", "403 Permission check failed (/pool/team, Pool.Audit)"},
		{"GET /pools poolid=team", "OK"},
	}...)
	for _, c := range [][3]string{
		{"vmstatestorage", "lvm", "(/storage/lvm, Datastore.AllocateSpace)"},
		{"rng0", "/dev/hwrng", "(/mapping/hwrng, Mapping.Use)"},
		{"virtiofs0", "share", "(/mapping/dir/share, Mapping.Use)"},
	} {
		l.ok("PUT "+vm100+"/config", c[0], c[1])
		narrow.fails(c[2], "POST "+vm100+"/clone", "newid", "101")
		l.ok("PUT "+vm100+"/config", "delete", c[0])
	}
}

func TestAnEditOfTheOSTypePinsTheMachineSince84(t *testing.T) {
	for release, machine := range map[string]string{"8.2": "", "8.4": "pc-i440fx-9.2"} {
		l := startLab(t, version(release))
		l.clone()
		l.ok("PUT "+vm100+"/config", "ostype", "win11")
		equal(t, "the machine in "+release, l.state().Config["machine"], machine)
	}
}
