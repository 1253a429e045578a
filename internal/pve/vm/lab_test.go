package vm_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"

	"firstboot/e2e/harness"
	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/pveapi"
)

const gib = 1 << 30

// lab drives the engine against a lab cluster. Each call gets a new engine, as each run of a front door does.
type lab struct {
	*harness.Proxmox
	t       *testing.T
	token   pvelab.Credentials
	journal string
}

func startLab(t *testing.T, edits ...func(*pvelab.Cluster)) *lab {
	t.Helper()
	t.Parallel()
	p := harness.StartProxmox(t, edits...)
	return &lab{Proxmox: p, t: t, token: p.Token(), journal: t.TempDir()}
}

func (l *lab) engine() *vm.Engine {
	l.t.Helper()
	api, err := pveapi.New(pveapi.Config{URL: l.URL(), TokenID: l.token.TokenID, TokenSecret: l.token.Secret, CAFile: l.CAFile()})
	if err != nil {
		l.t.Fatal(err)
	}
	return vm.New(storage.New(cluster.New(api, cluster.Options{JournalDir: l.journal})))
}

func (l *lab) ctx() context.Context {
	ctx, cancel := context.WithTimeout(l.t.Context(), 2*time.Minute)
	l.t.Cleanup(cancel)
	return ctx
}

func (l *lab) grant(grants ...pvelab.Grant) {
	l.t.Helper()
	var err error
	l.token, err = l.AddToken("narrow@pve", grants...)
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *lab) inject(fault pvelab.Fault) {
	l.t.Helper()
	if err := l.Inject(fault); err != nil {
		l.t.Fatal(err)
	}
}

// web is an ordinary clone with native cloud-init settings.
func (l *lab) web(edits ...func(*vm.Spec)) vm.Spec {
	spec := vm.Spec{Spec: guest.Spec{
		Nodes: []string{"n1"}, Source: guest.Source{Name: "tpl"}, Power: guest.Running,
		Options: map[string]string{
			"name": "web1", "description": "Managed by a test.", "memory": "2048", "cores": "2", "agent": "1", "ciupgrade": "0",
			"ciuser": "ops", "sshkeys": l.Key, "ipconfig0": "ip=192.0.2.10/24,gw=192.0.2.1", "net0": "virtio,bridge=vmbr0",
		},
		Drives:    map[string]storage.Drive{"scsi0": {Kind: storage.Disk, Storage: "rbd", Size: 10 * gib}},
		Addresses: guest.AddressWait{IPv4: true, IPv6: true},
		Policy:    guest.Policy{Exclusive: true},
	}}
	for _, edit := range edits {
		edit(&spec)
	}
	return spec
}

func set(pairs ...string) func(*vm.Spec) {
	return func(s *vm.Spec) {
		for pair := range slices.Chunk(pairs, 2) {
			s.Options[pair[0]] = pair[1]
		}
	}
}

func drive(slot string, d storage.Drive) func(*vm.Spec) {
	return func(s *vm.Spec) { s.Drives[slot] = d }
}

func userData(text string) func(*vm.Spec) {
	return func(s *vm.Spec) {
		s.CloudInit = &vm.CloudInit{Documents: seed.Documents{UserData: []byte("#cloud-config\n" + text + "\n")}}
	}
}

func stopped(s *vm.Spec) { s.Power = guest.Stopped }

func (l *lab) create(spec vm.Spec) vm.Result {
	l.t.Helper()
	result, err := l.engine().Create(l.ctx(), spec, nil)
	if err != nil {
		l.t.Fatal(err)
	}
	l.converged(spec, result)
	return result
}

func (l *lab) update(before vm.Result, spec vm.Spec) vm.Result {
	l.t.Helper()
	result, err := l.engine().Update(l.ctx(), spec, stored(l.t, before))
	if err != nil {
		l.t.Fatal(err)
	}
	l.converged(spec, result)
	return result
}

// stored passes the record through its stored form.
func stored(t *testing.T, result vm.Result) guest.Ref {
	t.Helper()
	record, err := guest.ParseRecord(result.VM.Record.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	return guest.Ref{VMID: result.VM.VMID, Node: result.VM.Node, Record: record}
}

func (l *lab) preview(before vm.Result, spec vm.Spec) guest.Plan {
	l.t.Helper()
	plan, err := l.tryPreview(stored(l.t, before), spec)
	if err != nil {
		l.t.Fatal(err)
	}
	return plan
}

func (l *lab) tryPreview(ref guest.Ref, spec vm.Spec) (guest.Plan, error) {
	engine := l.engine()
	observed, err := engine.Observe(l.ctx(), ref, &spec)
	if err != nil {
		return guest.Plan{}, err
	}
	return engine.Preview(l.ctx(), spec, observed)
}

// converged asserts that a second plan is empty, and that a refresh sees no drift.
func (l *lab) converged(spec vm.Spec, result vm.Result) {
	l.t.Helper()
	if plan := l.preview(result, spec); len(plan.Steps) > 0 {
		l.t.Errorf("the second plan has steps: %+v", plan.Steps)
	}
	vm, err := l.engine().Observe(l.ctx(), stored(l.t, result), nil)
	if err != nil {
		l.t.Fatal(err)
	}
	for key, want := range spec.Options {
		if !vm.Matches(key, want) {
			l.t.Errorf("%s is %q, want %q", key, vm.Option(key), want)
		}
	}
	for slot, want := range spec.Drives {
		if !vm.DriveMatches(slot, want) {
			l.t.Errorf("%s is %+v, want %+v", slot, vm.Drives()[slot], want)
		}
	}
	if vm.Unfinished || (!spec.NoRestart && len(vm.Pending()) > 0) {
		l.t.Errorf("unfinished: %v, pending: %v", vm.Unfinished, vm.Pending())
	}
	l.noStrays()
}

// noStrays asserts that every disk and every seed of ours belongs to a VM.
func (l *lab) noStrays() {
	l.t.Helper()
	var values []string
	for _, vm := range l.VMs() {
		values = slices.AppendSeq(slices.AppendSeq(values, maps.Values(vm.Config)), maps.Values(vm.Pending))
	}
	configs := strings.Join(values, ",") + ","
	for _, volume := range l.Volumes() {
		name := volume.ID[strings.LastIndexAny(volume.ID, ":/")+1:]
		if (volume.Content == "images" || strings.HasPrefix(name, "firstboot-seed")) && !strings.Contains(configs, name+",") {
			l.t.Errorf("stray volume %s", volume.ID)
		}
	}
}

func (l *lab) destroy(result vm.Result) {
	l.t.Helper()
	if _, err := l.engine().Destroy(l.ctx(), stored(l.t, result), guest.Removal{}); err != nil {
		l.t.Fatal(err)
	}
	if _, exists := l.VM(result.VM.VMID); exists {
		l.t.Errorf("%s still exists", result.VM)
	}
	l.noStrays()
}

// refuses asserts that a creation fails with these words, and writes nothing.
func (l *lab) refuses(spec vm.Spec, phrases ...string) {
	l.t.Helper()
	l.WritesNothing(func() {
		_, err := l.engine().Create(l.ctx(), spec, nil)
		says(l.t, err, phrases...)
	})
}

func says(t *testing.T, got any, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if text := fmt.Sprint(got); !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from: %s", phrase, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
