package ct_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"firstboot/internal/diag"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
)

type values = map[string]string

const (
	root  = "rbd:vm-100-disk-0,size=8G"
	diskA = "rbd:vm-100-disk-1,mp=/a,size=2G"
	diskB = "rbd:vm-100-disk-2,mp=/b,size=3G"
	nic   = "name=eth0,bridge=vmbr0,hwaddr=BC:24:11:00:00:01,ip=dhcp,type=veth"
)

// specOf reads options and drives in Proxmox's syntax.
func specOf(claims values) ct.Spec {
	var spec ct.Spec
	spec.Exclusive, spec.Options, spec.Drives = true, values{}, drives{}
	for key, value := range claims {
		set(key, value)(&spec)
	}
	return spec
}

func survey() *cluster.Survey {
	s := &cluster.Survey{Nodes: map[string]bool{"n1": true, "n2": true}, Identity: "root@pam!ci", Storages: map[string]cluster.Storage{}}
	for _, store := range []cluster.Storage{
		{Name: "rbd", Type: "rbd", Shared: true},
		{Name: "lvm", Type: "lvmthin"},
		{Name: "here", Type: "lvmthin", Nodes: []string{"n1"}},
		{Name: "there", Type: "lvmthin", Nodes: []string{"n2"}},
		{Name: "zfs", Type: "zfspool", Nodes: []string{"n2"}},
	} {
		store.Content = []string{"rootdir"}
		s.Storages[store.Name] = store
	}
	return s
}

// planCase is a running container with a root, whose last apply declared all that it has but the foreign keys.
type planCase struct {
	has, live values
	foreign   []string
	// detached are mount points that were declared once, and are unused now.
	detached values
	want     values
	edit     func(*ct.Spec)
	// steps are written with the new values of their changes. note is the summary of a message, and an error's unless there are steps.
	steps, note string
}

func (c planCase) plan() guest.Plan {
	has := values{"rootfs": root, "hostname": "web", "unprivileged": "1", "memory": "512", "digest": "d"}
	maps.Copy(has, c.has)
	record := guest.Record{Managed: true, Disks: map[string]guest.DiskRecord{}}
	record.Declared = config.KeysWhere(has, func(key string) bool { return !slices.Contains(c.foreign, key) })
	for _, slot := range slices.Concat(record.Declared, config.SortedKeys(c.detached)) {
		if value := has[slot] + c.detached[slot]; config.IsMountKey(slot) {
			record.Disks[slot] = guest.DiskRecord{Value: value, Size: ct.ParseMount(value, 100).Size}
		}
	}
	g := ct.Kind.New(guest.Ref{VMID: 100, Node: "n1", Record: record}, has, c.live)
	g.Power = guest.Running
	spec := specOf(c.want)
	spec.Power = guest.Running
	if c.edit != nil {
		c.edit(&spec)
	}
	return ct.NewPlan(guest.Observed{Guest: g, Survey: survey()}, spec)
}

func describe(steps []guest.Step) string {
	var texts []string
	for _, step := range steps {
		words := []string{step.Summary}
		for _, change := range step.Changes {
			words = append(words, change.Key+"="+change.To)
		}
		texts = append(texts, strings.Join(words, " "))
	}
	return strings.Join(texts, "; ")
}

func checkPlans(t *testing.T, cases map[string]planCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			plan := c.plan()
			refusal := diag.Refusal(plan.Notes)
			if c.steps == "" && c.note != "" {
				says(t, refusal, c.note)
				return
			}
			if refusal != nil {
				t.Fatal(refusal)
			}
			equal(t, "the plan", describe(plan.Steps), c.steps)
			says(t, plan.Notes, c.note)
			restarts := slices.ContainsFunc(plan.Steps, func(step guest.Step) bool { return step.Restarts })
			equal(t, "the announcement of a restart", strings.Contains(fmt.Sprint(plan.Notes), "will restart"), restarts)
		})
	}
}

func restarting(steps string) string { return "shut down; " + steps + "; start" }

func noRestart(s *ct.Spec) { s.NoRestart = true }

func piecemeal(s *ct.Spec) { s.Exclusive, s.Piecemeal = false, true }

func on(node string) func(*ct.Spec) { return func(s *ct.Spec) { s.Nodes = []string{node} } }

func TestOptionsAreComparedByMeaning(t *testing.T) {
	checkPlans(t, map[string]planCase{
		"other spellings": {
			has:  values{"tags": "a;b", "description": "x\n", "nameserver": "192.0.2.1 192.0.2.2", "features": "nesting=true"},
			want: values{"tags": "B,a", "description": "x", "nameserver": "192.0.2.1,192.0.2.2", "features": "nesting=1"},
		},
		"defaults":        {want: values{"tty": "2", "cmode": "tty", "console": "true", "swap": "0", "features": "keyctl=0,fuse=0,mount="}},
		"a MAC's case":    {has: values{"net0": nic}, want: values{"net0": "hwaddr=bc:24:11:00:00:01"}},
		"required keys":   {has: values{"ostype": "debian"}, want: values{"ostype": "", "hostname": "", "memory": ""}},
		"what others set": {has: values{"cmode": "console"}, foreign: []string{"cmode"}},
		"once declared":   {has: values{"cores": "2"}, steps: "configure cores="},
		"a NIC keeps its MAC": {
			has: values{"net0": nic}, want: values{"net0": "bridge=vmbr1,hwaddr="},
			steps: "configure net0=bridge=vmbr1,hwaddr=BC:24:11:00:00:01,ip=dhcp,name=eth0,type=veth",
		},
		"a NIC gets a name": {want: values{"net1": "bridge=vmbr0"}, steps: "configure net1=bridge=vmbr0,name=eth1"},
	})
}

func TestOnlyWhatWouldStayPendingRestarts(t *testing.T) {
	pending := planCase{has: values{"tty": "4"}, live: values{"tty": "3"}}
	with := func(c planCase, want values, edit func(*ct.Spec), steps string) planCase {
		c.want, c.edit, c.steps = want, edit, steps
		return c
	}
	checkPlans(t, map[string]planCase{
		"resources":         {want: values{"cores": "2", "memory": "64", "swap": "8"}, steps: "configure cores=2 memory=64 swap=8"},
		"a host name":       {want: values{"hostname": "db"}, steps: "configure hostname=db"},
		"a NIC goes":        {has: values{"net1": nic}, steps: "configure net1="},
		"the eleventh goes": {has: values{"net10": nic}, steps: restarting("configure net10=")},
		"a name server":     {want: values{"nameserver": "192.0.2.1"}, steps: restarting("configure nameserver=192.0.2.1")},
		"nesting":           {want: values{"features": "nesting=1,keyctl=0"}, steps: restarting("configure features=nesting=1")},
		"without leave":     {want: values{"tty": "1"}, edit: noRestart, steps: "configure tty=1", note: "waits for a restart"},
		"an unknown node": {
			want: values{"cores": "2"}, edit: func(s *ct.Spec) { s.Undecided.Nodes = true },
			steps: "configure cores=2", note: "may restart",
		},
		"left pending":   with(pending, values{"tty": "4"}, nil, "shut down; start"),
		"taken back":     with(pending, values{"tty": "3"}, nil, "configure tty=3"),
		"another task's": with(pending, nil, piecemeal, ""),
	})
}

func TestWhatOnlyRootMaySetIsRefused(t *testing.T) {
	const bind = "/srv/host,mp=/mnt"
	checkPlans(t, map[string]planCase{
		"a feature":       {want: values{"features": "nesting=1,keyctl=1"}, note: "pct set 100 --features 'keyctl=1,nesting=1'"},
		"its removal":     {has: values{"features": "fuse=1"}, note: "pct set 100 --delete features"},
		"when privileged": {has: values{"unprivileged": ""}, want: values{"features": "nesting=1"}, note: "a privileged container"},
		"a bind mount":    {want: values{"mp0": bind}, note: "Only root@pam may set mp0"},
		"a device":        {want: values{"dev0": "/dev/net/tun"}, note: "Only root@pam may set dev0"},
		"a hook script":   {want: values{"hookscript": "local:snippets/h.sh"}, note: "Sign in as root@pam with a password"},
		"set by hand":     {has: values{"mp0": bind, "features": "fuse=1"}, want: values{"mp0": bind, "features": "fuse=1,mknod=0"}},
		"a bind goes":     {has: values{"mp0": bind}, steps: restarting("configure mp0=")},
		"nesting goes":    {has: values{"features": "keyctl=0,nesting=1"}, steps: restarting("configure features=keyctl=0")},
	})
}

func TestMountPointsKeepTheirData(t *testing.T) {
	one, both := values{"mp0": diskA}, values{"mp0": diskA, "mp1": diskB}
	const a, b = "rbd:2,mp=/a", "rbd:3,mp=/b"
	checkPlans(t, map[string]planCase{
		"as they are":   {has: both, want: values{"rootfs": "rbd:8", "mp0": "rbd:2,mp=/a/,backup=0", "mp1": b}},
		"added":         {want: values{"mp0": "rbd:0.5,mp=/a,backup=1"}, steps: "configure mp0=rbd:0.5,backup=1,mp=/a"},
		"grown":         {has: one, want: values{"mp0": "rbd:4,mp=/a"}, steps: "grow a volume mp0=4G"},
		"a larger root": {want: values{"rootfs": "rbd:9"}, steps: "grow a volume rootfs=9G"},
		"shrunk":        {has: one, want: values{"mp0": "rbd:1,mp=/a"}, note: "cannot shrink"},
		"moved":         {has: one, want: values{"mp0": "lvm:4,mp=/a"}, steps: restarting("move a volume mp0=lvm; grow a volume mp0=4G")},
		"moved live":    {has: one, want: values{"mp0": "lvm:2,mp=/a"}, edit: noRestart, note: "needs a restart"},
		"swapped":       {has: both, want: values{"mp0": b, "mp1": a}, steps: restarting("configure mp0=" + diskB + " mp1=" + diskA)},
		"swapped live":  {has: both, want: values{"mp0": b, "mp1": a}, edit: noRestart, note: "needs a restart"},
		"the first of two goes": {
			has: both, want: values{"mp0": b}, steps: restarting("configure mp1= mp0=" + diskB), note: "will be detached",
		},
		"one comes first": {has: one, want: values{"mp0": b, "mp1": a}, steps: restarting("configure mp0=" + b + " mp1=" + diskA)},
		"another path": {
			has: one, want: values{"mp0": "rbd:2,mp=/c"}, note: "changes its path",
			steps: restarting("configure mp0=rbd:vm-100-disk-1,mp=/c,size=2G"),
		},
		"comes back": {
			has: values{"unused0": "rbd:vm-100-disk-1"}, foreign: []string{"unused0"}, detached: one, want: values{"mp3": a},
			steps: "configure mp3=" + diskA, note: "comes back",
		},
		"beside an unknown one": {
			has: values{"unused0": "rbd:vm-100-disk-1"}, want: values{"mp0": a}, steps: "configure mp0=" + a, note: "beside a detached one",
		},
		"a pending edit is applied first": {
			has: values{"mp0": diskA + ",ro=1"}, live: one, want: values{"mp0": "lvm:2,mp=/a,ro=1"},
			steps: restarting("configure mp0=" + diskA + ",ro=1; move a volume mp0=lvm"),
		},
		"undeclared":        {has: both, foreign: []string{"mp1"}, want: values{"mp0": a}},
		"into its slot":     {has: both, foreign: []string{"mp1"}, want: values{"mp1": a}, note: "The slot is not free"},
		"into its place":    {has: both, foreign: []string{"mp1"}, want: values{"mp0": a, "mp1": "rbd:3,mp=/c"}, note: "not free"},
		"declared as it is": {has: both, foreign: []string{"mp1"}, want: values{"mp0": a, "mp1": b}},
		"two had its path": {
			has: values{"unused0": "rbd:vm-100-disk-1", "unused1": "lvm:vm-100-disk-0"}, foreign: []string{"unused0", "unused1"},
			detached: values{"mp0": diskA, "mp1": "lvm:vm-100-disk-0,mp=/a,size=2G"},
			want:     values{"mp0": a}, note: "Several detached volumes",
		},
		"over its path":      {has: one, foreign: []string{"mp0"}, want: values{"mp1": a}, note: "have one path"},
		"detached by a task": {has: both, want: values{"mp0": ""}, edit: piecemeal, steps: restarting("configure mp0=")},
		"no path":            {want: values{"mp0": "rbd:1"}, note: "needs a path"},
		"no size":            {want: values{"mp0": "rbd:0,mp=/a"}, note: "needs a size"},
		"no such storage":    {want: values{"mp0": "there:1,mp=/a"}, note: "Unusable storage there"},
		"a quota":            {want: values{"mp0": a + ",quota=1"}, note: "Quotas need a privileged container"},
		"another root":       {want: values{"rootfs": "rbd:vm-7-disk-0"}, note: "The root cannot be exchanged"},
		"added under protection": {
			has: values{"protection": "1"}, want: values{"protection": "1", "mp0": a},
			steps: "lift the protection protection=0; configure mp0=" + a + "; protect protection=1",
		},
		"detached under protection": {has: values{"protection": "1", "mp0": diskA}, want: values{"protection": "1"}, note: "is protected"},
	})
}

func TestMigration(t *testing.T) {
	const bind = "/srv/host,mp=/mnt"
	local := values{"rootfs": "here:vm-100-disk-0,size=8G"}
	cases := map[string]planCase{
		"in restart mode":    {steps: "migrate node=n2"},
		"with one restart":   {want: values{"tty": "1"}, steps: restarting("migrate node=n2; configure tty=1")},
		"a local path":       {has: values{"mp0": bind}, want: values{"mp0": bind}, note: "blocks migration"},
		"a path that goes":   {has: values{"mp0": bind}, steps: restarting("configure mp0=; migrate node=n2")},
		"a shared path":      {has: values{"mp0": bind + ",shared=1"}, want: values{"mp0": bind + ",shared=1"}, steps: "migrate node=n2"},
		"a missing storage":  {has: local, note: "Unusable storage here"},
		"to shared storage":  {has: local, want: values{"rootfs": "rbd:8"}, steps: restarting("move a volume rootfs=rbd; migrate node=n2")},
		"to its own storage": {has: local, want: values{"rootfs": "there:8"}, steps: restarting("migrate node=n2")},
		"off shared storage": {want: values{"rootfs": "zfs:8"}, steps: restarting("migrate node=n2; move a volume rootfs=zfs")},
		"to ZFS":             {has: local, want: values{"rootfs": "zfs:8"}, note: "ZFS sends to ZFS alone"},
		"a linked clone":     {has: values{"rootfs": "lvm:base-9-disk-0/vm-100-disk-0,size=8G"}, note: "cannot leave its node"},
	}
	for name, c := range cases {
		c.edit = on("n2")
		cases[name] = c
	}
	cases["without leave"] = planCase{edit: func(s *ct.Spec) { s.Nodes, s.NoRestart = []string{"n2"}, true }, note: "needs a restart"}
	checkPlans(t, cases)
}

func TestCheck(t *testing.T) {
	for problem, claims := range map[string]values{
		"not a DNS name":          {"hostname": "a_b"},
		"between 16 and":          {"memory": "8"},
		"5 characters":            {"password": "abc"},
		"not an OpenSSH":          {"ssh-public-keys": "nonsense"},
		"not a volume id":         {"ostemplate": "debian.tar.zst"},
		"not one of tty":          {"cmode": "serial"},
		"prefix length":           {"net0": "ip=192.0.2.5"},
		"unicast":                 {"net0": "hwaddr=01:00:00:00:00:01"},
		"is named eth0 too":       {"net0": "name=eth0", "net1": "name=eth0"},
		"is number 31":            {"net32": "name=eth0"},
		"any of nesting":          {"features": "nested=1"},
		"never changed or":        {"unused0": ""},
		"no such slot":            {"mp256": "rbd:1,mp=/a"},
		"cannot hold . or ..":     {"mp0": "rbd:1,mp=/a/../b"},
		"root has no option":      {"rootfs": "rbd:1,backup=1"},
		"the mount options are":   {"mp0": "rbd:1,mp=/a,mountoptions=sync"},
		"neither a volume id nor": {"mp0": "srv,mp=/a"},
	} {
		says(t, diag.Refusal(ct.Check(specOf(claims))), problem)
	}
	good := values{"net0": "ip=manual,ip6=auto,tag=", "mp0": "/srv,mp=/a,mountoptions=noatime;nosuid", "features": "mount=nfs;cifs"}
	equal(t, "the refusal of a good one", diag.Refusal(ct.Check(specOf(good))), nil)
}

func TestParseMount(t *testing.T) {
	for text, want := range map[string]string{
		"zfs:subvol-100-disk-0,size=8G":                 "disk",
		"zfs:basevol-9-disk-0/subvol-100-disk-0":        "disk",
		"files:100/base-100-disk-0.raw":                 "disk",
		"volume=rbd:8,mp=/a":                            "disk",
		"zfs:subvol-101-disk-0":                         "passthrough",
		"/mnt/vm-100-disk-0,mp=/a":                      "passthrough",
		"/srv/cloudinit,mp=/var/lib/cloud/seed/nocloud": "passthrough",
	} {
		equal(t, text, string(ct.ParseMount(text, 100).Kind), want)
	}
}

func TestAddressesStayKnownUnlessTheyCanChange(t *testing.T) {
	static := values{"net0": "ip=192.0.2.5/24", "memory": "64"}
	for name, c := range map[string]struct {
		after values
		want  string
	}{
		"memory":      {values{"net0": "ip=192.0.2.5/24", "memory": "128"}, "false 192.0.2.5 true"},
		"an address":  {values{"net0": "ip=192.0.2.6/24"}, "true 192.0.2.6 true"},
		"a lease too": {values{"net0": "ip=192.0.2.5/24", "net1": "ip=dhcp"}, "true 192.0.2.5 false"},
		"no NIC":      {nil, "true  false"},
	} {
		before, after := specOf(static), specOf(c.after)
		before.Addresses.IPv4, after.Addresses.IPv4 = true, true
		got := ct.MayChange(before, after)
		equal(t, name, fmt.Sprintf("%t %s %t", got.Addresses, got.Static.IPv4, got.OnlyStatic), c.want)
	}
}
