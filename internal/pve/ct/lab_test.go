package ct_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

const debian, vmTemplate = "local:vztmpl/debian-13.tar.zst", 9000

type drives = map[string]storage.Drive

// lab drives the engine against a lab cluster. Each call gets a new engine, as each run of a front door does.
type lab struct {
	*harness.Proxmox
	t       *testing.T
	ctx     context.Context
	signIn  pveapi.Config
	journal string
}

// startLab adds the container template "base", which has a mount point and two NICs.
func startLab(t *testing.T, edits ...func(*pvelab.Cluster)) *lab {
	t.Parallel()
	addTemplate := func(c *pvelab.Cluster) {
		c.Pools = []string{"red", "blue"}
		c.ContainerTemplates = []pvelab.Container{{ID: 9100, Name: "base", Config: values{
			"rootfs": "rbd:4", "mp3": "rbd:1,mp=/base", "net0": "name=eth0,bridge=vmbr0,ip=dhcp", "net1": "name=eth1,bridge=vmbr0",
		}}}
	}
	p := harness.StartProxmox(t, append([]func(*pvelab.Cluster){addTemplate}, edits...)...)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	l := &lab{Proxmox: p, t: t, ctx: ctx, signIn: pveapi.Config{URL: p.URL(), CAFile: p.CAFile()}, journal: t.TempDir()}
	l.signIn.TokenID, l.signIn.TokenSecret = p.Token().TokenID, p.Token().Secret
	return l
}

func (l *lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *lab) files() *storage.Files {
	api, err := pveapi.New(l.signIn)
	l.must(err)
	return storage.New(cluster.New(api, cluster.Options{JournalDir: l.journal}))
}

func (l *lab) engine() *ct.Engine { return ct.New(l.files()) }

func (l *lab) grant(grants ...pvelab.Grant) {
	token, err := l.AddToken("narrow@pve", grants...)
	l.must(err)
	l.signIn.TokenID, l.signIn.TokenSecret = token.TokenID, token.Secret
}

// web is an ordinary container that runs.
func web(edits ...func(*ct.Spec)) ct.Spec {
	spec := specOf(values{
		"hostname": "web", "description": "Managed by a test.", "ostemplate": debian, "memory": "256", "swap": "0", "rootfs": "rbd:8",
		"net0": "name=eth0,bridge=vmbr0,ip=192.0.2.10/24,gw=192.0.2.1", "features": "nesting=1,keyctl=0",
	})
	spec.Nodes, spec.Power, spec.Addresses = []string{"n1"}, guest.Running, guest.AddressWait{IPv4: true, IPv6: true}
	for _, edit := range edits {
		edit(&spec)
	}
	return spec
}

// set claims options and drives, in Proxmox's syntax.
func set(pairs ...string) func(*ct.Spec) {
	return func(s *ct.Spec) {
		for pair := range slices.Chunk(pairs, 2) {
			if key, value := pair[0], pair[1]; config.IsMountKey(key) && value != "" {
				s.Drives[key] = ct.ParseMount(value, 0)
			} else {
				s.Options[key] = value
			}
		}
	}
}

func without(keys ...string) func(*ct.Spec) {
	return func(s *ct.Spec) {
		for _, key := range keys {
			delete(s.Options, key)
			delete(s.Drives, key)
		}
	}
}

func stopped(s *ct.Spec) { s.Power = guest.Stopped }

func stateless(s *ct.Spec) {
	s.Policy = guest.Policy{Store: guest.InNotes, Piecemeal: true, FoundAnew: true}
}

func cloneOf(name string) func(*ct.Spec) {
	return func(s *ct.Spec) {
		s.Source = guest.Source{Name: name, Linked: true}
		delete(s.Options, "ostemplate")
	}
}

// stored is what a later run knows: the record in its stored form, or without a state the id alone.
func (l *lab) stored(c *ct.Container, spec ct.Spec) guest.Ref {
	if spec.Store == guest.InNotes {
		return guest.Ref{VMID: c.VMID}
	}
	record, err := guest.ParseRecord(c.Record.Bytes())
	l.must(err)
	return guest.Ref{VMID: c.VMID, Node: c.Node, Record: record}
}

func (l *lab) create(spec ct.Spec) ct.Result {
	l.t.Helper()
	result, err := l.engine().Create(l.ctx, spec, nil)
	l.must(err)
	l.converged(result.Container, spec)
	return result
}

func (l *lab) update(c *ct.Container, spec ct.Spec) ct.Result {
	l.t.Helper()
	result, err := l.engine().Update(l.ctx, spec, l.stored(c, spec))
	l.must(err)
	l.converged(result.Container, spec)
	return result
}

func (l *lab) preview(c *ct.Container, spec ct.Spec) guest.Plan {
	l.t.Helper()
	engine := l.engine()
	observed, err := engine.Observe(l.ctx, l.stored(c, spec), &spec)
	l.must(err)
	plan, err := engine.Preview(l.ctx, spec, observed)
	l.must(err)
	return plan
}

func (l *lab) refresh(c *ct.Container) (*ct.Container, error) {
	return l.engine().Observe(l.ctx, l.stored(c, ct.Spec{}), nil)
}

// converged asserts that a second plan is empty, that a second run writes nothing, and that a refresh sees no drift.
func (l *lab) converged(c *ct.Container, spec ct.Spec) {
	l.t.Helper()
	equal(l.t, "the second plan", describe(l.preview(c, spec).Steps), "")
	writes := len(l.Writes())
	again, err := l.engine().Update(l.ctx, spec, l.stored(c, spec))
	l.must(err)
	equal(l.t, "the second run's writes", fmt.Sprint(l.Writes()[writes:]), "[]")
	for key, want := range spec.Options {
		equal(l.t, "the match of "+key+" "+c.Option(key), again.Container.Matches(key, want), true)
	}
	for slot, want := range spec.Drives {
		equal(l.t, "the match of "+slot+" "+c.Option(slot), again.Container.DriveMatches(slot, want), true)
	}
	equal(l.t, "unfinished", again.Container.Unfinished, false)
	equal(l.t, "stray volumes", l.strays(), "")
}

// strays lists the volumes that no container has.
func (l *lab) strays() string {
	var known, strays []string
	for _, c := range l.Containers() {
		known = slices.AppendSeq(known, maps.Values(c.Config))
	}
	for _, volume := range l.Volumes() {
		name := volume.ID[strings.LastIndexAny(volume.ID, ":/")+1:]
		if volume.Owner != 0 && volume.Owner != vmTemplate && !strings.Contains(strings.Join(known, ",")+",", name+",") {
			strays = append(strays, volume.ID)
		}
	}
	return strings.Join(strays, " ")
}

func (l *lab) state(c *ct.Container) pvelab.ContainerState {
	state, _ := l.Container(c.VMID)
	return state
}

func (l *lab) byHand(method, path string, params ...string) {
	l.t.Helper()
	_, err := l.Do(method, path, params...)
	l.must(err)
	l.must(l.Settle(l.ctx))
}

func (l *lab) destroy(c *ct.Container) {
	l.t.Helper()
	_, err := l.engine().Destroy(l.ctx, l.stored(c, ct.Spec{}), guest.Removal{})
	l.must(err)
}

// fill writes a file below each path, and holds finds them there.
func (l *lab) fill(c *ct.Container, paths ...string) {
	for _, path := range paths {
		l.must(l.WriteContainerFile(c.VMID, path+"/data", path))
	}
}

func (l *lab) holds(c *ct.Container, paths ...string) {
	l.t.Helper()
	for _, path := range paths {
		content, _ := l.ReadContainerFile(c.VMID, path+"/data")
		equal(l.t, "the data at "+path, content, path)
	}
}

func says(t *testing.T, got any, phrases ...string) {
	t.Helper()
	text := fmt.Sprint(got)
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in: %s", phrase, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
