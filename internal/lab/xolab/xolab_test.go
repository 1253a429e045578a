package xolab

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"firstboot/internal/lab/modelguest"
	"firstboot/internal/poll"
)

// wire speaks to the lab with no client library between.
type wire struct {
	t      *testing.T
	lab    *Server
	socket *websocket.Conn
	events []fields
}

func connect(t *testing.T, adjust func(*Cluster)) *wire {
	t.Helper()
	cluster := Default()
	cluster.CacheLag, cluster.CloneTime = time.Millisecond, 0
	cluster.Users = []User{{Name: "ops", Password: "ops", PoolRole: "admin"}, {Name: "guest", Password: "guest"}}
	if adjust != nil {
		adjust(&cluster)
	}
	runtime := modelguest.New(modelguest.Options{})
	lab, err := Start(cluster, runtime)
	if err != nil {
		t.Fatal(err)
	}
	socket, _, err := websocket.Dial(t.Context(), lab.URL()+"/api/", nil) //nolint:bodyclose // the library closes it
	if err != nil {
		t.Fatal(err)
	}
	socket.SetReadLimit(-1)
	t.Cleanup(func() {
		_ = socket.CloseNow()
		if err := errors.Join(lab.Close(), runtime.Close()); err != nil {
			t.Error(err)
		}
	})
	w := &wire{t: t, lab: lab, socket: socket}
	w.ok("session.signIn", fields{"email": AdminUser, "password": AdminPassword})
	return w
}

func (w *wire) read() fields {
	_, message, err := w.socket.Read(w.t.Context())
	if err != nil {
		w.t.Fatal(err)
	}
	return decode(message)
}

func (w *wire) call(method string, params fields) fields {
	request := encode(fields{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
	if err := w.socket.Write(w.t.Context(), websocket.MessageText, request); err != nil {
		w.t.Fatal(err)
	}
	for {
		message := w.read()
		if message.has("id") {
			return message
		}
		w.events = append(w.events, message.object("params"))
	}
}

func (w *wire) ok(method string, params fields) fields {
	w.t.Helper()
	reply := w.call(method, params)
	if reply.has("error") {
		w.t.Fatalf("%s: %v", method, reply["error"])
	}
	return reply
}

func (w *wire) refused(method string, params fields, code int64, message string) {
	w.t.Helper()
	if got := w.call(method, params).object("error"); got.number("code") != code || !strings.Contains(got.text("message"), message) {
		w.t.Errorf("%s %v: got %v, want code %d and %q", method, params, got, code, message)
	}
}

func (w *wire) one(kind string, filter fields) Object {
	w.t.Helper()
	found := w.lab.Objects(kind, filter)
	if len(found) != 1 {
		w.t.Fatalf("%d objects of type %s match %v", len(found), kind, filter)
	}
	return found[0]
}

func (w *wire) create(params fields) string {
	w.t.Helper()
	params["template"], params["name_label"] = w.one("VM-template", nil).ID(), "web"
	return w.ok("vm.create", params).text("result")
}

func (w *wire) rootDisk(vm string) string {
	return w.one("VBD", fields{"VM": vm, "position": "0"}).Text("VDI")
}

func TestRefusals(t *testing.T) {
	w := connect(t, nil)
	vm := w.create(fields{})
	w.refused("vm.teleport", nil, -32601, "method not found")
	w.refused("vm.set", fields{"id": vm, "tags": []string{"a"}}, 10, "invalid parameters")
	w.refused("vm.set", fields{"id": vm, "name_label": ""}, 10, "invalid parameters")
	w.refused("vm.set", fields{"id": vm, "CPUs": "2"}, 10, "invalid parameters")
	w.refused("vm.set", fields{"id": "nothing"}, 1, "no such")
	w.refused("vm.set", fields{"id": vm, "memoryMin": mib}, -32000, "MEMORY_CONSTRAINT_VIOLATION")
	w.refused("vdi.set", fields{"id": w.rootDisk(vm), "size": gib}, 10, "below the current size")
	w.ok("vm.start", fields{"id": vm})
	w.refused("vm.start", fields{"id": vm}, 13, "VM state is running but should be halted")
	w.refused("vdi.set", fields{"id": w.rootDisk(vm), "size": 20 * gib}, 17, "VDI in use")
	w.refused("vm.set", fields{"id": vm, "memoryMax": 4 * gib}, -32000, "Cannot change memory on running VM")
	w.refused("vm.set", fields{"id": vm, "CPUs": 4}, 13, "should be halted")
	w.ok("vm.set", fields{"id": vm, "blockedOperations": fields{"destroy": true}})
	w.refused("vm.delete", fields{"id": vm}, 5, "protected from accidental deletion")
	w.refused("session.signIn", fields{"token": "wrong"}, 3, "invalid credentials")
}

func TestUsersAreHeldToTheirRightsAndSeeMaskedErrors(t *testing.T) {
	w := connect(t, nil)
	vm := w.create(fields{})
	w.ok("session.signIn", fields{"email": "ops", "password": "ops"})
	w.refused("vm.set", fields{"id": vm, "memoryMin": mib}, -32000, "unknown error from the peer")
	w.refused("vm.set", fields{"id": vm, "resourceSet": nil}, 2, "not enough permissions")
	w.ok("session.signIn", fields{"email": "guest", "password": "guest"})
	w.refused("vm.start", fields{"id": vm}, 2, "not enough permissions")
	if found := w.ok("xo.getAllObjects", fields{"filter": fields{"id": vm}}).object("result"); len(found) != 1 {
		t.Errorf("reads are not filtered by rights, yet got %v", found)
	}
}

func TestTheCacheTrailsThePool(t *testing.T) {
	w := connect(t, func(c *Cluster) { c.CacheLag = time.Hour })
	vm := w.create(fields{"cloudConfig": "#cloud-config\n"})
	w.ok("tag.add", fields{"id": vm, "tag": "blue"})
	if found := w.ok("xo.getAllObjects", fields{"filter": fields{"tags": []string{"blue"}}}).object("result"); len(found) != 0 {
		t.Errorf("the cache knows the tag already: %v", found)
	}
	w.refused("vdi.delete", fields{"id": w.one("VDI", fields{"name_label": "XO CloudConfigDrive"}).ID()}, 1, "no such VDI")
}

func TestADisconnectedPoolExits(t *testing.T) {
	w := connect(t, nil)
	pool := w.one("pool", nil).ID()
	w.lab.SetFaults(Faults{Disconnected: true})
	if found := w.ok("xo.getAllObjects", nil).object("result"); len(found) != 0 {
		t.Errorf("%d objects are still listed", len(found))
	}
	if !slices.ContainsFunc(w.events, func(e fields) bool { return e.text("type") == "exit" && e.object("items").has(pool) }) {
		t.Errorf("no exit event for the pool in %v", w.events)
	}
}

func TestTheBlankDriveStrikesOnlyAwayFromTheMaster(t *testing.T) {
	for host, wantBlank := range map[string]bool{"xcp1": false, "xcp2": true} {
		w := connect(t, func(c *Cluster) { c.Faults.BlankDrive = true })
		local := w.one("SR", fields{"tags": []string{host}}).ID()
		w.create(fields{"cloudConfig": "#cloud-config\nhostname: {name}%\n", "existingDisks": fields{"0": fields{"$SR": local}}})
		content, err := w.lab.DiskContent(w.one("VDI", fields{"name_label": "XO CloudConfigDrive"}).ID())
		if err != nil {
			t.Fatal(err)
		}
		if blank := !bytes.Contains(content, []byte("hostname: {name}%")); blank != wantBlank || len(content) != configDriveSize {
			t.Errorf("on %s: blank is %t, with %d bytes", host, blank, len(content))
		}
	}
}

func TestCreateSwallowsABootFailureAndShowsStaleAddresses(t *testing.T) {
	w := connect(t, func(c *Cluster) { c.Faults = Faults{BootFailure: true, StaleAddresses: true} })
	vm := w.create(fields{"bootAfterCreate": true})
	w.refused("vm.start", fields{"id": vm}, -32000, "HOST_NOT_ENOUGH_FREE_MEMORY")
	w.one("VM", fields{"power_state": halted, "addresses": fields{"0/ipv4/0": StaleAddress}})
}

func TestLegacyLacksXenstoreAndBootsFromTheNetworkFirst(t *testing.T) {
	w := connect(t, func(c *Cluster) { c.Version = Legacy })
	vm := w.create(fields{})
	w.refused("vm.set", fields{"id": vm, "xenStoreData": fields{"a": "b"}}, 10, "invalid parameters")
	if got := w.one("VM", fields{"boot": fields{"order": "ncd"}}); got["xenStoreData"] != nil || got["creation"] != nil {
		t.Errorf("5.109 has neither xenStoreData nor creation: %v", got)
	}
}

func TestLegacyFindsNoObjectWithAnEmptyID(t *testing.T) {
	w := connect(t, func(c *Cluster) { c.Version = Legacy })
	zeros := fields{"string": "", "text": "", "integer": 1, "array": []string{}, "object": fields{}, "boolean": false}
	for name, m := range w.lab.methods {
		params := fields{}
		for name, p := range parseSignature(m.params).members {
			if p.choices != nil {
				params[name] = p.choices[0]
			} else if !p.optional {
				params[name] = zeros[p.types[0]]
			}
		}
		if len(m.objects) > 0 {
			w.refused(name, params, 1, "no such")
		}
	}
}

// start starts a VM, and waits until the pool shows something of it.
func (w *wire) start(vm string, shows func(Object) bool) Object {
	w.t.Helper()
	w.ok("vm.start", fields{"id": vm})
	var seen Object
	if err := poll.Until(w.t.Context(), func() (bool, error) {
		seen = w.one("VM", fields{"id": vm})
		return shows(seen), nil
	}); err != nil {
		w.t.Fatal(err)
	}
	return seen
}

func hasTools(vm Object) bool { return vm["managementAgentDetected"] == true }

func TestGuestToolsNeedNoCloudInit(t *testing.T) {
	w := connect(t, func(c *Cluster) { c.Templates[0].Traits.NoCloudInit = true })
	if vm := w.start(w.create(fields{}), hasTools); vm["pvDriversDetected"] != true {
		t.Errorf("it has tools without drivers: %v", vm)
	}
}

func TestTheReporterNeedsNoGuestTools(t *testing.T) {
	w := connect(t, func(c *Cluster) { c.Templates[0].Traits.NoAgent = true })
	vm := w.start(w.create(fields{"cloudConfig": "#cloud-boothook\n# firstboot/2\n"}), func(vm Object) bool {
		return strings.Contains(vm.Text("xenStoreData"), "state=finished")
	})
	if hasTools(vm) {
		t.Errorf("it has tools: %v", vm)
	}
}

func TestAnEmptyCDDriveCannotBePlugged(t *testing.T) {
	w := connect(t, func(c *Cluster) { c.ISOs = []string{"tools.iso"} })
	vm := w.create(fields{})
	drive := func() fields { return fields{"id": w.one("VBD", fields{"VM": vm, "is_cd_drive": true}).ID()} }
	w.ok("vbd.delete", drive())
	w.start(vm, hasTools)
	w.ok("vm.insertCd", fields{"id": vm, "cd_id": w.one("VDI", fields{"name_label": "tools.iso"}).ID()})
	w.ok("vm.ejectCd", fields{"id": vm})
	if _, err := w.lab.Call("vbd.connect", drive()); !strings.Contains(fmt.Sprint(err), "cannot be plugged") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestOneOfManyStartsWins(t *testing.T) {
	w := connect(t, nil)
	vm := w.create(fields{})
	const starts = 20
	results := make(chan error)
	for range starts {
		go func() {
			_, err := w.lab.Call("vm.start", fields{"id": vm})
			results <- err
		}()
	}
	outcomes := map[string]int{}
	for range starts {
		outcomes[fmt.Sprint(<-results)]++
	}
	if outcomes["<nil>"] != 1 || outcomes["VM state is running but should be halted"] != starts-1 {
		t.Errorf("got %v", outcomes)
	}
}

func TestTheLogIsBoundedAndKeepsNoPassword(t *testing.T) {
	var s Server
	for i := range keptWrites + 1 {
		s.logWrite(Request{"user.create", fields{"n": i, "password": "hidden"}})
	}
	s.logWrite(Request{"session.signIn", fields{"token": "hidden"}})
	if writes := s.Writes(); len(writes) != keptWrites || writes[0].Params["n"] != 1 || strings.Contains(fmt.Sprint(writes), "hidden") {
		t.Errorf("%d writes, from %v to %v", len(writes), writes[0], writes[len(writes)-1])
	}
}

func TestExportsAreVHDsThatQEMUReads(t *testing.T) {
	qemuImg, err := exec.LookPath("qemu-img")
	if err != nil {
		t.Skip("qemu-img is not installed")
	}
	raw := make([]byte, 3*vhdBlock)
	copy(raw[700:], "first block")
	copy(raw[2*vhdBlock+9:], "third block")
	vhd, converted := filepath.Join(t.TempDir(), "disk.vhd"), filepath.Join(t.TempDir(), "disk.raw")
	if err := os.WriteFile(vhd, dynamicVHD(raw), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command(qemuImg, "convert", "-f", "vpc", "-O", "raw", vhd, converted).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if got, _ := os.ReadFile(converted); !bytes.Equal(got, raw) {
		t.Errorf("qemu-img read %d bytes that differ from the %d written", len(got), len(raw))
	}
}

func TestValidateNamesTheField(t *testing.T) {
	for path, spoil := range map[string]func(*Cluster){
		"version":               func(c *Cluster) { c.Version = "6" },
		"hosts":                 func(c *Cluster) { c.Hosts = nil },
		"srs.1.host":            func(c *Cluster) { c.SRs[1].Host = "xcp9" },
		"templates.0.sr":        func(c *Cluster) { c.Templates[0].SR = "nas" },
		"templates.0.disks_gib": func(c *Cluster) { c.Templates[0].DisksGiB = []int64{0} },
		"users.0.pool_role":     func(c *Cluster) { c.Users = []User{{"a", "b", "owner"}} },
	} {
		cluster := Default()
		spoil(&cluster)
		if got, ok := errors.AsType[*FieldError](cluster.Validate()); !ok || strings.Join(got.Path, ".") != path {
			t.Errorf("got %v, want a fault at %s", got, path)
		}
	}
}
