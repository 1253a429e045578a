package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"firstboot/e2e/harness"
)

func TestEachFirstMistakeGivesOneClearError(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	closedPort := listener.Addr().String()
	listener.Close()
	website := httptest.NewServer(http.NotFoundHandler())
	defer website.Close()

	for name, mistake := range map[string]struct {
		env  string
		vm   harness.Resource
		says []string
	}{
		"a closed port": {"PM_API_URL=https://" + closedPort + "/api2/json",
			harness.BaseVM, []string{"no answer from", "Check the API URL"}},
		"another server":           {"PM_API_URL=" + website.URL, harness.BaseVM, []string{"is not a Proxmox API"}},
		"a bad token":              {"PM_API_TOKEN_SECRET=wrong", harness.BaseVM, []string{"was refused", "check its id and its secret"}},
		"an untrusted certificate": {"PM_CA_FILE=", harness.BaseVM, []string{"not trusted", "pm_ca_file"}},
		"an unknown node":          {"", harness.BaseVM.With(`target_node = "pve"`), []string{`no node "pve"`, "n1, n2, n3"}},
		"an unknown storage": {"", harness.BaseVM.Replacing("local.storage", `"ceph"`),
			[]string{`no storage "ceph"`, "would do: lvm, rbd"}},
		"an unknown template": {"", harness.BaseVM.With(`clone = "debian"`), []string{`named "debian"`, "tpl (9000)", "VM.Audit"}},
	} {
		t.Run(name, func(t *testing.T) {
			lab := harness.StartProxmox(t)
			w := lab.Workspace(harness.Tofu)
			w.Env = append(w.Env, strings.Fields(mistake.env)...)
			lab.WritesNothing(func() {
				result := w.Resources(mistake.vm).ApplyFails(mistake.says...)
				if count := strings.Count(result.Text, "Error: "); count != 1 || len(w.State()) > 0 {
					t.Errorf("%d errors, and %v in state:\n%s", count, w.State().Addresses(), result.Text)
				}
			})
		})
	}
}
