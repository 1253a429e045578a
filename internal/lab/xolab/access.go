package xolab

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

type permission string

const (
	unchecked    permission = ""
	view         permission = "view"
	operate      permission = "operate"
	administrate permission = "administrate"
)

var roles = map[string][]permission{
	"viewer":   {view},
	"operator": {view, operate},
	"admin":    {view, operate, administrate},
}

// inheritsFrom names, for each type of object, the fields that its rights flow in through.
var inheritsFrom = map[string][]string{
	"host": {"$pool"}, "network": {"$pool"}, "VM-template": {"$pool"}, "PIF": {"$host"},
	"SR": {"$container"}, "VM": {"$container"}, "VDI": {"$SR"}, "VBD": {"VDI"}, "VIF": {"$network", "$VM"},
}

// The administrator's account.
const (
	AdminUser     = "admin@admin.net"
	AdminPassword = "admin"
)

type user struct {
	id, email, password string
	admin               bool
	lastFailure         time.Time
}

func (u *user) public() fields {
	level := "none"
	if u.admin {
		level = "admin"
	}
	return fields{"id": u.id, "email": u.email, "groups": []string{}, "permission": level, "preferences": fields{}}
}

type acl struct {
	ID      string `json:"id"`
	Subject string `json:"subject"`
	Object  string `json:"object"`
	Action  string `json:"action"`
}

func (s *Server) accessMethods() map[string]method {
	const entry = "subject:string object:string action:string"
	return map[string]method{
		"session.signIn":          {params: "*:any", public: true, run: s.signIn},
		"session.getUser":         {run: func(c *call) (any, error) { return c.user.public(), nil }},
		"token.create":            {params: "*:any", run: func(c *call) (any, error) { return s.newToken(c.user), nil }},
		"system.getServerVersion": {public: true, run: func(*call) (any, error) { return s.version, nil }},
		"system.getMethodsInfo":   {public: true, run: s.describeMethods},
		"user.getAll": {adminOnly: true, run: func(*call) (any, error) {
			return each(slices.Collect(maps.Values(s.users)), (*user).public), nil
		}},
		"acl.get": {adminOnly: true, run: func(*call) (any, error) {
			return slices.AppendSeq([]acl{}, maps.Values(s.acls)), nil
		}},
		"acl.add": {params: entry, adminOnly: true, run: func(c *call) (any, error) {
			s.grant(c.text("subject"), c.text("object"), c.text("action"))
			return true, nil
		}},
		"acl.remove": {params: entry, adminOnly: true, run: func(c *call) (any, error) {
			delete(s.acls, aclID(c.text("subject"), c.text("object"), c.text("action")))
			return true, nil
		}},
	}
}

func (s *Server) addUsers(declared []User) {
	s.admin = &user{id: s.lastingID("admin"), email: AdminUser, password: AdminPassword, admin: true}
	s.users[AdminUser] = s.admin
	s.adminToken = s.newToken(s.admin)
	for _, account := range declared {
		u := &user{id: s.lastingID("user", account.Name), email: account.Name, password: account.Password}
		s.users[u.email] = u
		if account.PoolRole != "" {
			s.grant(u.id, s.self.id, account.PoolRole)
		}
	}
}

func (s *Server) newToken(u *user) string {
	token := rand.Text()
	s.tokens[token] = u
	return token
}

func (s *Server) signIn(c *call) (any, error) {
	u := s.tokens[c.text("token")]
	if account := s.users[c.text("email")]; account != nil {
		if time.Since(account.lastFailure) < 2*time.Second {
			return nil, errors.New("too fast authentication tries")
		}
		if account.password == c.text("password") {
			u = account
		} else {
			account.lastFailure = time.Now()
		}
	}
	if u == nil {
		return nil, &rpcError{Code: 3, Message: "invalid credentials"}
	}
	c.session.user = u
	return u.public(), nil
}

func aclID(subject, object, action string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(subject+"/"+object+"/"+action)))
}

func (s *Server) grant(subject, object, action string) {
	id := aclID(subject, object, action)
	s.acls[id] = acl{id, subject, object, action}
}

func (s *Server) permit(u *user, id string, needs permission) error {
	if u.admin || needs == unchecked || s.holds(u, id, needs) {
		return nil
	}
	return unauthorized(needs, id)
}

func (s *Server) holds(u *user, id string, needs permission) bool {
	for role, granted := range roles {
		if _, ok := s.acls[aclID(u.id, id, role)]; ok && slices.Contains(granted, needs) {
			return true
		}
	}
	object := s.cache[id].fields
	parents := each(inheritsFrom[object.text("type")], object.text)
	if object.text("type") == "VDI" {
		for _, drive := range object.strings("$VBDs") {
			parents = append(parents, s.cache[drive].text("VM"))
		}
	}
	return slices.ContainsFunc(parents, func(parent string) bool { return s.holds(u, parent, needs) })
}
