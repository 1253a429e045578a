package telmate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"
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
func (r request) priorSpec() vm.Spec { return request{r.prior, r.prior, r.config, r.private}.spec() }

func (r request) spec() vm.Spec {
	root := r.Root
	claimed, unknownKeys := r.Claims(r.prior, r.history())
	spec := vm.Spec{Spec: guest.Spec{
		VMID:      root.Int("vmid"),
		Nodes:     nodesOf(root),
		Options:   map[string]string{},
		Drives:    map[string]storage.Drive{},
		Power:     guest.Power(claimed[extraPower.Name()][""]),
		Template:  claimed[extraTemplate.Name()][""] == "1",
		Addresses: addressWaitOf(root),
		Undecided: r.undecided(unknownKeys),
		Policy:    guest.Policy{Exclusive: true, NoRestart: root.Text("automatic_reboot") == "false"},
	}, CloudInit: r.cloudInit(), FirstBoot: firstBootOf(root)}
	r.addHardware(&spec, claimed)
	if pool, ok := claimed[extraPool.Name()][""]; ok {
		spec.Pool = &pool
	}
	if state, ok := claimed[extraHAState.Name()][""]; ok && (state != "" || !r.isCreation()) {
		spec.HA = &guest.HA{State: state, Group: root.Text("hagroup")}
	}
	if storage := claimed[extraNative.Name()][""]; storage != "" {
		spec.NativeDrive = &vm.NativeDrive{Storage: storage, Slot: r.nativeSlot(spec.Drives)}
	}
	if version := root.Text("cipassword_wo_version"); version != "" {
		spec.Options["cipassword"], spec.PasswordVersion = r.config.Text("cipassword_wo"), version
	}
	if r.isCreation() {
		spec.Source = sourceOf(root)
		spec.Power = cmp.Or(spec.Power, firstPower(root))
	}
	return spec
}

// undecided is what is not known yet, in the engine's terms.
func (r request) undecided(keys []string) guest.Undecided {
	root, documents := r.Root, r.Root.Block("cloud_init")
	undecided := guest.Undecided{
		Keys:      slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return binding.ExtraOf(key) != "" }),
		Power:     slices.Contains(keys, extraPower.Name()),
		Nodes:     root.IsUnknown("target_node", "target_nodes"),
		Source:    r.isCreation() && root.IsUnknown("clone", "clone_id", "full_clone", "force_create"),
		Documents: root.IsUnknown("cloud_init") || documents.IsUnknown(documentNames...) || documents.IsUnknown("storage", "on_change"),
		Hardware:  r.HasUndecidedDevices(),
	}
	const version = "cipassword_wo_version"
	if root.IsUnknown(version) || r.config.IsUnknown("cipassword_wo") && r.prior.Root[version] != root[version] {
		undecided.Keys = append(undecided.Keys, "cipassword")
	}
	undecided.Keys = slices.Compact(slices.Sorted(slices.Values(undecided.Keys)))
	return undecided
}

func (r request) addHardware(spec *vm.Spec, claimed binding.Claims) {
	if !binding.IsBlank(r.Root["disk_gb"]) {
		claimed.Add("virtio0", pveapi.Props{extraStorage.Name(): r.Root.Text("storage")})
	}
	for d := range r.Declared {
		if d.Kind != "" {
			spec.Drives[d.Key] = driveOf(d.Kind, claimed[d.Key])
		}
	}
	for key, fields := range claimed {
		if _, isDrive := spec.Drives[key]; !isDrive && binding.ExtraOf(key) == "" {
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

func driveOf(kind binding.Kind, fields pveapi.Props) storage.Drive {
	drive := storage.Drive{Kind: storage.DriveKind(kind), Fields: maps.Clone(fields)}
	maps.DeleteFunc(drive.Fields, func(field, _ string) bool { return binding.ExtraOf(field) != "" })
	switch drive.Kind {
	case storage.Disk:
		drive.Storage, drive.Format = extraStorage.In(fields), extraFormat.In(fields)
		drive.Image, drive.ImageChecksum = extraImage.In(fields), extraChecksum.In(fields)
		drive.Size, _ = parseDiskSize(extraSize.In(fields))
	case storage.Native:
		drive.Storage = extraStorage.In(fields)
	case storage.Passthrough:
		drive.Volume = extraVolume.In(fields)
	case storage.CDROM:
		drive.Volume = cmp.Or(extraVolume.In(fields), noMedium)
		if extraHostCD.In(fields) != "" {
			drive.Volume = hostCD
		}
	}
	return drive
}

// nativeSlot is where the generation of Telmate that the configuration was written for put the drive.
func (r request) nativeSlot(drives map[string]storage.Drive) string {
	_, isTaken := drives["ide2"]
	if !isTaken && slices.ContainsFunc(r.Devices, func(d *binding.Device) bool { return d.Section.Name == "disk" && isOldForm(d) }) {
		return "ide2"
	}
	return "ide3"
}

func sourceOf(root tfresource.Object) guest.Source {
	source := guest.Source{Name: root.Text("clone"), VMID: root.Int("clone_id"), TakeOver: root.Bool("force_create")}
	if source.Name != "" || source.VMID != 0 {
		source.Linked = root.Text("full_clone") == "false"
		if !source.Linked {
			source.Storage = root.Text("storage")
		}
	}
	return source
}

// firstPower is the state of a new VM whose state is left alone afterwards.
func firstPower(root tfresource.Object) guest.Power {
	switch {
	case root.Bool("template"):
	case root.Text("vm_state") == "started", root.Bool("oncreate"):
		return guest.Running
	case root.Text("oncreate") == "false":
		return guest.Stopped
	case root["power_state"] == "", root["vm_state"] == "":
		return guest.Running
	}
	return ""
}

func nodesOf(root tfresource.Object) []string {
	nodes := root.Texts("target_nodes")
	if node := root.Text("target_node"); node != "" && !slices.Contains(nodes, node) {
		nodes = append(nodes, node)
	}
	return nodes
}

func addressWaitOf(root tfresource.Object) guest.AddressWait {
	isWanted := root.Text("define_connection_info") != "false"
	return guest.AddressWait{IPv4: isWanted && !root.Bool("skip_ipv4"), IPv6: isWanted && !root.Bool("skip_ipv6")}
}

// documentNames are the arguments of cloud_init that show an edit of a document.
var documentNames = []string{"user_data", "user_data_wo_version", "vendor_data", "meta_data", "network_config"}

func (r request) cloudInit() *vm.CloudInit {
	block := r.Root.Block("cloud_init")
	switch {
	case block == nil && r.Root.IsUnknown("cloud_init"):
		return &vm.CloudInit{}
	case block == nil:
		return nil
	}
	cloudInit := &vm.CloudInit{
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

func firstBootOf(root tfresource.Object) vm.FirstBoot {
	block := root.Block("first_boot")
	timeout, _ := time.ParseDuration(block.Text("timeout")) // 0 when unset
	return vm.FirstBoot{
		Policy: verdict.Policy{
			Verify:   cmp.Or(verdict.Mode(block.Text("verify")), verdict.Auto),
			Timeout:  cmp.Or(timeout, verdict.DefaultTimeout),
			Patience: cmp.Or(time.Duration(root.Int("agent_timeout"))*time.Second, verdict.DefaultPatience),
		},
		Confidential: root.Block("cloud_init").Text("user_data_wo_version") != "",
	}
}
