package xo

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/journal"
	"firstboot/internal/lab/modelguest"
	"firstboot/internal/lab/xolab"
	"firstboot/internal/xo/xoapi"
)

// killed leaves a VM, its marker and the journal as a run does that is killed during the first boot.
func (b *bench) killed(spec Spec, note string) (id, dir string) {
	dir = b.t.TempDir()
	b.journal = journal.New(dir)
	entry := b.journal.Start(b.journalKey(spec))
	defer entry.Close()
	preview := must(b.PreviewCreate(b.t.Context(), spec))
	r := &run{engine: b.Engine, creating: true, Result: Result{Spec: preview.spec}}
	r.Spec.Description = markerPrefix + entry.Marker
	b.succeeds(entry.Save(nil), r.clone(b.t.Context(), preview.VM, entry), r.apply(b.t.Context(), b.t.Context()))
	b.succeeds(os.WriteFile(must(filepath.Glob(dir + "/*.json"))[0], []byte(note), 0o600))
	b.journal = journal.New(dir)
	return r.ID, dir
}

func (b *bench) succeeds(errs ...error) {
	b.t.Helper()
	for _, err := range errs {
		if err != nil {
			b.t.Fatal(err)
		}
	}
}

func (b *bench) attachByHand(vm, name string) {
	must(b.lab.Call("disk.create", filter{"vm": vm, "sr": b.id("SR", "shared"), "name": name, "size": gib}))
}

func TestAfterAKill(t *testing.T) {
	const released = `{"version":1,"seed":"firstboot seed 454be1e9cb58eb9553ba"}`
	edit := func(s *Spec) { s.CloudInit.UserData = []byte("#cloud-config\nhostname: edited\n") }
	for name, test := range map[string]struct {
		between    func(b *bench, id string, spec *Spec)
		same       bool
		vms, disks int
	}{
		"nothing changed":  {func(*bench, string, *Spec) {}, true, 1, 1},
		"edited user-data": {func(_ *bench, _ string, s *Spec) { edit(s) }, false, 1, 1},
		"a disk is declared where the other system's is": {func(_ *bench, _ string, s *Spec) {
			s.Disks = append(s.Disks, Disk{SR: s.Disks[0].SR, Name: "a", Size: 2 * gib}, Disk{SR: s.Disks[0].SR, Name: "b", Size: 2 * gib})
		}, true, 1, 1},
		"it was renamed": {func(b *bench, id string, s *Spec) {
			must(b.lab.Call("vm.set", filter{"id": id, "name_label": "web1-old"}))
			edit(s)
		}, false, 2, 2},
		"it was imported": {func(b *bench, id string, _ *Spec) {
			b.succeeds(b.Track(must(b.Observe(b.t.Context(), Ref{ID: id}))))
		}, false, 2, 2},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, nil)
			spec := b.spec()
			spec.Disks = append(spec.Disks, Disk{SR: spec.Disks[0].SR, Name: "data", Size: gib, Attached: true})
			id, _ := b.killed(spec, released)
			b.attachByHand(id, "csi")
			test.between(b, id, &spec)
			if result := b.create(spec, verdict.Done); (result.ID == id) != test.same {
				t.Errorf("the VM was %s and is %s", id, result.ID)
			}
			b.count("VM", nil, test.vms)
			b.count("VDI", filter{"name_label": "data"}, test.disks)
			b.count("VDI", filter{"name_label": "csi", "size": gib}, 1)
			macs := map[string]bool{}
			for _, vif := range b.lab.Objects("VIF", nil) {
				macs[vif.Text("MAC")] = true
			}
			if len(macs) != test.vms+1 {
				t.Errorf("the template and %d VMs have the addresses %v", test.vms, macs)
			}
		})
	}
}

func TestAnUnfinishedVMIsDestroyedWithoutOthersDisks(t *testing.T) {
	b := newBench(t, func(c *xolab.Cluster) { c.Templates[0].DisksGiB = []int64{10, 5} })
	id, _ := b.killed(b.spec(), `{"version":2}`)
	b.attachByHand(id, "csi")
	b.succeeds(b.Destroy(t.Context(), Ref{ID: id, Template: b.spec().Template}, nil))
	b.count("VDI", filter{"$SR": b.id("SR", "shared")}, 3)
	b.count("VDI", filter{"name_label": "csi"}, 1)
}

func TestTheJournal(t *testing.T) {
	b := newBench(t, nil)
	_, dir := b.killed(b.spec(), `{"version":99}`)
	_, err := b.Create(t.Context(), b.spec())
	wantError(t, err, "newer", "version 99")

	spec := b.spec()
	spec.Name, b.journal = "web2", journal.New(filepath.Join(must(filepath.Glob(dir + "/*.json"))[0], "below a file"))
	b.create(spec, verdict.Done)
}

func TestTransfersOutlastAProxysErrors(t *testing.T) {
	b := newBench(t, nil)
	b.lab.GarbleTransfers(2)
	result := b.create(b.spec(), verdict.Done)
	b.count("VDI", filter{"name_label": SeedName}, 1)

	must(b.lab.Call("vm.stop", filter{"id": result.ID}))
	b.lab.GarbleTransfers(2)
	if !bytes.Contains(must(b.API.Export(t.Context(), result.VM.Seeds[0].ID)), []byte("hostname: web1")) {
		t.Error("the seed lacks the user-data")
	}
}

func TestANetworkWhoseReplyIsLostIsFound(t *testing.T) {
	b := newBench(t, nil)
	b.lab.DropNextReply("network.create")
	id := must(b.CreateNetwork(t.Context(), Network{Pool: b.id("pool", "lab"), Name: "dmz", MTU: 1500}))
	b.count("network", filter{"name_label": "dmz"}, 2)
	b.count("network", filter{"id": id, "bridge": "xapi4"}, 1)
}

func TestARemoval(t *testing.T) {
	disk := func(id string, position, users int, tags ...string) Drive {
		return Drive{
			VDI:      xoapi.VDI{Common: xoapi.Common{ID: id, Name: id, Tags: tags}, VBDs: make([]string, users)},
			VBD:      "of " + id,
			Position: position,
		}
	}
	disks := []Drive{
		disk("root", 0, 1), disk("cloned", 1, 1, inheritedTag("vm")), disk("csi", 2, 1),
		disk("shared", 4, 2), disk("other's", 5, 1, inheritedTag("other")),
	}
	for name, test := range map[string]struct {
		disks       []Drive
		block, want string
	}{
		"others' disks":       {disks, "", "[root cloned] [csi shared other's] 4 false"},
		"only its own":        {disks[:2], "start", "[root cloned] [] 0 false"},
		"a block on stopping": {disks[:1], "hard_shutdown", "[root] [] 1 false"},
		"a protected VM":      {disks[:1], "destroy", "[root] [] 0 true"},
	} {
		vm := &Observed{
			VM:    xoapi.VM{Common: xoapi.Common{ID: "vm"}, Power: xoapi.Running, BlockedOperations: map[string]string{test.block: "true"}},
			Disks: test.disks,
		}
		r := PlanRemoval(vm, []DiskRef{{VDI: "root"}, {VDI: "shared"}})
		names := func(drives []Drive) (names []string) {
			for _, drive := range drives {
				names = append(names, drive.Name)
			}
			return names
		}
		if got := fmt.Sprint(names(r.Deleted), names(r.Kept), len(r.Steps), r.Blocked != nil); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestAReplacementThatCannotSucceedIsRefused(t *testing.T) {
	for phrase, edit := range map[string]func(*bench, *Spec, *Predecessor){
		"no template typo":     func(_ *bench, s *Spec, _ *Predecessor) { s.Template = "typo" },
		"no network typo":      func(_ *bench, s *Spec, _ *Predecessor) { s.NICs[0].Network = "typo" },
		"may not create":       func(b *bench, _ *Spec, _ *Predecessor) { b.as("dev", "dev") },
		"limits cpus to 4":     func(b *bench, s *Spec, _ *Predecessor) { b.selfService(s); s.CPUs = 8 },
		"does not have":        func(b *bench, s *Spec, _ *Predecessor) { b.selfService(s); s.NICs[0].Network = b.id("network", "dmz") },
		"give it a disk block": func(_ *bench, _ *Spec, old *Predecessor) { old.Undeclared = []string{"csi"} },
		"different hosts": func(b *bench, s *Spec, _ *Predecessor) {
			s.Disks[0].SR, s.CloudInit.SR = b.id("SR", "xcp1"), b.id("SR", "xcp2")
		},
		"protected against deletion": func(b *bench, _ *Spec, old *Predecessor) {
			must(b.lab.Call("vm.set", filter{"id": old.Ref.ID, "blockedOperations": filter{"destroy": "true"}}))
		},
	} {
		b := newBench(t, nil)
		spec := b.spec()
		spec.Power = xoapi.Halted
		old := &Predecessor{Ref: b.create(spec, verdict.Pending).ref()}
		b.succeeds(b.CheckReplacement(context.Background(), old, spec))
		edit(b, &spec, old)
		wantError(t, b.CheckReplacement(context.Background(), old, spec), phrase)
	}
}

func TestARerunsTokenIsKnownOnlyToItsOwner(t *testing.T) {
	c := CloudInit{Salt: "secret"}
	c.UserData = []byte("one")
	token := rerunToken(&Observed{}, c)
	vm := &Observed{Seeds: []Drive{{VDI: xoapi.VDI{Common: xoapi.Common{Description: labelPrefix + token}}}}}
	edited, stranger := c, c
	edited.UserData, stranger.Salt = []byte("two"), ""
	if rerunToken(vm, c) != token || rerunToken(vm, edited) == token ||
		rerunToken(vm, stranger) == token || rerunToken(&Observed{}, c) == token {
		t.Error("the token is not tied to the documents, the salt and the VM's seed")
	}
	if !ourInstanceID.MatchString(instancePrefix + token) {
		t.Errorf("the token %s has another form", token)
	}
}

func TestStaticAddresses(t *testing.T) {
	for document, want := range map[string]string{
		"version: 2\nethernets: {eth0: {addresses: [10.0.0.5/24, 'fd00::5/64'], gateway4: " +
			"10.0.0.1, nameservers: {addresses: [10.0.0.2]}}}": "[10.0.0.5 fd00::5]",
		"network: {version: 1, config: [{type: physical, subnets: [{type: static, address: 10.0.0.5}]}, " +
			"{type: nameserver, address: [10.0.0.2]}]}": "[10.0.0.5]",
		"version: 2\nethernets: {eth0: {dhcp4: true}}": "[]",
		"{": "[]",
	} {
		for _, text := range []string{document, "\ufeff" + strings.ReplaceAll(document, "\n", "\r\n")} {
			if got := fmt.Sprint(StaticAddresses([]byte(text))); got != want {
				t.Errorf("%q: got %s, want %s", text, got, want)
			}
		}
	}
}

func TestARerunFormatsNoDisk(t *testing.T) {
	const formatting = "#cloud-config\nfs_setup: [{device: /dev/vdb, filesystem: ext4, partition: none, overwrite: true}]\n"
	b := newBench(t, nil)
	spec := b.spec()
	spec.Disks = append(spec.Disks, Disk{SR: spec.Disks[0].SR, Name: "data", Size: 2 << 20, Attached: true})
	spec.CloudInit.UserData = []byte(formatting)
	result := b.create(spec, verdict.Done)
	data := b.lab.Volume(b.id("VDI", "data"))
	modelguest.WriteData(data, "kept")

	spec = again(result)
	spec.CloudInit.Rerun, spec.CloudInit.UserData = true, []byte(formatting+"vendor_data: {enabled: false}\n")
	_, err := b.PreviewUpdate(t.Context(), result.ref(), spec)
	wantError(t, err, "could format or partition a disk again")
	spec.CloudInit.UserData = []byte(formatting + "runcmd: [date]\n")
	status := must(b.Update(t.Context(), result.ref(), spec)).Spec.CloudInit.Verdict.Status
	if status != verdict.Done || !strings.HasPrefix(modelguest.ReadData(data), "kept") {
		t.Errorf("the status is %s, and the disk holds %.20q", status, modelguest.ReadData(data))
	}
}
