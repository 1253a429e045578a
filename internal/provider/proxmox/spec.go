package proxmox

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
	"firstboot/internal/pve/pveapi"
)

// claims are what a resource asks of each key.
type claims map[string]pveapi.Props

// add merges fields into a key. An absence never displaces a value.
func (c claims) add(key string, fields pveapi.Props) {
	for field, value := range fields {
		if c[key] == nil {
			c[key] = pveapi.Props{}
		}
		if earlier := c[key][field]; field == "flags" && earlier != "" && value != "" {
			value = earlier + ";" + value
		}
		c[key][field] = cmp.Or(value, c[key][field])
	}
}

// request is all that a Spec is built from.
type request struct {
	*layout
	// prior is empty for a new VM.
	prior *layout
	// config supplies the write-only values.
	config tfresource.Object
	memory memory
}

func (r request) isCreation() bool { return r.prior.root == nil }

func (r request) spec() pve.Spec {
	vm := r.root
	claimed, undecided := r.claims()
	spec := pve.Spec{
		VMID:      vm.Int("vmid"),
		Nodes:     nodesOf(vm),
		Options:   map[string]string{},
		Drives:    map[string]pve.Drive{},
		Exclusive: true,
		Power:     pve.Power(claimed[keyPower][""]),
		NoRestart: vm.Text("automatic_reboot") == "false",
		Template:  claimed[keyTemplate][""] == "1",
		CloudInit: r.cloudInit(),
		FirstBoot: firstBootOf(vm),
		Addresses: addressWaitOf(vm),
		Undecided: undecided,
	}
	r.addHardware(&spec, claimed)
	if pool, ok := claimed[keyPool][""]; ok {
		spec.Pool = &pool
	}
	if state, ok := claimed[keyHAState][""]; ok && (state != "" || !r.isCreation()) {
		spec.HA = &pve.HA{State: state, Group: vm.Text("hagroup")}
	}
	if storage := claimed[keyNative][""]; storage != "" {
		spec.NativeDrive = &pve.NativeDrive{Storage: storage, Slot: r.nativeSlot(spec.Drives)}
	}
	if version := vm.Text("cipassword_wo_version"); version != "" {
		spec.Options["cipassword"], spec.PasswordVersion = r.config.Text("cipassword_wo"), version
	}
	if r.isCreation() {
		spec.Source = sourceOf(vm)
		spec.Power = cmp.Or(spec.Power, firstPower(vm))
	}
	return spec
}

// claims gathers the settings, and lists what is not known yet.
func (r request) claims() (claims, []string) {
	claimed, undecided := claims{}, r.undecidedParts()
	for _, s := range r.settings {
		switch b := s.holder(r.prior.root); {
		case r.memory.leaves(s.name):
		case b.value() == tfresource.Unknown:
			if b.key() == keyPower {
				undecided = append(undecided, pve.UndecidedPower)
			} else if !strings.HasPrefix(b.key(), "@") {
				undecided = append(undecided, b.key())
			}
		case b.value() != nil, b.claimsAbsence(), b.isNotInherited && r.isCreation():
			claimed.add(b.key(), b.claims(b.value()))
		}
	}
	if r.memory.Applied {
		r.withdraw(claimed)
	}
	slices.Sort(undecided)
	return claimed, slices.Compact(undecided)
}

// withdraw claims the absence of what the prior state claimed and this one does
// not. Whole devices are the engine's to remove.
func (r request) withdraw(claimed claims) {
	for _, s := range r.prior.settings {
		b := s.holder(nil)
		if b.isHardware || b.key() == "vga" || b.isKept() || r.memory.leaves(s.name) {
			continue
		}
		for field, value := range b.claims(b.value()) {
			if value != "" {
				claimed.add(b.key(), pveapi.Props{field: ""})
			}
		}
	}
}

func (r request) undecidedParts() (parts []string) {
	vm := r.root
	note := func(part string, isUndecided bool) {
		if isUndecided {
			parts = append(parts, part)
		}
	}
	note(pve.UndecidedNodes, vm.IsUnknown("target_node", "target_nodes"))
	note(pve.UndecidedSource, r.isCreation() && vm.IsUnknown("clone", "clone_id", "full_clone", "force_create"))
	note(pve.UndecidedCloudInit, vm.IsUnknown("cloud_init") ||
		vm.Block("cloud_init").IsUnknown("user_data", "user_data_wo_version", "vendor_data", "meta_data", "network_config", "storage", "on_change"))
	note("cipassword", vm.IsUnknown("cipassword_wo_version") || r.config.IsUnknown("cipassword_wo") && r.prior.root["cipassword_wo_version"] != vm["cipassword_wo_version"])
	note(pve.UndecidedHardware, slices.ContainsFunc(r.devices, func(d *device) bool { return d.isUndecided }) ||
		slices.ContainsFunc(r.unknown, func(s *section) bool { return s.locate != nil || s.isHardware || len(s.args) == 0 }))
	return parts
}

func (r request) addHardware(spec *pve.Spec, claimed claims) {
	if !isBlank(r.root["disk_gb"]) {
		claimed.add("virtio0", pveapi.Props{fieldStorage: r.root.Text("storage")})
	}
	for _, d := range r.devices {
		if d.declares() && d.kind != "" {
			spec.Drives[d.key] = driveOf(d.kind, claimed[d.key])
		}
	}
	for key, fields := range claimed {
		if _, isDrive := spec.Drives[key]; !isDrive && !strings.HasPrefix(key, "@") {
			spec.Options[key] = optionOf(key, fields)
		}
	}
}

// optionOf writes claims in Proxmox's syntax.
func optionOf(key string, fields pveapi.Props) string {
	if value, isWhole := fields[""]; isWhole {
		return value
	}
	switch prefix := busOf(key); {
	case prefix == "usb" || prefix == "hostpci":
		// A device is found by address or by mapping, never both.
		given := fields
		fields = pveapi.Props{"host": "", "mapping": ""}
		maps.Copy(fields, given)
		if prefix == "usb" && fields["host"]+fields["mapping"] == "" {
			fields["host"] = spiceUSB
		}
	case allEmpty(fields) && (prefix == "ipconfig" || key == "cicustom" || key == "startup" && len(fields) == 3):
		return ""
	}
	return fields.String()
}

func driveOf(kind pve.DriveKind, fields pveapi.Props) pve.Drive {
	drive := pve.Drive{Kind: kind, Fields: maps.Clone(fields)}
	maps.DeleteFunc(drive.Fields, func(field, _ string) bool { return strings.HasPrefix(field, "@") })
	switch kind {
	case pve.Disk:
		drive.Storage, drive.Format = fields[fieldStorage], fields[fieldFormat]
		drive.Image, drive.ImageChecksum = fields[fieldImage], fields[fieldChecksum]
		drive.Size, _ = parseDiskSize(fields[fieldSize])
	case pve.Native:
		drive.Storage = fields[fieldStorage]
	case pve.Passthrough:
		drive.Volume = fields[fieldVolume]
	case pve.CDROM:
		drive.Volume = cmp.Or(fields[fieldVolume], noMedium)
		if fields[fieldHostCD] != "" {
			drive.Volume = hostCD
		}
	}
	return drive
}

// nativeSlot is where the generation of Telmate that the configuration was written for put the drive.
func (r request) nativeSlot(drives map[string]pve.Drive) string {
	_, isTaken := drives["ide2"]
	if !isTaken && slices.ContainsFunc(r.devices, func(d *device) bool { return d.name == "disk" && isOldForm(d) }) {
		return "ide2"
	}
	return "ide3"
}

func sourceOf(vm tfresource.Object) pve.Source {
	source := pve.Source{Name: vm.Text("clone"), VMID: vm.Int("clone_id"), TakeOver: vm.Bool("force_create")}
	if source.Name != "" || source.VMID != 0 {
		if source.Linked = vm.Text("full_clone") == "false"; !source.Linked {
			source.Storage = vm.Text("storage")
		}
	}
	return source
}

// firstPower is the state of a new VM whose state is left alone afterwards.
func firstPower(vm tfresource.Object) pve.Power {
	switch {
	case vm.Bool("template"):
	case vm.Text("vm_state") == "started", vm.Bool("oncreate"):
		return pve.Running
	case vm.Text("oncreate") == "false":
		return pve.Stopped
	case vm["power_state"] == "", vm["vm_state"] == "":
		return pve.Running
	}
	return ""
}

func nodesOf(vm tfresource.Object) []string {
	nodes := vm.Texts("target_nodes")
	if node := vm.Text("target_node"); node != "" && !slices.Contains(nodes, node) {
		nodes = append(nodes, node)
	}
	return nodes
}

func addressWaitOf(vm tfresource.Object) pve.AddressWait {
	isWanted := vm.Text("define_connection_info") != "false"
	return pve.AddressWait{IPv4: isWanted && !vm.Bool("skip_ipv4"), IPv6: isWanted && !vm.Bool("skip_ipv6")}
}

// durationOf is 0 for an unset argument. Validate has refused a malformed one.
func durationOf(block tfresource.Object, name string) time.Duration {
	duration, _ := time.ParseDuration(block.Text(name))
	return duration
}
