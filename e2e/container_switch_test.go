package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
)

// Each directory below this one has a configuration, and what the peer of its name made of that on the lab: its state and its containers.
const peersContainers = "testdata/containers"

func peerFile(t *testing.T, peer, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(peersContainers, peer, name))
	must(t, err)
	return content
}

// recordPeer renews that with the peer's real provider, if FIRSTBOOT_PEERS names a directory that has it under that name.
func recordPeer(t *testing.T, peer string) {
	program := filepath.Join(os.Getenv("FIRSTBOOT_PEERS"), peer)
	if _, err := os.Stat(program); err != nil || os.Getenv("FIRSTBOOT_PEERS") == "" {
		return
	}
	lab := harness.StartProxmox(t, withContainerTemplate, peersRelease(peer))
	token := lab.Token()
	w := harness.New(t, harness.Tofu, append(lab.Env(), "PM_TLS_INSECURE=true", "PROXMOX_VE_INSECURE=true",
		"PROXMOX_VE_ENDPOINT="+strings.TrimSuffix(lab.URL(), "api2/json"), "PROXMOX_VE_API_TOKEN="+token.TokenID+"="+token.Secret)...)
	w.UseProxmoxProvider(program)
	w.Config(string(peerFile(t, peer, "main.tf")))
	w.Run("apply", "-auto-approve", "-parallelism=1").Succeeds()
	w.Run("apply", "-auto-approve", "-refresh-only").Succeeds()

	var made []pvelab.Container
	for _, c := range lab.Containers() {
		if !c.Template {
			made = append(made, pvelab.Container{ID: c.ID, Name: c.Name, Node: c.Node, Pool: c.Pool, Running: c.Running, Config: c.Config})
		}
	}
	containers, err := json.MarshalIndent(made, "", "  ")
	must(t, err)
	state, err := os.ReadFile(filepath.Join(w.Dir, "terraform.tfstate"))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(peersContainers, peer, "containers.json"), append(containers, '\n'), 0o600))
	must(t, os.WriteFile(filepath.Join(peersContainers, peer, "state.json"), state, 0o600))
	lab.ClearLog() // a peer's requests need not fit the API's schema
}

// peersRelease gives Telmate 2.9 the last release that has every privilege which it demands.
func peersRelease(peer string) func(*pvelab.Cluster) {
	return func(c *pvelab.Cluster) {
		if peer == "telmate-2.9.14" {
			c.Version = "8.4"
		}
	}
}

// restorePeer rebuilds the containers, whose volumes get the same names again.
func restorePeer(t *testing.T, peer string) (*harness.Proxmox, *harness.Workspace) {
	var containers []pvelab.Container
	must(t, json.Unmarshal(peerFile(t, peer, "containers.json"), &containers))
	for _, c := range containers {
		c.Config["unprivileged"] = cmp.Or(c.Config["unprivileged"], "0") // a creation would assume 1
		for key, value := range c.Config {
			if fields := pveapi.ParseProps(value, "volume"); config.IsMountKey(key) {
				storage, _, _ := strings.Cut(fields["volume"], ":")
				fields["volume"] = storage + ":" + strings.TrimSuffix(fields["size"], "G")
				delete(fields, "size")
				c.Config[key] = fields.Format("volume")
			}
		}
	}
	lab := harness.StartProxmox(t, withContainerTemplate, peersRelease(peer), func(c *pvelab.Cluster) { c.Containers = containers })
	w := harness.New(t, harness.Tofu, lab.Env()...).Config(string(peerFile(t, peer, "main.tf")))
	w.Write("terraform.tfstate", string(peerFile(t, peer, "state.json")))
	return lab, w
}

func TestContainersOfAPeerSwitchUntouched(t *testing.T) {
	for peer, firstPlan := range map[string]string{"telmate-2.9.14": "update", "telmate-3.0.2": "update", "bpg-0.111.1": "no-op"} {
		t.Run(peer, func(t *testing.T) {
			t.Parallel()
			recordPeer(t, peer)
			lab, w := restorePeer(t, peer)
			lab.ClearLog()
			plan := w.Plan()
			plan.Omits("cannot be changed", "will restart")
			for address, change := range plan.Changes() {
				if change.Action() != firstPlan {
					t.Errorf("the first plan of %s is %s, want %s:\n%s", address, change.Action(), firstPlan, plan.Text)
				}
			}
			plan.Apply()
			for _, write := range lab.Writes() {
				// The notes come to list the volume of a proxmox_lxc_disk as the container's own.
				if !strings.Contains(write.String(), "/config description=<!--+firstboot+label") {
					t.Errorf("unexpected write: %s", write)
				}
			}

			lab.Fill("web", "/srv/file")
			edits := strings.NewReplacer("first secret", "second secret", `"2G"`, `"3G"`)
			w.Config(edits.Replace(string(peerFile(t, peer, "main.tf")))).Apply().Says("The password of container", "0 destroyed")
			expect(t, "the mount point", lab.OnlyContainer("web").Config["mp0"], "size=3G")
			lab.StillHas("web", "/srv/file")
			expectStarts(t, lab, "web", 1)
			w.Destroy()
			expect(t, "the containers that are left", fmt.Sprint(len(lab.Containers())), "1")
			for _, volume := range lab.Volumes() {
				// Nothing says that the clone's undeclared mount point came with it, so that one stays.
				if strings.Contains(volume.ID, ":vm-") && strings.Contains(volume.ID, "-disk-") && volume.ID != "rbd:vm-201-disk-1" {
					t.Errorf("destroy left %s", volume.ID)
				}
			}
		})
	}
}

func TestAContainerOfAnOlderBpgSwitchesToo(t *testing.T) {
	t.Parallel()
	const peer = "bpg-0.111.1"
	_, w := restorePeer(t, peer)
	// What a later release added becomes an attribute that is gone.
	added := regexp.MustCompile(`"(full|host_managed|path_in_datastore|environment_variables|entrypoint|idmap|wait_for_ip|mknod|limit|` +
		`device_passthrough|protection|ipv6|timeout_\w+|hook_script_file_id|mount_options|units)":`)
	state := added.ReplaceAllString(string(peerFile(t, peer, "state.json")), `"former_$1":`)
	w.Write("terraform.tfstate", strings.Replace(state, `"vm_id":100`, `"vm_id":-1`, 1))
	w.PlanIsEmpty()
}
