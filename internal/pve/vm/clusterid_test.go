package vm_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"

	"firstboot/internal/lab/pvelab"
)

func TestStateIsVouchedForOnlyByItsCluster(t *testing.T) {
	l := startLab(t, func(c *pvelab.Cluster) { c.Name = "ci" })
	onLab, elsewhere := l.engine(), l.behind(func(w http.ResponseWriter, _ *http.Request, _ func()) bool {
		fmt.Fprint(w, `{"data":[{"filename":"pve-ssl.pem","fingerprint":"00:01"},
			{"filename":"pve-root-ca.pem","fingerprint":"AB:CD",
				"subject":"/CN=Proxmox Virtual Environment/OU=1234/O=PVE Cluster Manager CA"}]}`)
		return true
	})
	for _, c := range []struct {
		engine   *vm.Engine
		recorded string
		isHere   bool
		want     string
	}{
		{onLab, "lab:ci", false, "lab:ci <nil>"},
		{onLab, "", true, "lab:ci <nil>"},
		{onLab, "", false, "a state of its own"},
		{onLab, "lab:lab", true, "a state of its own"},
		{onLab, "abcd", true, "state has it on cluster abcd"},
		{elsewhere, "abcd", false, "abcd <nil>"},
		{elsewhere, "", false, "too old to say"},
		{elsewhere, "lab:ci", true, "Check the API URL"},
		{elsewhere, "ef01", true, "FIRSTBOOT_ACCEPT_CLUSTER=abcd"},
	} {
		id, err := c.engine.Vouch(l.ctx(), c.recorded, func() (bool, error) { return c.isHere, nil })
		says(t, fmt.Sprint(id, " ", err), c.want)
	}
	equal(t, "the number of questions", strings.Count(fmt.Sprint(l.Requests()), "certificates"), 1)
}

func TestWhatCannotBeReadIsNotGone(t *testing.T) {
	l := startLab(t)
	l.inject(pvelab.Fault{Kind: pvelab.NoConnection, Path: "/pools|/n3/"})
	if err := l.SetNodeDown("n2", true); err != nil {
		t.Fatal(err)
	}
	for _, node := range []string{"n2", "n3"} {
		_, err := l.engine().Files.ISOExists(l.ctx(), storage.ISO{Node: node, Storage: "local", Filename: "a.iso"})
		equal(t, "an ISO on "+node+" being unreachable", errors.Is(err, cluster.ErrUnreachable), true)
	}
	_, _, err := l.engine().PoolComment(l.ctx(), "team")
	equal(t, "a pool being unreachable", errors.Is(err, cluster.ErrUnreachable), true)
}
