package xo_test

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"firstboot/internal/lab/xolab"
)

// fromRelease gives the site the state that commit 13871df wrote for a configuration, with the lab's ids in it,
// and gives a VM that has booted the label and the report that that release left on its own.
func (s *site) fromRelease(name, config string) {
	s.t.Helper()
	s.config(config).Run("apply", "-auto-approve")
	present := s.Resource(vmX)
	state := string(must(os.ReadFile("testdata/13871df-" + name + ".tfstate.json")))
	s.Write("terraform.tfstate", state)
	released := s.Resource(vmX)
	for _, path := range []string{
		"id", "template", "disk.0.sr_id", "disk.0.vdi_id", "disk.0.vbd_id", "network.0.network_id", "network.0.mac_address",
	} {
		state = strings.ReplaceAll(state, released.Text(path), present.Text(path))
	}
	s.Write("terraform.tfstate", state)
	if released.Text("power_state") == "Running" {
		var pool filter
		if err := json.Unmarshal(must(os.ReadFile("testdata/13871df-"+name+".pool.json")), &pool); err != nil {
			s.t.Fatal(err)
		}
		must(s.lab.Call("vdi.set", filter{"id": s.id("VDI", "XO CloudConfigDrive"), "name_description": pool["seed"]}))
		must(s.lab.Call("vm.set", filter{"id": s.vm(), "xenStoreData": onlyTheReport(pool["xenstore"])}))
	}
	s.lab.Writes()
}

func TestTheStateOfAReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	t.Run("done", func(t *testing.T) {
		s := newSite(t, options{})
		s.fromRelease("done", running("echo one"))
		s.PlanIsEmpty()
		s.Apply()
		s.state(status, "done")
		s.doctor(0, "First boot done")
		s.wrote()
	})
	t.Run("failed after a rerun", func(t *testing.T) {
		s := newSite(t, options{})
		s.fromRelease("failed-rerun", running("exit 1"))
		s.ApplyFails("failed in its module scripts-user", "Each run fails until").Omits("will restart")
		s.doctor(1, "First boot failed", "scripts-user")
		s.wrote()
		s.config(running("echo mended")).Apply()
		s.state("id", s.vm(), status, "done")
	})
	t.Run("created halted", func(t *testing.T) {
		s := newSite(t, options{})
		s.fromRelease("halted", running("echo one", halted))
		s.PlanIsEmpty()
		s.refresh().state(status, "pending")
		s.config(running("echo one")).Apply()
		s.state(status, "done")
		s.wrote("vm.start")
	})
	t.Run("created halted, and silent", func(t *testing.T) {
		s := newSite(t, options{cluster: func(c *xolab.Cluster) { c.Templates[0].Traits.NoCloudInit = true }})
		s.fromRelease("halted", running("echo one", halted))
		s.config(running("echo one", "agent_timeout = 1", `first_boot { timeout = "2s" }`)).Apply()
		s.state(status, "unverified")
	})
}

func TestPrivateStateOfANewerReleaseIsRefused(t *testing.T) {
	s := newSite(t, options{})
	s.fromRelease("halted", running("echo one", halted))
	private := must(json.Marshal(map[string][]byte{"firstboot": []byte(`{"version":3}`)}))
	state := must(os.ReadFile(s.Dir + "/terraform.tfstate"))
	s.Write("terraform.tfstate", regexp.MustCompile(`"private":"[^"]*"`).
		ReplaceAllString(string(state), `"private":"`+base64.StdEncoding.EncodeToString(private)+`"`))
	s.PlanFails("A newer release", "version 3")
	s.Run("destroy", "-refresh=false", "-auto-approve").Fails("A newer release")
	s.wrote()
}
