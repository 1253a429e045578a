package xo_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/xolab"
)

func TestNoSecretReachesAnyOutputOrLog(t *testing.T) {
	const password, userData, networkConfig = "canary sign-in password", "canary-user-data", "canary-network-config"
	// The administrator's seed is uploaded, and the self-service user's travels in a call.
	for _, user := range []string{"administrator", "self-service"} {
		t.Run(user, func(t *testing.T) {
			s := newSite(t, options{cluster: func(c *xolab.Cluster) { c.Users = []xolab.User{{Name: "dev", Password: password}} }})
			scratch, token := t.TempDir(), strings.TrimPrefix(s.lab.Env()[1], "XOA_TOKEN=")
			s.Env = append(s.Env, "TF_LOG=TRACE", "TMPDIR="+scratch,
				"TF_VAR_user_data=#cloud-config\npassword: "+userData+"\nruncmd: ['echo "+userData+"', foo]\n",
				"TF_VAR_network=# "+networkConfig+"\nversion: 2\nethernets: {eth0: {dhcp4: true}}\n")
			// The CLI prints what a plan changes, unless the user marks it as sensitive.
			config := "variable \"user_data\" { sensitive = true }\nvariable \"network\" { sensitive = true }\n"
			arguments := "cloud_network_config = var.network\n"
			if user == "self-service" {
				s.Env = append(s.Env, "XOA_TOKEN=", "XOA_USER=dev", "XOA_PASSWORD="+password)
				s.giveResourceSet("dev")
				config += "data \"xenorchestra_resource_set\" \"team\" { name = \"team\" }\n"
				arguments += "resource_set = data.xenorchestra_resource_set.team.id"
				s.lab.DropNextReply("vm.createCloudInitConfigDrive")
			}
			var seen strings.Builder
			seen.WriteString(s.config(config+x(document, "var.user_data", "", arguments)).ApplyFails("runcmd").Text + s.Destroy().Text)
			for _, dir := range []string{scratch, filepath.Join(s.Dir, ".terraform")} {
				_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
					data, _ := os.ReadFile(path) // a directory adds nothing
					seen.Write(data)
					return nil
				})
			}
			if !strings.Contains(seen.String(), "[TRACE] provider.terraform-provider-xenorchestra") {
				t.Error("the provider's log is not in the output")
			}
			harness.HoldsNoSecret(t, seen.String(), token, password, userData, networkConfig)
		})
	}
}
