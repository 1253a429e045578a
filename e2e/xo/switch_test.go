package xo_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/xolab"
	"firstboot/internal/migrate"
)

// madeElsewhere is a VM like x that this provider has never seen, and the
// attributes that the old provider's schema and read would give it.
func (s *site) madeElsewhere(running bool) map[string]any {
	var id string
	if err := json.Unmarshal(must(s.lab.Call("vm.create", filter{
		"template": s.id("VM-template", "tpl"), "name_label": "web1", "cloudConfig": "#cloud-config\nhostname: web1\n",
		"existingDisks": filter{"0": filter{"name_label": "root"}}, "VIFs": []filter{{"network": s.id("network", "lan")}},
	})), &id); err != nil {
		s.t.Fatal(err)
	}
	if running {
		must(s.lab.Call("vm.start", filter{"id": id}))
	}
	vbd, vif := s.one("VBD", filter{"VM": id, "position": "0"}), s.one("VIF", filter{"$VM": id})
	return filter{
		"id": id, "name_label": "web1", "name_description": "", "template": s.id("VM-template", "tpl"),
		"cpus": 2, "memory_max": 2 * gib, "cloud_config": "#cloud-config\nhostname: web1\n", "cloud_network_config": nil,
		"affinity_host": "", "auto_poweron": false, "blocked_operations": nil, "cdrom": []any{}, "core_os": false,
		"cpu_cap": 0, "cpu_weight": 0, "exp_nested_hvm": false, "high_availability": "", "host": nil, "hvm_boot_firmware": "bios",
		"installation_method": nil, "ipv4_addresses": []any{}, "ipv6_addresses": []any{}, "resource_set": "", "start_delay": 0,
		"tags": nil, "timeouts": nil, "vga": "std", "videoram": 8,
		"disk": []filter{{
			"attached": running, "name_description": "", "name_label": "root", "position": "0", "size": 10 * gib,
			"sr_id": s.id("SR", "shared"), "vbd_id": vbd.ID(), "vdi_id": vbd["VDI"],
		}},
		"network": []filter{{
			"attached": running, "device": "0", "ipv4_addresses": []any{}, "ipv6_addresses": []any{},
			"mac_address": vif["MAC"], "network_id": vif["$network"],
		}},
	}
}

// migrate does what `firstboot migrate --write` does, and runs the commands that it prints.
func (s *site) migrate() *site {
	s.t.Helper()
	plan := must(migrate.Prepare(s.Dir))
	if err := plan.Write(); err != nil || len(plan.Changes) == 0 {
		s.t.Fatalf("migrating gives %+v and %v", plan, err)
	}
	if _, err := os.Stat(filepath.Join(s.Dir, "terraform.tfstate")); err == nil {
		for _, move := range plan.Moves {
			s.Run("state", "replace-provider", "-auto-approve", move.From, move.To).Succeeds()
		}
	}
	return s
}

func TestTheOldProvidersStatePlansNothing(t *testing.T) {
	t.Parallel()
	for version, old := range []struct {
		config     string
		attributes filter
		lacks      string
	}{
		// The attributes of release 0.15.0.
		{"wait_for_ip = true", filter{"wait_for_ip": true},
			"blocked_operations cdrom exp_nested_hvm host hvm_boot_firmware installation_method start_delay vga videoram"},
		{"", filter{"destroy_cloud_config_vdi_after_boot": false, "power_state": "Running", "clone_type": "fast"}, ""},
		{`power_state = "Halted"`, filter{
			"destroy_cloud_config_vdi_after_boot": false, "power_state": "Halted", "clone_type": "fast", "memory_min": 2 * gib,
			"secure_boot": false, "xenstore": nil, "cores_per_socket": 2, "sockets": 1,
		}, ""},
	} {
		for i, source := range []string{"terra-farm/xenorchestra", "vatesfr/xenorchestra"} {
			cli, registry := harness.Tofu, "registry.opentofu.org/"
			if (version+i)%2 == 1 {
				cli, registry = harness.Terraform, "registry.terraform.io/"
			}
			t.Run(fmt.Sprint("version ", version, " of ", source), func(t *testing.T) {
				s := newSite(t, options{cli: cli})
				attributes := s.madeElsewhere(old.attributes["power_state"] != "Halted")
				maps.Copy(attributes, old.attributes)
				for name := range strings.FieldsSeq(old.lacks) {
					delete(attributes, name)
				}
				required := fmt.Sprintf("terraform {\nrequired_providers {\nxenorchestra = { source = %q }\n}\n}\n", source)
				s.config(required + x("", old.config))
				s.Write("terraform.tfstate", stateFile(registry+source, version, attributes))
				s.migrate().PlanIsEmpty()
				s.wrote()
			})
		}
	}
}

func stateFile(provider string, version int, attributes filter) string {
	return string(must(json.Marshal(filter{
		"version": 4, "terraform_version": "1.3.8", "serial": 1, "lineage": "old", "resources": []filter{{
			"mode": "managed", "type": "xenorchestra_vm", "name": "x", "provider": fmt.Sprintf("provider[%q]", provider),
			"instances": []filter{{
				"schema_version": version, "attributes": attributes,
				"private": []byte(`{"e2bfb730-ecaa-11e6-8f88-34363bc7c4c0":{"create":300000000000},"schema_version":"1"}`),
			}},
		}},
	})))
}

func TestAnImportChangesNothing(t *testing.T) {
	s := newSite(t, options{})
	id := s.madeElsewhere(true)["id"].(string)
	must(s.lab.Call("disk.create", filter{"vm": id, "sr": s.id("SR", "shared"), "name": "csi", "size": gib}))
	s.config(x("", `cloud_init { on_change = "replace" }`))
	s.Run("import", vmX, "nothing").Fails(`no VM with the id "nothing"`)
	s.Run("import", vmX, id).Succeeds()
	s.Apply().Says("only recorded", "keeps devices that leave its state", `disk "csi"`)
	s.wrote()
	s.state("id", id)
	s.Destroy()
	s.count("VDI", filter{"name_label": "csi"}, 1)
}

// A server this old does not record a VM's template, and importers make one up.
func TestAnImportNeedsNoTemplate(t *testing.T) {
	s := newSite(t, options{cluster: func(c *xolab.Cluster) { c.Version = xolab.Legacy }})
	id := s.madeElsewhere(true)["id"].(string)
	s.config(x("@VM-template:tpl", `"template"`, "", "lifecycle { ignore_changes = [template] }") +
		fmt.Sprintf("import {\nto = %s\nid = %q\n}", vmX, id)).Apply().Says("1 imported, 0 added")
	s.wrote()
}
