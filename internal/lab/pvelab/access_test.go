package pvelab

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

func privileges(path string, names ...string) Grant { return Grant{Path: path, Privileges: names} }

func TestHowGrantsCombine(t *testing.T) {
	audit, power := privileges("/vms", "VM.Audit"), privileges("/vms/9000", "VM.PowerMgmt")
	for name, c := range map[string]struct {
		user, token []Grant
		want        string
	}{
		"inherited":            {user: []Grant{audit}, want: "map[VM.Audit:1]"},
		"deeper replaces":      {user: []Grant{audit, power}, want: "map[VM.PowerMgmt:1]"},
		"not propagated":       {user: []Grant{{Path: "/vms", Roles: []string{"PVEAuditor"}, NoPropagate: true}}, want: "map[]"},
		"a pool adds":          {user: []Grant{audit, privileges("/pool/team", "VM.Clone")}, want: "map[VM.Audit:1 VM.Clone:0]"},
		"NoAccess on the pool": {user: []Grant{audit, {Path: "/pool/team", Roles: []string{"NoAccess"}}}, want: "map[]"},
		"separated token": {user: []Grant{privileges("/", "VM.Audit", "VM.Clone")},
			token: []Grant{privileges("/vms", "VM.Clone", "VM.Migrate")}, want: "map[VM.Clone:1]"},
	} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t, func(c *Cluster) {
				c.Pools, c.Templates[0].Pool = []string{"team"}, "team"
			})
			check(t, l.AddUser(User{ID: "ci@pve", Grants: c.user,
				Tokens: []Token{{Name: "ci", Secret: "s", Separated: c.token != nil, Grants: c.token}}}))
			got := l.as(Credentials{"ci@pve!ci", "s"}).get("/access/permissions", "path", "/vms/9000")
			equal(t, "privileges", fmt.Sprint(got["/vms/9000"]), c.want)
		})
	}
}

func TestRightsChangeWhileRunning(t *testing.T) {
	l := startLab(t, func(c *Cluster) { c.Pools = []string{"team"} })
	grants := []Grant{
		{Path: "/pool/team", Roles: []string{"PVEVMAdmin"}}, {Path: "/vms/9000", Roles: []string{"PVETemplateUser"}},
		{Path: "/storage/rbd", Roles: []string{"PVEDatastoreUser"}}, privileges("/sdn/zones/localnetwork/vmbr0", "SDN.Use"),
	}
	narrow := l.as(must(l.AddToken("ci@pve", grants...))(t))
	narrow.clone("pool", "team")
	narrow.ok("PUT "+vm100+"/config", "net0", "virtio,bridge=vmbr0,tag=30")
	narrow.fails("task: unable to create VM 101 - Permission check failed (/vms/101, VM.Config.Options)",
		"POST /nodes/n1/qemu", "vmid", "101", "pool", "team", "tags", "web")
	narrow.fails("403 Permission check failed (/nodes/n1, Sys.Audit)",
		"GET /nodes/n1/tasks/"+l.send("POST "+vm100+"/status/stop").upid()+"/status")

	check(t, l.SetGrants("ci@pve", grants[:3]...))
	narrow.fails("403 Permission check failed (/sdn/zones/localnetwork/vmbr0, SDN.Use)",
		"POST "+tpl+"/clone", "newid", "101", "pool", "team")
}

func (l *lab) withTicket(answer any) *lab {
	ticket := answer.(object)
	return l.with(http.Header{
		"Cookie": {"PVEAuthCookie=" + ticket["ticket"].(string)}, "CSRFPreventionToken": {ticket["CSRFPreventionToken"].(string)},
	})
}

func TestSecondFactorRenewalAndExpiry(t *testing.T) {
	const secret, signIn = "GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ", "POST /access/ticket"
	equal(t, "the example of RFC 6238", TOTP(secret, time.Unix(59, 0)), "287082")
	l := startLab(t, func(c *Cluster) { c.Users = []User{{ID: rootUser, Password: "hunter22", TOTP: secret}} }).with(nil)

	half := l.ok(signIn, "username", rootUser, "password", "hunter22").(object)
	equal(t, "NeedTFA", half["NeedTFA"], 1.0)
	l.withTicket(half).fails("401", "GET /version")
	challenge := []string{"username", rootUser, "tfa-challenge", half["ticket"].(string), "password"}
	l.fails("401", signIn, append(challenge, "totp:"+TOTP(secret, time.Now().Add(-time.Hour)))...)
	full := l.ok(signIn, append(challenge, "totp:"+TOTP(secret, time.Now()))...).(object)

	root := l.withTicket(l.ok(signIn, "username", rootUser, "password", full["ticket"].(string)))
	root.ok("PUT "+tpl+"/config", "args", "-x")
	check(t, l.Inject(Fault{Kind: ExpiredTicket, Times: 1}))
	root.fails("401 Authentication failed!", "GET /version")
	l.fails("401", signIn, "username", rootUser, "password", full["ticket"].(string))
	equal(t, "logged password", l.Requests()[0].Params.Get("password"), hiddenPassword)
}

func TestAccessThroughTheAPI(t *testing.T) {
	l := startLab(t)
	l.ok("POST /access/users", "userid", "ci@pve")
	l.ok("POST /access/roles", "roleid", "Reader", "privs", "VM.Audit")
	l.fails("invalid privilege 'VM.Monitor'", "PUT /access/roles/Reader", "privs", "VM.Monitor")
	l.ok("PUT /access/acl", "path", "/vms", "roles", "Reader", "users", "ci@pve")
	made := l.ok("POST /access/users/ci@pve/token/tf").(object)
	token := l.as(Credentials{made["full-tokenid"].(string), made["value"].(string)})
	token.fails("403", "GET "+tpl+"/config")
	l.ok("PUT /access/acl", "path", "/", "roles", "Administrator", "tokens", "ci@pve!tf")
	token.ok("GET " + tpl + "/config")
	contains(t, fmt.Sprint(l.ok("GET /access/acl")), "roleid:Reader type:user ugid:ci@pve")

	token.fails("403", "PUT /access/acl", "path", "/", "roles", "Administrator", "users", "ci@pve")
	token.fails("403", "POST /access/users", "userid", "other@pve")
	token.fails("403", "POST /access/users/root@pam/token/mine")
	l.ok("DELETE /access/users/ci@pve/token/tf")
	token.fails("401", "GET /version")
	l.ok("DELETE /access/users/ci@pve")
	equal(t, "entries left", fmt.Sprint(l.ok("GET /access/acl")), "[]")
}
