package files

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/provider/proxmox/bpg"
)

// testdata has a configuration, and the state that bpg's provider 0.111.1 made of it on the lab.
// Its snippets went to a stand-in for a node's SFTP server.

const userData = "#cloud-config\nhostname: one\n"

func withSnippets(c *pvelab.Cluster) {
	c.Storages[2].Content = append(c.Storages[2].Content, "snippets")
	c.Files = append(c.Files, pvelab.File{Volume: "local:snippets/user.yaml", Node: "n1", Content: userData},
		pvelab.File{Volume: "local:snippets/vendor.yaml", Node: "n1", Content: "#cloud-config\n"})
}

func bpgSources(t *testing.T, w *harness.Workspace) (web *origin, read func(name string) string) {
	web = serve(t, map[string]string{"cloud.img": disk("cloud"), "talos.raw.xz": packed(t, disk("talos")), "alpine.tar.xz": "system"})
	w.Write("own.img", disk("own"))
	w.Write("vendor.yaml", "#cloud-config\n")
	return web, func(name string) string {
		content, err := os.ReadFile("testdata/" + name)
		must(t, err)
		return strings.ReplaceAll(string(content), "ORIGIN", web.URL)
	}
}

// asBPGLeftIt returns the cluster, a workspace with bpg's state, and its configuration.
func asBPGLeftIt(t *testing.T, cli harness.CLI) (*harness.Proxmox, *harness.Workspace, *origin, string) {
	lab := harness.StartProxmox(t, withSnippets)
	for volume, content := range map[string]string{
		"iso/cloud.img": disk("cloud"), "iso/talos.img": disk("talos"), "iso/own.img": disk("own"), "vztmpl/alpine.tar.xz": "system",
	} {
		must(t, lab.AddFile(pvelab.File{Volume: "local:" + volume, Node: "n1", Content: content}))
	}
	_, err := lab.Do("POST", "/pools", "poolid", "team", "comment", "Ours")
	must(t, err)
	_, err = lab.Do("PUT", "/pools/team", "vms", "9000", "storage", "rbd")
	must(t, err)
	w := lab.Workspace(cli)
	web, read := bpgSources(t, w)
	w.Write("terraform.tfstate", read("state.json"))
	return lab, w.Config(read("main.tf")), web, read("main.tf")
}

func TestStateThatBPGWroteSwitchesWithAnEmptyPlan(t *testing.T) {
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		lab, w, _, config := asBPGLeftIt(t, cli)
		lab.WritesNothing(func() { w.PlanIsEmpty() })
		w.Config(strings.Replace(config, "proxmox_virtual_environment_download_file", "proxmox_download_file", 1) + `
moved {
  from = proxmox_virtual_environment_download_file.cloud
  to   = proxmox_download_file.cloud
}`)
		lab.WritesNothing(func() { w.Run("apply", "-auto-approve").Succeeds().Says("0 added, 0 changed, 0 destroyed") })
		document, err := bpg.ParseDocument(w.Resource("proxmox_virtual_environment_file.user").Text("document"))
		must(t, err)
		equal(t, "the document", document, bpg.Document{ID: "local:snippets/user.yaml", Text: userData, IsOnNode: true})
	})
}

func TestTheDayAfterASwitch(t *testing.T) {
	t.Parallel()
	lab, w, web, config := asBPGLeftIt(t, harness.Tofu)
	w.Run("apply", "-auto-approve").Succeeds()

	must(t, lab.SetNodeDown("n1", true))
	w.Env = append(w.Env, lab.EnvFor(lab.NodeURL("n2"), lab.Token())...)
	w.PlanIsEmpty().Says("Its state is kept as it was")
	must(t, lab.SetNodeDown("n1", false))

	// A twin must be the same image as its file.
	config = strings.Replace(config, `"talos.img"`, "\"talos.img\"\nimportable = true", 1)
	web.files.Store("/talos.raw.xz", packed(t, disk("another")+disk("")))
	w.Config(config).ApplyFails("now gives 16384 bytes")
	web.files.Store("/talos.raw.xz", packed(t, disk("talos")))

	lab.ByHand("tpl", "PUT", "/config", "cicustom", "user=local:snippets/user.yaml")
	w.Write("vendor.yaml", "#cloud-config\nruncmd: [true]\n")
	w.Config(strings.Replace(config, "hostname: one", "hostname: two", 1)).Apply().
		Says("keeps its old text", "Guest 9000 names it")
	equal(t, "the snippets", fmt.Sprint(filesOn(lab, "local:snippets/")), "[local:snippets/user.yaml]")
	equal(t, "the number of twins", len(filesOn(lab, "local:import/twin-")), 1)
	holds(t, lab, w.Resource("proxmox_download_file.talos").Text("import_id"), "talos")
}

func TestImportTakesBPGsIDs(t *testing.T) {
	t.Parallel()
	lab, w, _, config := asBPGLeftIt(t, harness.Tofu)
	w.Write("terraform.tfstate", "")
	config, _, _ = strings.Cut(config, `resource "terraform_data"`)
	w.Config(config).ApplyFails("local:iso/cloud.img is there already", "overwrite_unmanaged", "import it as pools/team")
	w.Write("terraform.tfstate", "")
	for address, id := range map[string]string{
		"virtual_environment_file.user": "n1/local:snippets/user.yaml", "virtual_environment_file.vendor": "n1/local:snippets/vendor.yaml",
		"virtual_environment_file.own": "n1/local:iso/own.img", "virtual_environment_file.system": "n1/local:vztmpl/alpine.tar.xz",
		"virtual_environment_download_file.cloud": "n1/local:iso/cloud.img", "download_file.talos": "n1/local:iso/talos.img",
		"virtual_environment_pool.team": "team", "virtual_environment_pool_membership.template": "team/vm/9000",
		"pool_membership.storage": "team/storage/rbd",
	} {
		config += fmt.Sprintf("import {\nto = proxmox_%s\nid = %q\n}\n", address, id)
	}
	lab.WritesNothing(func() { w.Config(config).Apply().Says("9 imported, 0 added", "0 destroyed") })
}
