package files

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/fence"
	"firstboot/internal/lab/pvelab"
)

func TestBPGsProviderArguments(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) { c.Users = []pvelab.User{{ID: "root@pam", Password: "open-sesame"}} })
	w := harness.New(t, harness.Tofu, fence.Variable+"="+strings.Join(lab.Addresses(), " "))
	configure := func(endpoint, arguments, rest string) *harness.Workspace {
		return w.Config(fmt.Sprintf("provider \"proxmox\" {\nendpoint = %q\n%s\n}\n%s", endpoint, arguments, rest))
	}
	const password, nodes = "username = \"root@pam\"\npassword = \"open-sesame\"\n", `data "proxmox_virtual_environment_nodes" "n" {}`
	endpoint := strings.TrimSuffix(lab.URL(), "api2/json")
	configure(endpoint, password, nodes).PlanFails("insecure").Omits("pm_tls_insecure")
	configure(serve(t, nil).URL, password, nodes).PlanFails("is not that lab")

	var signedIn struct {
		Data struct{ Ticket, CSRFPreventionToken string }
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	reply, err := client.PostForm(lab.URL()+"/access/ticket", url.Values{"username": {"root@pam"}, "password": {"open-sesame"}})
	must(t, err)
	defer reply.Body.Close()
	must(t, json.NewDecoder(reply.Body).Decode(&signedIn))
	ticket := fmt.Sprintf("insecure = true\nauth_ticket = %q\ncsrf_prevention_token = %q\n",
		signedIn.Data.Ticket, signedIn.Data.CSRFPreventionToken)
	const random = "random_vm_ids = true\nrandom_vm_id_start = 9000\nrandom_vm_id_end = 9001"
	configure(endpoint, ticket+random, imageVM("vm", `"local:import/debian-13.qcow2"`, "")).Run("apply", "-auto-approve").Succeeds()
	equal(t, "the one free id of the range", lab.Only("vm").ID, 9001)

	lab.ExpireTickets()
	w.PlanFails("the ticket of root@pam was refused")
	configure(endpoint, "insecure = true\n"+password, "").Destroy()
}
