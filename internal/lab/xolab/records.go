package xolab

import (
	"maps"
	"slices"
)

// Cloud configs and resource sets live in Xen Orchestra's own database. They
// have no cache and no events.

type resourceSet struct {
	id, name                string
	subjects, objects, tags []string
	limits                  map[string]int64
}

func (s *Server) recordMethods() map[string]method {
	const members = "subjects?:array subjects.*:string objects?:array objects.*:string limits?:object tags?:array tags.*:string"
	return map[string]method{
		"cloudConfig.getAll": {run: func(*call) (any, error) {
			return slices.AppendSeq([]fields{}, maps.Values(s.cloudConfigs)), nil
		}},
		"cloudConfig.create": {params: "name:string template:string", adminOnly: true, run: func(c *call) (any, error) {
			c.fields["id"] = newID()
			s.cloudConfigs[c.text("id")] = c.fields
			return c.fields, nil
		}},
		"cloudConfig.update": {params: "id:string name?:string template?:string", adminOnly: true, run: func(c *call) (any, error) {
			config := s.cloudConfigs[c.text("id")]
			if config == nil {
				return nil, noSuchObject(c.text("id"), "cloud config")
			}
			maps.Copy(config, c.fields)
			return true, nil
		}},
		"cloudConfig.delete": {params: "id:string", adminOnly: true, run: func(c *call) (any, error) {
			delete(s.cloudConfigs, c.text("id"))
			return true, nil
		}},
		"resourceSet.getAll": {run: func(c *call) (any, error) {
			return each(where(s.resourceSets, func(set *resourceSet) bool { return set.admits(c.user) }), s.viewSet), nil
		}},
		"resourceSet.create": {params: "name:string " + members, adminOnly: true, run: func(c *call) (any, error) {
			set := &resourceSet{id: newID()[:11]}
			s.resourceSets[set.id] = set
			set.edit(c.fields)
			return s.viewSet(set), nil
		}},
		"resourceSet.set": {params: "id:string name?:string " + members, adminOnly: true, run: s.onSet(func(set *resourceSet, c *call) {
			set.edit(c.fields)
		})},
		"resourceSet.delete": {params: "id:string", adminOnly: true, run: s.onSet(func(set *resourceSet, _ *call) {
			delete(s.resourceSets, set.id)
		})},
	}
}

func (s *Server) onSet(act func(*resourceSet, *call)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		set := s.resourceSets[c.text("id")]
		if set == nil {
			return nil, noSuchObject(c.text("id"), "resourceSet")
		}
		act(set, c)
		return true, nil
	}
}

func (set *resourceSet) edit(f fields) {
	assign(f, "name", &set.name)
	for key, list := range map[string]*[]string{"subjects": &set.subjects, "objects": &set.objects, "tags": &set.tags} {
		if f.has(key) {
			*list = f.strings(key)
		}
	}
	if f.has("limits") {
		set.limits = map[string]int64{}
		for name := range f.object("limits") {
			set.limits[name] = f.object("limits").number(name)
		}
	}
}

// share gives the admin role on a VM to the present members of its resource set.
func (s *Server) share(m *vm) {
	if set := s.resourceSets[m.resourceSet]; set != nil {
		for _, subject := range set.subjects {
			s.grant(subject, m.id, "admin")
		}
	}
}

// moveToSet takes every ACL off a VM that leaves a set, and shares it in its new one.
func (s *Server) moveToSet(m *vm, id string) {
	if id == m.resourceSet {
		return
	}
	if m.resourceSet != "" {
		maps.DeleteFunc(s.acls, func(_ string, a acl) bool { return a.Object == m.id })
	}
	m.resourceSet = id
	s.share(m)
}

func (set *resourceSet) admits(u *user) bool { return u.admin || slices.Contains(set.subjects, u.id) }

func (s *Server) viewSet(set *resourceSet) fields {
	limits, usage := fields{}, s.usage(set)
	if !s.legacy {
		for name, used := range usage {
			limits[name] = fields{"usage": used}
		}
	}
	for name, total := range set.limits {
		limits[name] = fields{"total": total, "usage": usage[name]}
		if s.legacy {
			limits[name] = fields{"total": total, "available": total - usage[name]}
		}
	}
	return fields{
		"id": set.id, "name": set.name, "limits": limits, "ipPools": []string{},
		"subjects": orEmpty(set.subjects), "objects": orEmpty(set.objects), "tags": orEmpty(set.tags),
	}
}

func (s *Server) usage(set *resourceSet) map[string]int64 {
	usage := map[string]int64{}
	for _, m := range where(s.vms, func(m *vm) bool { return m.resourceSet == set.id }) {
		usage["vms"]++
		usage["cpus"] += m.cpus
		usage["memory"] += m.dynamicMax
		for _, drive := range m.vbds {
			if !drive.cd {
				usage["disk"] += drive.vdi.size
			}
		}
	}
	return usage
}

func (s *Server) permitInSet(u *user, id string, objects ...string) error {
	set := s.resourceSets[id]
	if set == nil {
		return noSuchObject(id, "resourceSet")
	}
	if !set.admits(u) || slices.ContainsFunc(objects, func(object string) bool { return !slices.Contains(set.objects, object) }) {
		return unauthorized("", "")
	}
	return nil
}

// withinQuota checks the VM's resource set as it would be with more of one
// resource. Administrators may exceed a quota.
func (s *Server) withinQuota(u *user, m *vm, resource string, more int64) error {
	set := s.resourceSets[m.resourceSet]
	if set == nil || u.admin {
		return nil
	}
	usage := s.usage(set)
	for name, total := range set.limits {
		requested := int64(0)
		if name == resource {
			requested = more
		}
		if usage[name]+requested > total {
			return &rpcError{24, "not enough resources in resource set", []fields{{
				"resourceSet": set.id, "resourceType": name, "available": total - usage[name], "requested": requested,
			}}}
		}
	}
	return nil
}
