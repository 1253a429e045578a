package e2e

import (
	"crypto/sha512"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

func TestPoolResource(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) { c.Pools = []string{"old"} })
	pool := harness.Resource("resource \"proxmox_pool\" \"team\" {\n  poolid = \"team\"\n}")
	vm := harness.BaseVM.With(`pool = proxmox_pool.team.poolid`)
	assertPoolHas := func(want string) {
		t.Helper()
		if data, err := lab.Do(http.MethodGet, "/pools/team"); err != nil || !strings.Contains(string(data), want) {
			t.Errorf("the pool is %s (%v), want %q in it", data, err, want)
		}
	}
	w := lab.Workspace(harness.Tofu)
	w.Resources(pool, vm).Apply()
	assertPoolHas("Managed by Terraform.")
	assertPoolHas("qemu/100")
	w.Resources(pool.With(`comment = "Ours" ; timeouts { default = "1m" }`), vm).Apply()
	assertPoolHas("Ours")
	w.Destroy()
	if _, err := lab.Do(http.MethodGet, "/pools/team"); err == nil {
		t.Error("the pool is still there")
	}

	w.Resources(pool.With(`poolid = "old"`)).ApplyFails("import it as pools/old")
	w.Run("import", "proxmox_pool.team", "pools/old").Succeeds()
	w.PlanIsEmpty()
}

func TestStorageISOResource(t *testing.T) {
	t.Parallel()
	const content = "an installer"
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/a.iso" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, content)
	}))
	defer mirror.Close()
	iso := harness.Resource("resource \"proxmox_storage_iso\" \"i\" {\n}").With(fmt.Sprintf(
		`url = "%s/a.iso" ; filename = "a.iso" ; pve_node = local.node ; storage = local.file_storage ; `+
			`checksum = "%X" ; checksum_algorithm = "sha512"`, mirror.URL, sha512.Sum512([]byte(content))))
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu)
	lab.WritesNothing(func() {
		w.Resources(iso.With(`checksum_algorithm = "md5"`)).PlanFails("does not fit its algorithm")
		w.Resources(iso.With(`checksum = sha512("something else")`)).ApplyFails("checksum", "nothing was uploaded")
		w.Resources(iso.Replacing("/a.iso", "/b.iso")).ApplyFails("404")
	})

	vm := harness.BaseVM.Without("clone", "disk", "ciuser", "sshkeys", "ipconfig0", "agent").
		With(`disk { slot = "ide2" ; type = "cdrom" ; iso = proxmox_storage_iso.i.id }`)
	w.Resources(iso, vm).Apply()
	const volume = "local:iso/a.iso"
	assertConfig(t, lab.Only("web1"), map[string]string{"ide2": volume})
	if stored, err := lab.ReadVolume(lab.Node, volume); err != nil || string(stored) != content {
		t.Errorf("the storage has %q (%v)", stored, err)
	}

	other := lab.Workspace(harness.Tofu).Resources(iso)
	other.ApplyFails("is there already", "n1/"+volume)
	other.Run("import", "proxmox_storage_iso.i", "n1/"+volume).Succeeds()
	lab.WritesNothing(func() { other.Apply() })
	w.Destroy()
	other.Plan().Says("1 to add")
}

func TestHAGroupDataSource(t *testing.T) {
	t.Parallel()
	for version, create := range map[string][]string{
		"8.4": {"/cluster/ha/groups", "group", "fast", "nodes", "n2,n1", "restricted", "1"},
		"9.2": {"/cluster/ha/rules", "rule", "fast", "type", "node-affinity", "resources", "vm:100", "nodes", "n2,n1", "strict", "1"},
	} {
		lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
			c.Version, c.VMs = version, []pvelab.VM{{ID: 100, Name: "db", Blank: true}}
		})
		for _, call := range [][]string{{"/cluster/ha/resources", "sid", "vm:100", "state", "stopped"}, create} {
			if _, err := lab.Do(http.MethodPost, call[0], call[1:]...); err != nil {
				t.Fatal(err)
			}
		}
		w := lab.Workspace(harness.Tofu).Config(`data "proxmox_ha_groups" "g" { group_name = "fast" }
			output "g" { value = "${join("+", data.proxmox_ha_groups.g.nodes)} ${data.proxmox_ha_groups.g.restricted}" }`)
		w.Apply()
		if got := w.Outputs().Text("g"); got != "n1+n2 true" {
			t.Errorf("%s: the group is %q", version, got)
		}
	}
}

func TestProviderArguments(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	token, err := lab.AddToken("few@pve", pvelab.Grant{Path: "/", Privileges: []string{"Pool.Allocate", "Pool.Audit"}})
	if err != nil {
		t.Fatal(err)
	}
	provider := harness.Resource("provider \"proxmox\" {\n}").
		With(fmt.Sprintf(`pm_api_url = %q ; pm_api_token_id = %q ; pm_api_token_secret = %q`, lab.URL(), token.TokenID, token.Secret),
			`pm_tls_insecure = true ; pm_otp = "" ; pm_parallel = 2 ; pm_timeout = 60 ; pm_http_headers = "X-Team,ops"`)
	const pool = `resource "proxmox_pool" "p" { poolid = "p" }`
	w := harness.New(t, harness.Tofu)
	w.Resources(provider.Without("pm_api_url"), pool).PlanFails("pm_api_url", "PM_API_URL")
	w.Resources(provider.With(`pm_http_headers = "X-Team"`), pool).PlanFails("Name,Value")
	strict := provider.With(`pm_minimum_permission_list = ["Pool.Audit", "VM.Clone"]`)
	w.Resources(strict, pool).PlanFails("lacks VM.Clone", "pveum").Omits("lacks Pool.Audit")

	w.Resources(strict.With(`pm_minimum_permission_check = false ; pm_debug = true ; pm_log_enable = true ; `+
		`pm_log_file = "api.log" ; pm_log_levels = {_default = "debug", _capturelog = ""}`,
		`pm_dangerously_ignore_unknown_attributes = true`), pool).Apply().Says("does nothing")
	log, err := os.ReadFile(filepath.Join(w.Dir, "api.log"))
	if err != nil || !strings.Contains(string(log), "/pools") || strings.Contains(string(log), token.Secret) {
		t.Errorf("the log is %q (%v)", log, err)
	}
}

func TestMistakesAreNamedBeforeAnyRequest(t *testing.T) {
	t.Parallel()
	base := harness.BaseVM
	mistakes := map[string]harness.Resource{
		"Set target_node":                   base.Without("target_node"),
		`cannot be in slot "scsi31"`:        base.Replacing("scsi0", "scsi31"),
		`size cannot be "ten"`:              base.Replacing("10G", "ten"),
		"scsi0 is declared twice":           base.With(`disks { scsi { scsi0 { ignore = true } } }`),
		"net0 is declared twice":            base.With(`nic = "virtio"`),
		"cpu.cores and cores are two names": base.With(`cores = 3`),
		"Set clone or clone_id":             base.With(`clone_id = 9000`),
		"needs a NIC in boot":               base.Without("clone").With(`pxe = true ; boot = "order=scsi0"`),
		"write a whole number":              base.With(`memory = 1.5`),
		"auto, require, warn, off":          base.With(`first_boot { verify = "yes" }`),
		"write a length of time":            base.With(`timeouts { create = "soon" }`),
		"needs disk_file":                   base.With(`disk { slot = "scsi1" ; passthrough = true }`),
		"No PCI device is named":            base.With(`pci { id = 0 }`),
		"needs a vmid":                      base.With(`network { model = "virtio" ; macaddr = "repeatable" }`),
		"cipassword_wo_version together":    base.With(`cipassword_wo = "x"`),
	}
	var resources []harness.Resource
	var phrases []string
	for phrase, resource := range mistakes {
		resources, phrases = append(resources, resource.Named(fmt.Sprint("vm", len(resources)))), append(phrases, phrase)
	}
	harness.StartProxmox(t).Workspace(harness.Tofu).Resources(resources...).Run("validate").Fails(phrases...)
}
