package xo_test

import (
	"strings"
	"testing"

	"firstboot/internal/lab/xolab"
)

func TestShareGivesTheVMToEveryMemberOfItsResourceSet(t *testing.T) {
	s := newSite(t, options{cluster: func(c *xolab.Cluster) { c.Users = []xolab.User{{Name: "dev", Password: "s3cret"}} }})
	s.giveResourceSet("dev")
	inSet := func(share string) *site {
		return s.config(`data "xenorchestra_resource_set" "team" { name = "team" }
` + x("", "resource_set = data.xenorchestra_resource_set.team.id\n"+share))
	}
	shared := func(want bool) {
		t.Helper()
		if acls := string(must(s.lab.Call("acl.get", filter{}))); strings.Contains(acls, s.lab.UserID("dev")) != want {
			t.Errorf("the ACLs are %s", acls)
		}
	}
	s.config(x("", "share = true")).PlanFails("set resource_set")
	inSet("").Apply()
	shared(false)
	s.lab.FailNext("vm.set", "INTERNAL_ERROR")
	inSet("share = true").ApplyFails("Could not share it")
	s.Apply()
	shared(true)
	inSet("").PlanFails("Cannot stop sharing")
	inSet("share = true").Apply("-replace=" + vmX)
	shared(true)
	s.config(x()).Apply()
	shared(false)
}
