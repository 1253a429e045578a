package pvelab

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

func accessEndpoints() []*endpoint {
	const user, token = " /access/users/{userid}", " /access/users/{userid}/token/{tokenid}"
	var (
		privileges = schema.Formatted("pve-priv-list")
		editRoles  = on("/access", "Sys.Modify")
		password   = schema.String.Length(64)
	)
	password.MinLength = 8
	return []*endpoint{
		api("POST /access/ticket", anyone, (*call).createTicket, schema.Object{
			"username": schema.String.Length(64).Required(), "password": schema.String.Required(),
			"realm": schema.Formatted("pve-realm").Length(32), "tfa-challenge": schema.String, "new-format": schema.Boolean,
		}).lacking("otp path privs").anonymous().readOnly(),
		api("GET /access/permissions", anyone, (*call).getPermissions, schema.Object{"path": schema.String, "userid": schema.AuthID}),
		api("GET /access/acl", anyone, (*call).listACL),
		api("PUT /access/acl", anyone, (*call).updateACL, schema.Each(schema.Boolean, "delete propagate"), schema.Object{
			"path": schema.String.Required(), "roles": schema.Formatted("pve-roleid-list").Required(),
			"tokens": schema.Formatted("pve-tokenid-list"), "users": schema.Formatted("pve-userid-list"),
		}).lacking("groups"),
		api("GET /access/roles", anyone, (*call).listRoles),
		api("POST /access/roles", editRoles, (*call).createRole, schema.Object{
			"privs": privileges, "roleid": pathFields["roleid"].Required(),
		}),
		api("PUT /access/roles/{roleid}", editRoles, (*call).updateRole, schema.Object{
			"privs": privileges, "append": schema.Boolean.Needs("privs"),
		}),
		api("DELETE /access/roles/{roleid}", editRoles, (*call).deleteRole),
		api("GET /access/users", anyone, (*call).listUsers, schema.Each(schema.Boolean, "enabled full")).inWorker(),
		api("POST /access/users", anyone, (*call).createUser, schema.Object{"userid": userField.Required(), "password": password}).
			lacking("comment email enable expire firstname groups keys lastname"),
		api("DELETE"+user, anyone, (*call).deleteUser),
		api("POST"+token, anyone, (*call).createToken,
			schema.Object{"expire": schema.Integer.Min(0), "privsep": schema.Boolean}).lacking("comment"),
		api("DELETE"+token, anyone, (*call).deleteToken),
	}
}

func (c *call) listRoles() (any, error) {
	builtin := builtinRoles(c.release.Release)
	var list []object
	for _, role := range sortedKeys(c.roles) {
		_, special := builtin[role]
		list = append(list, object{"roleid": role, "privs": strings.Join(c.roles[role], ","), "special": digit(special)})
	}
	return list, nil
}

func (c *call) createRole() (any, error) {
	role := c.text("roleid")
	if strings.HasPrefix(strings.ToUpper(role), "PVE") {
		return nil, badParameter("roleid", "cannot use role ID starting with the (case-insensitive) 'PVE' namespace")
	}
	if _, exists := c.roles[role]; exists {
		return nil, refuse("create role failed: role '%s' already exists", role)
	}
	return nil, within("create role failed: ", c.storeRole(nil))
}

func (c *call) checkCustomRole(verb, participle string) error {
	role := c.text("roleid")
	_, exists := c.roles[role]
	_, builtin := builtinRoles(c.release.Release)[role]
	return cmp.Or(
		refuseIf(builtin, "auto-generated role '%s' cannot be %s", role, participle),
		refuseIf(!exists, "%s role failed: role '%s' does not exist", verb, role),
	)
}

func (c *call) updateRole() (any, error) {
	if err := c.checkCustomRole("update", "modified"); err != nil {
		return nil, err
	}
	var kept []string
	if c.flag("append") {
		kept = c.roles[c.text("roleid")]
	}
	return nil, within("update role failed: ", c.storeRole(kept))
}

func (c *call) storeRole(kept []string) error {
	for _, privilege := range c.list("privs") {
		if !slices.Contains(c.roles["Administrator"], privilege) {
			return refuse("invalid privilege '%s'", privilege)
		}
	}
	c.roles[c.text("roleid")] = sortedSet(slices.Concat(kept, c.list("privs")))
	return nil
}

func (c *call) deleteRole() (any, error) {
	err := c.checkCustomRole("delete", "deleted")
	if err == nil {
		delete(c.roles, c.text("roleid"))
	}
	return nil, err
}

func (c *call) listUsers() (any, error) {
	list := []object{}
	self, _ := splitTokenID(c.user)
	for _, id := range sortedKeys(c.accounts) {
		if id != self && !c.may("/access/groups", "User.Modify", "Sys.Audit") || c.text("enabled") == "0" {
			continue
		}
		o := object{"userid": id, "enable": 1, "expire": 0, "realm-type": realmOf(id)}
		if c.flag("full") {
			var tokens []object
			for _, name := range sortedKeys(c.accounts[id].tokens) {
				token := c.accounts[id].tokens[name]
				tokens = append(tokens, object{"tokenid": name, "privsep": digit(token.separated), "expire": token.expires})
			}
			o["groups"], o["tokens"] = "", tokens
		}
		list = append(list, o)
	}
	return list, nil
}

func realmOf(user string) string { return user[strings.LastIndex(user, "@")+1:] }

func (c *call) requireUserAdmin() error {
	return cmp.Or(c.require("/access/realm/"+realmOf(c.text("userid")), "Realm.AllocateUser"), c.require("/access/groups", "User.Modify"))
}

func (c *call) createUser() (any, error) {
	id := c.text("userid")
	err := cmp.Or(c.requireUserAdmin(), refuseIf(c.accounts[id] != nil, "create user failed: user '%s' already exists", id))
	if err == nil {
		c.addUser(User{ID: id, Password: c.text("password")})
	}
	return nil, err
}

func (c *call) deleteUser() (any, error) {
	id := c.text("userid")
	if err := cmp.Or(c.requireUserAdmin(), refuseIf(c.accounts[id] == nil, "delete user failed: no such user ('%s')", id)); err != nil {
		return nil, err
	}
	for name := range c.accounts[id].tokens {
		c.revokeAll(id + "!" + name)
	}
	c.revokeAll(id)
	delete(c.accounts, id)
	return nil, nil
}

// tokenOwner is the user in the path, whose tokens are the user's own or a user administrator's to manage.
func (c *call) tokenOwner() (a *account, tokenID string, err error) {
	user := c.text("userid")
	if user != c.user && !c.may("/access/groups", "User.Modify") {
		return nil, "", forbidden("")
	}
	return c.accounts[user], user + "!" + c.text("tokenid"), refuseIf(c.accounts[user] == nil, "no such user ('%s')", user)
}

func (c *call) createToken() (any, error) {
	a, id, err := c.tokenOwner()
	if err != nil {
		return nil, err
	}
	if c.token(id) != nil {
		return nil, badParameter("tokenid", "Token already exists.")
	}
	token := &apiToken{secret: newUUID(), separated: c.text("privsep") != "0", expires: int64(c.number("expire"))}
	a.tokens[c.text("tokenid")] = token
	return object{"full-tokenid": id, "value": token.secret, "info": object{"privsep": digit(token.separated), "expire": token.expires}},
		nil
}

func (c *call) deleteToken() (any, error) {
	a, id, err := c.tokenOwner()
	if err := cmp.Or(
		err,
		refuseIf(c.token(id) == nil, "no such token '%s' for user '%s'", c.text("tokenid"), c.text("userid")),
	); err != nil {
		return nil, err
	}
	c.revokeAll(id)
	delete(a.tokens, c.text("tokenid"))
	return nil, nil
}

func (c *call) listACL() (any, error) {
	list := []object{}
	for _, at := range sortedKeys(c.acl) {
		if c.requireToDelegate(at) != nil && !c.may("/access", "Sys.Audit") {
			continue
		}
		for _, subject := range sortedKeys(c.acl[at]) {
			kind := "user"
			if c.token(subject) != nil {
				kind = "token"
			}
			for _, role := range sortedKeys(c.acl[at][subject]) {
				list = append(list, object{
					"path": at, "type": kind, "ugid": subject, "roleid": role, "propagate": digit(c.acl[at][subject][role]),
				})
			}
		}
	}
	return list, nil
}

var aclPathForm = regexp.MustCompile(`^/((access|mapping|nodes|pool|sdn|storage)(/[\w.-]+)*|vms(/[1-9]\d{2,})?)?$`)

func (c *call) updateACL() (any, error) {
	at, subjects := cleanPath(c.text("path")), slices.Concat(c.list("users"), c.list("tokens"))
	if err := c.requireToDelegate(at); err != nil {
		return nil, err
	}
	if len(subjects) == 0 {
		const problem = "either 'users', 'groups' or 'tokens' is required."
		return nil, badParameters(schema.Problems{"groups": problem, "tokens": problem, "users": problem})
	}
	if !aclPathForm.MatchString(at) {
		return nil, badParameter("path", "invalid ACL path '%s'", c.text("path"))
	}
	if err := c.checkACLEntries(at, subjects); err != nil {
		return nil, within("ACL update failed: ", err)
	}
	for _, subject := range subjects {
		if !c.flag("delete") {
			c.grant(subject, Grant{Path: at, Roles: c.list("roles"), NoPropagate: c.text("propagate") == "0"})
			continue
		}
		for _, role := range c.list("roles") {
			delete(c.acl[at][subject], role)
		}
	}
	return nil, nil
}

func (c *call) checkACLEntries(at string, subjects []string) error {
	var err error
	for _, role := range c.list("roles") {
		privileges, exists := c.roles[role]
		err = cmp.Or(err, refuseIf(!exists, "role '%s' does not exist", role))
		// Without Permissions.Modify, a user passes on no more than the user has.
		if !c.may(at, "Permissions.Modify") && slices.ContainsFunc(privileges, func(p string) bool { return !c.may(at, p) }) {
			err = cmp.Or(err, refuse("Cannot add role '%s' - requires 'Permissions.Modify' or superset of privileges.", role))
		}
	}
	for _, subject := range subjects {
		err = cmp.Or(err, refuseIf(c.accounts[subject] == nil && c.token(subject) == nil, "user '%s' does not exist", subject))
	}
	return err
}
