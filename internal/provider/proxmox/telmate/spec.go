package telmate

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
	"firstboot/internal/pve/pveapi"
)

// request is all that a Spec is built from.
type request struct {
	*binding.Layout
	// prior is empty for a new VM.
	prior *binding.Layout
	// config supplies the write-only values.
	config  tfresource.Object
	private privateState
}

func (r request) isCreation() bool { return r.prior.Root == nil }

func (r request) history() binding.History {
	h := r.private.history()
	h.IgnoredValues = r.prior.Root.Has("preprovision") // only Telmate 2.x stored it
	return h
}

func (r request) report(messages []diag.Message) tfresource.Diagnostics {
	return r.Report(Spelling, messages)
}

// priorSpec is what the prior state asked for.
func (r request) priorSpec() pve.Spec { return request{r.prior, r.prior, r.config, r.private}.spec() }

func (r request) spec() pve.Spec {
	vm := r.Root
	claimed, unknownKeys := r.Claims(r.prior, r.history())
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
		Undecided: r.undecided(unknownKeys),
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

// undecided lists what is not known yet, in the engine's terms.
func (r request) undecided(keys []string) []string {
	vm, parts := r.Root, slices.DeleteFunc(slices.Clone(keys), isOwnName)
	note := func(part string, isUndecided bool) {
		if isUndecided {
			parts = append(parts, part)
		}
	}
	note(pve.UndecidedPower, slices.Contains(keys, keyPower))
	note(pve.UndecidedNodes, vm.IsUnknown("target_node", "target_nodes"))
	note(pve.UndecidedSource, r.isCreation() && vm.IsUnknown("clone", "clone_id", "full_clone", "force_create"))
	note(pve.UndecidedCloudInit, vm.IsUnknown("cloud_init") || vm.Block("cloud_init").IsUnknown(documentNames...) ||
		vm.Block("cloud_init").IsUnknown("storage", "on_change"))
	note("cipassword", vm.IsUnknown("cipassword_wo_version") ||
		r.config.IsUnknown("cipassword_wo") && r.prior.Root["cipassword_wo_version"] != vm["cipassword_wo_version"])
	note(pve.UndecidedHardware, r.HasUndecidedDevices())
	slices.Sort(parts)
	return slices.Compact(parts)
}

// isOwnName reports a key or a field that is not Proxmox's.
func isOwnName(name string) bool { return strings.HasPrefix(name, "@") }

func (r request) addHardware(spec *pve.Spec, claimed binding.Claims) {
	if !binding.IsBlank(r.Root["disk_gb"]) {
		claimed.Add("virtio0", pveapi.Props{fieldStorage: r.Root.Text("storage")})
	}
	for d := range r.Declared {
		if d.Kind != "" {
			spec.Drives[d.Key] = driveOf(d.Kind, claimed[d.Key])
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
	case binding.AllEmpty(fields) && (prefix == "ipconfig" || key == "cicustom" || key == "startup" && len(fields) == 3):
		return ""
	}
	return fields.String()
}

func driveOf(kind binding.Kind, fields pveapi.Props) pve.Drive {
	drive := pve.Drive{Kind: pve.DriveKind(kind), Fields: maps.Clone(fields)}
	maps.DeleteFunc(drive.Fields, func(field, _ string) bool { return strings.HasPrefix(field, "@") })
	switch drive.Kind {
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
	if !isTaken && slices.ContainsFunc(r.Devices, func(d *binding.Device) bool { return d.Section.Name == "disk" && isOldForm(d) }) {
		return "ide2"
	}
	return "ide3"
}

func sourceOf(vm tfresource.Object) pve.Source {
	source := pve.Source{Name: vm.Text("clone"), VMID: vm.Int("clone_id"), TakeOver: vm.Bool("force_create")}
	if source.Name != "" || source.VMID != 0 {
		source.Linked = vm.Text("full_clone") == "false"
		if !source.Linked {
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

// documentNames are the arguments of cloud_init that show an edit of a document.
var documentNames = []string{"user_data", "user_data_wo_version", "vendor_data", "meta_data", "network_config"}

func (r request) cloudInit() *pve.CloudInit {
	block := r.Root.Block("cloud_init")
	switch {
	case block == nil && r.Root.IsUnknown("cloud_init"):
		return &pve.CloudInit{}
	case block == nil:
		return nil
	}
	cloudInit := &pve.CloudInit{
		Documents:       documentsOf(block.Text),
		UserDataVersion: block.Text("user_data_wo_version"),
		Storage:         block.Text("storage"),
		IgnoreChanges:   block.Text("on_change") == "ignore",
	}
	if cloudInit.UserDataVersion != "" {
		cloudInit.UserData = []byte(r.config.Block("cloud_init").Text("user_data_wo"))
	}
	cloudInit.Former.Password = cmp.Or(r.prior.Root.Text("cipassword_wo_version"), r.prior.Root.Text("cipassword"))
	cloudInit.Former.UserDataVersion = r.prior.Root.Block("cloud_init").Text("user_data_wo_version")
	return cloudInit
}

// documentsOf reads the documents by the names that both resources give them.
func documentsOf(text func(name string) string) (documents seed.Documents) {
	for _, kind := range userdata.Kinds {
		if content := text(kind.Argument()); content != "" {
			*kind.In(&documents) = []byte(content)
		}
	}
	return documents
}

func firstBootOf(vm tfresource.Object) pve.FirstBoot {
	block := vm.Block("first_boot")
	timeout, _ := time.ParseDuration(block.Text("timeout")) // 0 when unset
	return pve.FirstBoot{
		Policy: verdict.Policy{
			Verify:   cmp.Or(verdict.Mode(block.Text("verify")), verdict.Auto),
			Timeout:  cmp.Or(timeout, verdict.DefaultTimeout),
			Patience: cmp.Or(time.Duration(vm.Int("agent_timeout"))*time.Second, verdict.DefaultPatience),
		},
		Confidential: vm.Block("cloud_init").Text("user_data_wo_version") != "",
	}
}
