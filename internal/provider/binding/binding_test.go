package binding

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"firstboot/internal/diag"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/pveapi"
)

type object = tfresource.Object

var unknown = tfresource.Unknown

// table describes a container, in no dialect that exists.
func table() *Section {
	nic := &Section{
		Name: "nic", IsHardware: true, KeyLike: "net0", Locate: func(d *Device) { d.Key = fmt.Sprint("net", d.Index) },
		Args: []*Arg{Text("mac", "").SetsField("hwaddr").KeptIfUnset(), Flag("firewall", "").SetsField("firewall").AsSwitch()},
	}
	limits := &Section{Name: "limits", Args: []*Arg{Number("swap_mb", "").SetsKey("swap")}}
	s := &Section{Children: []*Section{nic, limits}, Args: []*Arg{
		Number("ram", "").SetsKey("memory").AbsentIsDefault().Between(16, 4096).Default("1024"),
		Number("memory", "").SetsKey("memory").AbsentIsDefault(),
		Number("swap", "").SetsKey("swap").FormerlyIgnored("0"),
		Text("tags", "").SetsKey("tags").WrittenAs(Tags).NotInherited(),
		Flag("console", "").SetsKey("console").AsSwitch().KeptIfNeverSet("true"),
		Text("password", "").SetsKey("password").Secret(),
		Number("pause", "Nothing waits.").DoesNothing(),
	}}
	s.Compile(func(key, _ string) string { return map[string]string{"memory": "512", "console": "1"}[key] })
	return s
}

func nics(blocks ...any) tfresource.List { return blocks }

func applied(left Left, declared ...string) History {
	return History{Applied: true, Left: left, Declared: func(key string) bool { return slices.Contains(declared, key) }}
}

func TestPlan(t *testing.T) {
	imported := History{Declared: func(string) bool { return false }}
	older := History{Declared: imported.Declared, IgnoredValues: true}
	for name, c := range map[string]struct {
		prior, config object
		history       History
		// planned and claims hold only what the case is about. A claim of "-" is none.
		planned   object
		claims    map[string]string
		undecided []string
	}{
		"a new guest gets defaults, and drops what is not inherited": {
			config: object{}, planned: object{"ram": "1024", "memory": nil, "console": unknown},
			claims: map[string]string{"memory": "1024", "tags": "", "console": "-", "swap": "-"},
		},
		"another spelling displaces the default": {
			config: object{"memory": "64"}, planned: object{"ram": nil}, claims: map[string]string{"memory": "64"},
		},
		"an unknown spelling may still give way to the default": {
			config: object{"memory": unknown}, planned: object{"ram": unknown}, undecided: []string{"memory"},
		},
		"an unknown block may spell a setting": {
			config: object{"limits": unknown}, planned: object{"swap": unknown}, undecided: []string{"swap"},
		},
		"a default is not imposed on an imported guest": {
			prior: object{"ram": "256"}, config: object{}, history: imported,
			planned: object{"ram": "256"}, claims: map[string]string{"memory": "-"},
		},
		"nor later": {
			prior: object{"ram": "256"}, config: object{}, history: applied(Left{"memory": Inherited}),
			planned: object{"ram": "256"}, claims: map[string]string{"memory": "-"},
		},
		"a removed argument returns to its default": {
			prior: object{"ram": "256"}, config: object{}, history: applied(nil), claims: map[string]string{"memory": "1024"},
		},
		"a removed argument without a default is withdrawn": {
			prior: object{"tags": "a"}, config: object{}, history: applied(nil),
			planned: object{"tags": nil}, claims: map[string]string{"tags": ""},
		},
		"what was never set is kept": {
			prior: object{"console": "false"}, config: object{}, history: applied(nil),
			planned: object{"console": "false"}, claims: map[string]string{"console": "-"},
		},
		"what was once set is undone": {
			prior: object{"console": "false"}, config: object{}, history: applied(nil, "console"),
			planned: object{"console": "true"}, claims: map[string]string{"console": "1"},
		},
		"a value that was ignored stays unsent": {
			prior: object{}, config: object{"swap": "0"}, history: older, claims: map[string]string{"swap": "-"},
		},
		"the same value is sent after an import": {
			prior: object{}, config: object{"swap": "0"}, history: imported, claims: map[string]string{"swap": "0"},
		},
		"a block keeps its identity, and leaves out a default": {
			prior: object{"nic": nics(object{"mac": "AA"})}, config: object{"nic": nics(object{"firewall": "false"})},
			history: applied(nil),
			planned: object{"nic": nics(object{"mac": "AA", "firewall": "false"})},
			claims:  map[string]string{"net0.hwaddr": "-", "net0.firewall": ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := table()
			planned, prior := s.LayOut(c.config), s.LayOut(c.prior)
			c.history.Left = planned.Complete(prior, c.history)
			for name, want := range c.planned {
				if got := planned.Root[name]; !reflect.DeepEqual(got, want) {
					t.Errorf("%s is planned as %v, want %v", name, got, want)
				}
			}
			claimed, undecided := planned.Claims(prior, c.history)
			for name, want := range c.claims {
				b := planned.ByName[name].First()
				if got, isClaimed := claimed[b.Key()][b.Field]; isClaimed == (want == "-") || isClaimed && got != want {
					t.Errorf("the claims on %s are %v, want %q", name, claimed[b.Key()], want)
				}
			}
			if !slices.Equal(undecided, c.undecided) {
				t.Errorf("undecided: %v, want %v", undecided, c.undecided)
			}
		})
	}
}

// guest compares by spelling alone. The token may not see a key that is nil.
type guest map[string]pveapi.Props

func (g guest) FieldsOf(key string) pveapi.Props {
	if fields, isListed := g[key]; isListed {
		return fields
	}
	return pveapi.Props{}
}
func (guest) Meets(Bound, pveapi.Props) bool { return false }
func (guest) Exceeds(Bound) bool             { return false }
func (g guest) Has(d *Device) bool           { return g[d.Key] != nil }

func TestRefresh(t *testing.T) {
	for name, c := range map[string]struct {
		state     object
		guest     guest
		left      Left
		attribute string
		want      any
	}{
		"the user's spelling stays":     {object{"tags": "b, a"}, guest{"tags": {"": "a;b"}}, nil, "tags", "b, a"},
		"until the meaning drifts":      {object{"tags": "b, a"}, guest{"tags": {"": "a"}}, nil, "tags", "a"},
		"absent is Proxmox's default":   {object{"ram": "1024"}, guest{}, nil, "ram", "512"},
		"every spelling shows drift":    {object{"ram": "1024"}, guest{"memory": {"": "64"}}, nil, "memory", "64"},
		"forbidden is not absent":       {object{"tags": "a"}, guest{"tags": nil}, nil, "tags", "a"},
		"what is unclaimed is not read": {object{}, guest{"tags": {"": "a"}}, nil, "tags", nil},
		"what is kept is read":          {object{}, guest{"console": {"": "0"}}, nil, "console", "false"},
		"an unsent value stands":        {object{"swap": "0"}, guest{"swap": {"": "512"}}, Left{"swap": Unsent}, "swap", "0"},
		"a missing device drops its block": {
			object{"nic": nics(object{"mac": "AA"}, object{"mac": "BB"})}, guest{"net1": {"hwaddr": "BB"}}, nil,
			"nic", nics(object{"mac": "BB"}),
		},
	} {
		table().LayOut(c.state).Refresh(c.guest, applied(c.left))
		if got := c.state[c.attribute]; !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestDiagnostics(t *testing.T) {
	for _, c := range []struct {
		config  object
		summary string
	}{
		{object{"ram": "64", "memory": "64", "pause": "0"}, ""},
		{object{"ram": unknown}, ""},
		{object{"ram": "8"}, "Invalid ram"},
		{object{"swap": "0.5"}, "Invalid swap"},
		{object{"ram": "64", "memory": "32"}, "Conflicting arguments"},
		{object{"pause": "5"}, "Some arguments do nothing"},
	} {
		l := table().LayOut(c.config)
		var got string
		for _, d := range append(l.Validate(), l.WarnOfIdle(nil)...) {
			got = cmp.Or(got, d.Summary)
		}
		if got != c.summary {
			t.Errorf("%v: got %q, want %q", c.config, got, c.summary)
		}
	}
}

func TestAMessagePointsAtItsArgumentUnlessThatIsSecret(t *testing.T) {
	l := table().LayOut(object{"memory": "64", "password": "hunter2", "nic": nics(object{})})
	for key, want := range map[string]tfresource.Path{"memory": {"memory"}, "net0": {"nic", 0}, "password": nil, "tags": nil, "": nil} {
		if got := l.Report(nil, []diag.Message{{Key: key}})[0].Path; !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", key, got, want)
		}
	}
}
