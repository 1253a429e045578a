package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

const seedDiskAddress = "proxmox_cloud_init_disk.s"

func namedSeedDisk(storage, host string) harness.Resource {
	return harness.Resource("resource \"proxmox_cloud_init_disk\" \"s\" {\n}").With(
		fmt.Sprintf(`name = "web" ; pve_node = "n1" ; storage = %q ; user_data = "#cloud-config\nhostname: %s\n"`, storage, host))
}

func TestStateStaysWithItsCluster(t *testing.T) {
	t.Parallel()
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ISO") }))
	defer mirror.Close()
	home, other := harness.StartProxmox(t, func(c *pvelab.Cluster) { c.Name = "home" }), harness.StartProxmox(t)
	w := home.Workspace(harness.Tofu).Resources(harness.BaseVM, namedSeedDisk("rbd", "a"), `resource "proxmox_pool" "p" { poolid = "p" }`,
		harness.Resource("resource \"proxmox_storage_iso\" \"i\" {\n}").
			With(`pve_node = "n2" ; storage = "local" ; filename = "a.iso" ; url = "`+mirror.URL+`"`))
	w.Apply()
	all := []string{"VM web1", "cloud-init disk web", "pool p", "ISO local:iso/a.iso", `named "home"`, "FIRSTBOOT_ACCEPT_CLUSTER=lab:lab"}
	w.Run("plan", "-destroy", "-out=removal").Succeeds()

	if err := home.SetNodeDown("n2", true); err != nil {
		t.Fatal(err)
	}
	w.PlanIsEmpty().Says("Cannot reach ISO")

	w.Env = other.Env()
	other.WritesNothing(func() {
		w.ApplyFails(all...)
		w.Run("plan", "-refresh=false").Fails(all...)
		w.Run("apply", "removal").Fails(all...)
	})
	expect(t, "the resources in state", fmt.Sprint(len(w.State())), "4")

	w.Env = append(other.Env(), "FIRSTBOOT_ACCEPT_CLUSTER=lab:lab")
	w.Apply().Says("4 added")
	w.Env = other.Env()
	w.Destroy()
}

func TestOlderStateLearnsItsClusterOnlyWhereItsVMsAre(t *testing.T) {
	t.Parallel()
	home, w := restoreStored(t)
	other := harness.StartProxmox(t)
	before := w.State().Addresses()
	w.Env = other.Env()
	other.WritesNothing(func() {
		w.ApplyFails("too old to say which cluster")
		w.Run("destroy", "-auto-approve", "-refresh=false").Fails("too old to say which cluster")
	})
	if after := w.State().Addresses(); !slices.Equal(before, after) {
		t.Fatalf("state has %v, and had %v", after, before)
	}

	w.Env = home.Env()
	w.Run("apply", "-auto-approve", "-refresh-only").Succeeds()
	home.ByHand("off", http.MethodDelete, "")
	w.Plan().Says("The VM is gone")
}

func TestTwoStatesShareNoSeedDisk(t *testing.T) {
	t.Parallel()
	for storage, stagingHost := range map[string]string{"local": "staging", "rbd": "production"} {
		lab := harness.StartProxmox(t)
		production := lab.Workspace(harness.Tofu).Resources(namedSeedDisk(storage, "production"))
		production.Apply()
		file, _, _ := strings.Cut(strings.TrimPrefix(production.Resource(seedDiskAddress).Text("id"), "rbd:seed/n1/"), ",")
		isIntact := func() {
			t.Helper()
			if content, err := lab.ReadVolume("n1", file); !strings.Contains(string(content), "hostname: production") {
				t.Errorf("%s has lost its user-data (%v)", file, err)
			}
		}
		staging := lab.Workspace(harness.Tofu).Resources(namedSeedDisk(storage, stagingHost))
		staging.Apply()
		staging.Destroy()
		isIntact()

		if err := lab.AddFile(pvelab.File{Volume: file, Content: "something else"}); err != nil {
			t.Fatal(err)
		}
		production.Apply().Says("was changed", "1 changed")
		isIntact()
	}
}
