package e2e

import "fmt"

// argumentCase is some arguments, and what Proxmox must have afterwards. A wanted
// value lists parts of the key's value, which is "" for a key that must be absent.
// A part that begins with "!" must not be there, and "*" in a part stands for anything.
type argumentCase struct {
	name string
	hcl  string
	want map[string]string
}

const (
	throttleArguments = `mbps_r_concurrent = 1.5 ; mbps_r_burst = 2 ; mbps_wr_concurrent = 3 ; mbps_wr_burst = 4 ; ` +
		`iops_r_concurrent = 10 ; iops_r_burst = 20 ; iops_r_burst_length = 5 ; ` +
		`iops_wr_concurrent = 30 ; iops_wr_burst = 40 ; iops_wr_burst_length = 6 ; `
	throttleFields = "mbps_rd=1.5,mbps_rd_max=2,mbps_wr=3,mbps_wr_max=4,iops_rd=10," +
		"iops_rd_max=20,iops_rd_max_length=5,iops_wr=30,iops_wr_max=40,iops_wr_max_length=6,"

	diskArguments = throttleArguments + `asyncio = "threads" ; backup = false ; cache = "writeback" ; ` +
		`discard = true ; replicate = true ; serial = "S1" ; wwn = "0x5000c50015ea71ac"`
	diskFields = throttleFields + "aio=threads,backup=0,cache=writeback,discard=on,!replicate=0,serial=S1,wwn=0x5000c50015ea71ac"

	pciArguments = `pcie = true ; primary_gpu = true ; rombar = false ; mdev = "nvidia-63" ; ` +
		`vendor_id = "10DE" ; device_id = "0x1eb8" ; sub_vendor_id = "0x10de" ; sub_device_id = "12a2"`
	pciFields = "pcie=1,x-vga=1,rombar=0,mdev=nvidia-63,vendor-id=0x10de,device-id=0x1eb8,sub-vendor-id=0x10de,sub-device-id=0x12a2"

	installer   = "local:iso/installer.iso"
	foreignDisk = "rbd:vm-9999-disk-0"
	cloudImage  = "local:import/debian-13.qcow2"
)

func argumentCases() []argumentCase {
	cases := append(optionCases(), deviceCases()...)
	cases = append(cases, flatDiskCases()...)
	for _, bus := range []struct{ name, arguments, fields string }{
		{"ide", "emulatessd = true", "ssd=1"},
		{"sata", "emulatessd = true", "ssd=1"},
		{"scsi", "emulatessd = true ; iothread = true ; readonly = true", "ssd=1,iothread=1,ro=1"},
		{"virtio", "iothread = true ; readonly = true", "iothread=1,ro=1"},
	} {
		slot := func(number int, content string) string { return fmt.Sprintf("%s%d { %s }", bus.name, number, content) }
		options, fields := diskArguments+" ; "+bus.arguments, diskFields+","+bus.fields
		if bus.name == "virtio" { // Proxmox has no wwn on this bus
			options, fields = options[:len(throttleArguments)]+bus.arguments+
				` ; asyncio = "native" ; backup = false ; cache = "none" ; discard = true ; replicate = false ; serial = "S1"`,
				throttleFields+bus.fields+",aio=native,backup=0,discard=on,replicate=0,serial=S1"
		}
		c := argumentCase{
			name: "tree-" + bus.name,
			hcl: slot(0, `disk { storage = "files" ; size = 12 ; format = "qcow2" ; image = "`+cloudImage+`" ; `+options+" }") + " ; " +
				slot(1, `passthrough { file = "`+foreignDisk+`" ; `+options+" }"),
			want: map[string]string{bus.name + "0": "files:*.qcow2,size=12G," + fields, bus.name + "1": foreignDisk + "," + fields},
		}
		if bus.name != "virtio" {
			c.hcl += " ; " + slot(2, `cdrom { iso = "`+installer+`" ; passthrough = false }`) +
				" ; " + slot(3, `ignore = false ; cloudinit { storage = "rbd" }`)
			c.want[bus.name+"2"], c.want[bus.name+"3"] = installer+",media=cdrom", "rbd:*cloudinit"
		}
		c.hcl = fmt.Sprintf("disks { %s { %s } }", bus.name, c.hcl)
		cases = append(cases, c)
	}
	return cases
}

func optionCases() []argumentCase {
	return []argumentCase{
		{"defaults", `clone = "tpl"`, map[string]string{
			"memory": "!1024", "balloon": "0", "cpu": "host", "description": "Managed by Terraform.",
			"scsihw": "virtio-scsi-single", "agent": "1", "scsi0": "rbd:*,size=10G", "serial0": "socket", "net0": "bridge=vmbr0",
		}},
		{
			"options",
			`description = "Line one\nline two\n" ; tags = "b,a" ; memory = 3072 ; balloon = 1024 ; ` +
				`agent = 1 ; bios = "ovmf" ; scsihw = "pvscsi" ; machine = "q35" ; qemu_os = "l26" ; ` +
				`boot = "order=net0" ; pxe = true ; hotplug = "disk,cpu" ; args = "-no-hpet" ; ` +
				`kvm = false ; tablet = false ; protection = true ; start_at_node_boot = true ; ` +
				`network { model = "virtio" ; bridge = "vmbr0" } ; ` +
				`startup_shutdown { order = 0 ; startup_delay = 30 ; shutdown_timeout = 60 }`,
			map[string]string{
				"description": "Line one\nline two*", "tags": "a;b", "memory": "3072", "balloon": "1024",
				"agent": "1", "bios": "ovmf", "scsihw": "pvscsi", "machine": "q35", "ostype": "l26",
				"boot": "order=net0", "hotplug": "cpu,disk", "args": "-no-hpet", "kvm": "0",
				"tablet": "0", "protection": "1", "onboot": "1", "startup": "order=0,up=30,down=60",
			},
		},
		{
			"old-options",
			`desc = "Old" ; onboot = true ; startup = "order=2,up=5" ; cores = "3" ; sockets = 2 ; ` +
				`vcpus = 4 ; numa = true ; cpu_type = "kvm64,flags=+aes" ; hotplug = 0 ; ` +
				`boot = "c" ; bootdisk = "virtio0" ; disk_gb = 1.5 ; storage = "rbd" ; iso = "` + installer + `" ; ` +
				`nic = "e1000" ; bridge = "vmbr0" ; vlan = 7 ; mac = "02:00:00:00:00:aa"`,
			map[string]string{
				"description": "Old*", "onboot": "1", "startup": "order=2,up=5", "cores": "3",
				"sockets": "2", "vcpus": "4", "numa": "1", "cpu": "kvm64,flags=+aes", "hotplug": "0",
				"boot": "c", "bootdisk": "virtio0", "virtio0": "rbd:*,size=1536M",
				"ide2": installer + ",media=cdrom", "net0": "e1000=02:00:00:00:00:AA,bridge=vmbr0,tag=7",
			},
		},
		{
			"cpu",
			`cpu { type = "x86-64-v2-AES" ; cores = 4 ; sockets = 2 ; vcores = 6 ; ` +
				`numa = true ; limit = 2 ; units = 200 ; affinity = "0-1" ; flags { ` +
				`aes = "on" ; amd_no_ssb = "off" ; amd_ssbd = "on" ; hv_evmcs = "off" ; ` +
				`hv_tlbflush = "on" ; ibpb = "off" ; md_clear = "on" ; pbpe1gb = "ON" ; pcid = "off" ; ` +
				`spec_ctrl = "on" ; ssbd = "off" ; virt_ssbd = "on" } }`,
			map[string]string{
				"cores": "4", "sockets": "2", "vcpus": "6", "numa": "1", "cpulimit": "2", "cpuunits": "200", "affinity": "0-1",
				"cpu": "x86-64-v2-AES," +
					"flags=+aes;-amd-no-ssb;+amd-ssbd;-hv-evmcs;+hv-tlbflush;-ibpb;+md-clear;+pdpe1gb;-pcid;+spec-ctrl;-ssbd;+virt-ssbd",
			},
		},
		{
			"cloud-init",
			`ciuser = "ops" ; cipassword = "pass word" ; sshkeys = "  ${local.key} a:b\r\n\n" ; ` +
				`nameserver = "192.0.2.1, 192.0.2.2" ; searchdomain = "example.com" ; ciupgrade = false ; ` +
				`cicustom = "vendor=files:snippets/vendor.yaml" ; cloudinit_cdrom_storage = "lvm" ; ` +
				`ipconfig0 = "dhcp" ; ipconfig15 = "gw6=2001:db8::1,ip6=2001:db8::2/64"`,
			map[string]string{
				"ciuser": "ops", "cipassword": "$*", "sshkeys": "ssh-ed25519%20*%20a%3Ab",
				"nameserver": "192.0.2.1 192.0.2.2", "searchdomain": "example.com", "ciupgrade": "0",
				"cicustom": "vendor=files:snippets/vendor.yaml", "ide3": "lvm:*cloudinit",
				"ipconfig0": "ip=dhcp", "ipconfig15": "ip6=2001:db8::2/64,gw6=2001:db8::1",
			},
		},
	}
}

func deviceCases() []argumentCase {
	return []argumentCase{
		{
			"devices",
			`vmid = 4242 ; network { id = 3 ; model = "virtio" ; bridge = "vmbr0" ; macaddr = "02:00:00:00:00:bb" ; ` +
				`tag = 30 ; firewall = true ; link_down = true ; mtu = 1400 ; queues = 2 ; rate = 12.5 } ; ` +
				`network { model = "e1000" ; tag = -1 ; macaddr = "repeatable" } ; serial { id = 1 } ; ` +
				`serial { id = 2 ; type = "/dev/ttyS0" } ; vga { type = "qxl" ; memory = 32 } ; ` +
				`rng { source = "/dev/random" ; limit = 2048 ; period = 500 } ; ` +
				`bios = "ovmf" ; efidisk { storage = "files" ; efitype = "4m" ; format = "qcow2" ; pre_enrolled_keys = true } ; ` +
				`tpm_state { storage = "rbd" ; version = "v1.2" } ; ` +
				`smbios { uuid = "2d30fc97-55b7-42f4-9573-c856a43a2a07" ; family = "a,b" ; ` +
				`manufacturer = "m" ; product = "p" ; serial = "s" ; sku = "k" ; version = "v" }`,
			map[string]string{
				"net3":    "virtio=02:00:00:00:00:BB,bridge=vmbr0,tag=30,firewall=1,link_down=1,mtu=1400,queues=2,rate=12.5",
				"net1":    "e1000=00:18:59:02:12:41,!bridge=*,!tag=*",
				"serial1": "socket", "serial2": "/dev/ttyS0", "vga": "qxl,memory=32",
				"rng0":     "source=/dev/random,max_bytes=2048,period=500",
				"efidisk0": "files:*.qcow2,efitype=4m,pre-enrolled-keys=1", "tpmstate0": "rbd:*,!version=v2.0",
				"smbios1": "uuid=2d30fc97-55b7-42f4-9573-c856a43a2a07,base64=1,family=YSxi," +
					"manufacturer=bQ==,product=cA==,serial=cw==,sku=aw==,version=dg==",
			},
		},
		{
			"device-defaults", `bios = "ovmf" ; efidisk { storage = "rbd" } ; tpm_state { storage = "rbd" } ; rng {} ; vga {} ; smbios {}`,
			map[string]string{"efidisk0": "efitype=4m,!pre-enrolled-keys=1", "tpmstate0": "version=v2.0", "rng0": "source=/dev/urandom"},
		},
		{
			"flat-passthrough",
			`machine = "q35" ; pci { id = 1 ; raw_id = "0000:01:00.0" ; ` + pciArguments + ` } ; pci { id = 2 ; mapping_id = "gpu" } ; ` +
				`usb { id = 4 ; device_id = "046d:c52b" ; usb3 = true } ; usb { port_id = "1-2" } ; ` +
				`usb { mapping_id = "dongle" } ; usb { host = "1-3" } ; usb { id = 0 }`,
			map[string]string{
				"hostpci1": "0000:01:00.0," + pciFields, "hostpci2": "mapping=gpu",
				"usb4": "host=046d:c52b,usb3=1", "usb1": "host=1-2", "usb2": "mapping=dongle", "usb3": "host=1-3", "usb0": "host=spice",
			},
		},
		{
			"tree-passthrough",
			`machine = "q35" ; pcis { pci0 { raw { raw_id = "0000:01:00" ; ` + pciArguments + ` } } ; ` +
				`pci14 { mapping { mapping_id = "gpu" ; ` + pciArguments + ` } } } ; ` +
				`usbs { usb0 { device { device_id = "046d:c52b" ; usb3 = true } } ; usb1 { port { port_id = "1-2" ; usb3 = true } } ; ` +
				`usb2 { mapping { mapping_id = "dongle" ; usb3 = true } } ; usb4 { spice { usb3 = true } } }`,
			map[string]string{
				"hostpci0": "0000:01:00," + pciFields, "hostpci14": "mapping=gpu," + pciFields,
				"usb0": "host=046d:c52b,usb3=1", "usb1": "host=1-2,usb3=1", "usb2": "mapping=dongle,usb3=1", "usb4": "host=spice,usb3=1",
			},
		},
		{
			"old-passthrough",
			`machine = "q35" ; hostpci { host = "0000:01:00.0" ; pcie = 1 ; rombar = 0 } ; hostpci { id = 5 ; host = "0000:02:00.0" }`,
			map[string]string{"hostpci0": "0000:01:00.0,pcie=1,rombar=0", "hostpci5": "0000:02:00.0,!rombar=0"},
		},
	}
}

func flatDiskCases() []argumentCase {
	return []argumentCase{
		{
			"flat-disks",
			`disk { slot = "scsi3" ; storage = "files" ; size = "12288M" ; format = "qcow2" ; image = "` + cloudImage + `" ; ` +
				`emulatessd = true ; iothread = true ; readonly = true ; ` + diskArguments + ` } ; ` +
				`disk { slot = "virtio1" ; storage = "lvm" ; size = 1 } ; ` +
				`disk { slot = "sata0" ; passthrough = true ; disk_file = "` + foreignDisk + `" } ; ` +
				`disk { slot = "ide0" ; type = "cdrom" ; iso = "` + installer + `" } ; ` +
				`disk { slot = "ide1" ; type = "cdrom" } ; disk { slot = "ide2" ; type = "cdrom" ; passthrough = true } ; ` +
				`disk { slot = "sata5" ; type = "cloudinit" ; storage = "rbd" } ; disk { slot = "scsi9" ; type = "ignore" }`,
			map[string]string{
				"scsi3":   "files:*.qcow2,size=12G,ssd=1,iothread=1,ro=1," + diskFields,
				"virtio1": "lvm:*,size=1G,replicate=0,!backup=0", "sata0": foreignDisk,
				"ide0": installer + ",media=cdrom", "ide1": "none,media=cdrom",
				"ide2": "cdrom,media=cdrom", "sata5": "rbd:*cloudinit", "scsi9": "",
			},
		},
		{
			"old-disks",
			`cloudinit_cdrom_storage = "rbd" ; disk { type = "scsi" ; storage = "rbd" ; size = "2G" ; ` +
				`ssd = 1 ; iothread = 1 ; discard = "on" ; backup = 0 ; aio = "native" ; ` +
				`mbps_rd = 1 ; mbps_rd_max = 2 ; mbps_wr = 3 ; mbps_wr_max = 4 ; iops_rd = 10 ; iops_rd_max = 20 ; ` +
				`iops_rd_max_length = 5 ; iops_wr = 30 ; iops_wr_max = 40 ; iops_wr_max_length = 6 } ; ` +
				`disk { type = "virtio" ; storage = "rbd" ; size = "1G" ; mbps = 7 ; iops = 8 ; ` +
				`iops_max = 9 ; iops_max_length = 2 ; discard = "ignore" ; cache = "none" } ; ` +
				`disk { type = "sata" ; slot = 4 ; storage = "rbd" ; size = "12G" ; import_from = "` + cloudImage + `" } ; ` +
				`disk { type = "scsi" ; id = 7 ; storage = "rbd" ; size = 3 } ; ` +
				`disk { type = "scsi" ; storage = "rbd" ; size = "1G" ; volume = "` + foreignDisk + `" } ; ` +
				`disk { type = "ide" ; slot = 0 ; media = "cdrom" ; volume = "` + installer + `" }`,
			map[string]string{
				"scsi0": "rbd:*,size=2G,ssd=1,iothread=1,discard=on,backup=0,aio=native," +
					"!replicate=0,mbps_rd=1,mbps_rd_max=2,mbps_wr=3,mbps_wr_max=4," +
					"iops_rd=10,iops_rd_max=20,iops_rd_max_length=5,iops_wr=30,iops_wr_max=40,iops_wr_max_length=6",
				"virtio1": "size=1G,mbps=7,iops=8,iops_max=9,iops_max_length=2,!discard=on",
				"sata4":   "size=12G", "scsi7": "size=3G", "scsi4": foreignDisk,
				"ide0": installer + ",media=cdrom", "ide2": "rbd:*cloudinit",
			},
		},
	}
}
