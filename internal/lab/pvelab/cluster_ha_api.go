package pvelab

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

var (
	haComment = schema.Object{"comment": schema.String.Length(4096)}
	haNodes   = schema.Formatted("pve-ha-node-list")
	haMembers = schema.Formatted("pve-ha-resource-id-list")

	haResourceOptions = haComment.With(schema.Each(schema.Integer.Min(0), "max_relocate max_restart"), schema.Object{
		"failback": schema.Boolean.Since(schema.V92), "group": idField, "state": schema.Enum("started stopped enabled disabled ignored"),
	})
	haGroupOptions = haComment.With(schema.Each(schema.Boolean, "nofailback restricted"), schema.Object{"nodes": haNodes})
	haRuleOptions  = haComment.With(schema.Object{"disable": schema.Boolean, "resources": haMembers})
	haRuleVariants = map[string]schema.Object{
		"node-affinity":     {"nodes": haNodes, "strict": schema.Boolean},
		"resource-affinity": {"affinity": schema.Enum("positive negative")},
	}
)

func haEndpoints() []*endpoint {
	const ha = " /cluster/ha/"
	var (
		read, write = on("/", "Sys.Audit"), on("/", "Sys.Console")
		edit        = schema.Object{"delete": schema.Formatted("pve-configid-list").Length(4096), "digest": schema.String.Length(64)}
		kind        = schema.Object{"type": schema.Enum("ct vm")}
		ruleKind    = schema.Enum("node-affinity resource-affinity")
		destination = schema.Object{"node": nodeField.Required()}
		newRules    = map[string]schema.Object{
			"node-affinity":     {"nodes": haNodes.Required(), "strict": schema.Boolean},
			"resource-affinity": {"affinity": haRuleVariants["resource-affinity"]["affinity"].Required()},
		}
	)
	return []*endpoint{
		api("GET"+ha+"status/current", read, (*call).haStatus),
		api("GET"+ha+"resources", read, (*call).listHAResources, kind),
		api("POST"+ha+"resources", write, (*call).createHAResource, haResourceOptions, kind, schema.Object{
			"sid": pathFields["sid"].Required(),
		}),
		api("GET"+ha+"resources/{sid}", read, (*call).getHAResource),
		api("PUT"+ha+"resources/{sid}", write, (*call).updateHAResource, haResourceOptions, edit),
		api("DELETE"+ha+"resources/{sid}", write, (*call).deleteHAResource, schema.Object{"purge": schema.Boolean.Since(schema.V92)}),
		api("POST"+ha+"resources/{sid}/migrate", write, (*call).moveHAResource, destination),
		api("GET"+ha+"groups", read, untilRules("index groups", (*call).listHAGroups)),
		api("POST"+ha+"groups", write, untilRules("create group", (*call).createHAGroup), haGroupOptions,
			schema.Object{"group": idField.Required(), "nodes": haNodes.Required(), "type": schema.Enum("group")}),
		api("GET"+ha+"groups/{group}", read, untilRules("read group", (*call).getHAGroup)),
		api("PUT"+ha+"groups/{group}", write, untilRules("update group", (*call).updateHAGroup), haGroupOptions, edit),
		api("DELETE"+ha+"groups/{group}", write, untilRules("delete group", (*call).deleteHAGroup)),
		api("GET"+ha+"rules", read, (*call).listHARules, schema.Object{"resource": schema.String, "type": ruleKind}).since92(),
		api("POST"+ha+"rules", write, (*call).createHARule, haRuleOptions, schema.Object{
			"resources": haMembers.Required(), "rule": idField.Required(), "type": ruleKind.Required(),
		}).byType(newRules).since92(),
		api("GET"+ha+"rules/{rule}", read, (*call).getHARule).since92(),
		api("PUT"+ha+"rules/{rule}", write, (*call).updateHARule, haRuleOptions, edit,
			schema.Object{"type": ruleKind.Required()}).byType(haRuleVariants).since92(),
		api("DELETE"+ha+"rules/{rule}", write, (*call).deleteHARule).since92(),
	}
}

// edited is a section's options after the call's changes.
func (c *call) edited(options config, declared schema.Object) config {
	result := config{}
	maps.Copy(result, options)
	for key := range declared {
		if c.has(key) {
			result[key] = c.text(key)
		}
	}
	for _, key := range c.list("delete") {
		delete(result, key)
	}
	return result
}

func (s *Server) haDigest() string {
	resources := map[string]config{}
	for _, r := range s.ha.resources {
		resources[r.sid] = r.options
	}
	return digest(resources, s.ha.groups, s.ha.rules)
}

// section answers with an entry of an HA configuration file.
func (s *Server) section(idKey, id, kind string, options config) object {
	o := object{idKey: id, "type": kind, "digest": s.haDigest()}
	for key, value := range options {
		o[key] = value
		if slices.Contains(strings.Fields("disable failback max_relocate max_restart nofailback restricted strict"), key) {
			o[key] = atoi(value)
		}
	}
	return o
}

// sid is the call's resource id. A bare number takes the kind of the guest that has it.
func (c *call) sid() string {
	sid := c.text("sid")
	if strings.Contains(sid, ":") {
		return sid
	}
	if v := c.instances[atoi(sid)]; v != nil {
		return v.kind.serviceID(v.id)
	}
	return qemu.serviceID(atoi(sid))
}

func (s *Server) haSection(r *haResource) object {
	service, _, _ := strings.Cut(r.sid, ":")
	return s.section("sid", r.sid, service, r.options)
}

func (c *call) listHAResources() (any, error) {
	list := []object{}
	for _, id := range slices.Sorted(maps.Keys(c.ha.resources)) {
		if r := c.ha.resources[id]; strings.HasPrefix(r.sid, c.text("type")) {
			list = append(list, c.haSection(r))
		}
	}
	return list, nil
}

func (c *call) namedHAResource() (*haResource, error) {
	r := c.ha.named(c.sid())
	return r, refuseIf(r == nil, "no such resource '%s'", c.sid())
}

func (c *call) getHAResource() (any, error) {
	r, err := c.namedHAResource()
	if err != nil {
		return nil, err
	}
	return c.haSection(r), nil
}

func (c *call) checkGroupParameter() error {
	return refuseIf(c.has("group") && c.since(schema.V92), "invalid parameter 'group': ha groups have been migrated to rules")
}

func (c *call) createHAResource() (any, error) {
	sid := c.sid()
	v := c.instances[vmidIn(sid)]
	if err := cmp.Or(
		refuseIf(!strings.HasPrefix(sid, c.text("type")), "types does not match"),
		c.checkGroupParameter(),
		refuseIf(v == nil || v.kind.serviceID(v.id) != sid, "resource '%s' does not exist in cluster", sid),
		refuseIf(c.ha.named(sid) != nil, "create resource failed: resource ID '%s' already defined", sid),
	); err != nil {
		return nil, err
	}
	c.addHAResource(v, c.edited(nil, haResourceOptions))
	return nil, nil
}

func (c *call) updateHAResource() (any, error) {
	r, err := c.namedHAResource()
	if err := cmp.Or(
		c.checkGroupParameter(),
		refuseIf(c.text("group") != "" && c.ha.groups[c.text("group")] == nil, "HA group '%s' does not exist", c.text("group")),
		within("update resources config failed: ", cmp.Or(c.checkDigest(c.haDigest()), err)),
	); err != nil {
		return nil, err
	}
	if r.status == "error" && c.has("state") && c.text("state") != "disabled" {
		return nil, refuse("service '%s' in error state, must be disabled and fixed first", c.sid())
	}
	r.options = c.edited(r.options, haResourceOptions)
	c.wakeHA()
	return nil, nil
}

func (c *call) deleteHAResource() (any, error) {
	if _, err := c.namedHAResource(); err != nil {
		return nil, refuse("cannot delete service '%s', not HA managed!", c.sid())
	}
	c.ha.remove(vmidIn(c.sid()), c.text("purge") != "0")
	return nil, nil
}

func (c *call) moveHAResource() (any, error) {
	r, err := c.namedHAResource()
	if err != nil {
		return nil, err
	}
	if r.takesCommands() {
		r.moveTo = c.findNode(c.text("node"))
	}
	c.wakeHA()
	return object{"sid": c.sid(), "requested-node": c.text("node")}, nil
}

// untilRules serves a call on groups, which release 9 has turned into rules.
func untilRules(action string, handle handler) handler {
	return func(c *call) (any, error) {
		if c.since(schema.V92) {
			return nil, refuse("cannot %s: ha groups have been migrated to rules", action)
		}
		return handle(c)
	}
}

func (c *call) listHAGroups() (any, error) {
	list := []object{}
	for _, name := range sortedKeys(c.ha.groups) {
		list = append(list, c.section("group", name, "group", c.ha.groups[name]))
	}
	return list, nil
}

func (c *call) getHAGroup() (any, error) {
	name := c.text("group")
	return c.section("group", name, "group", c.ha.groups[name]), refuseIf(c.ha.groups[name] == nil, "no such ha group '%s'", name)
}

func (c *call) createHAGroup() (any, error) {
	name := c.text("group")
	if c.ha.groups[name] != nil {
		return nil, refuse("create ha group failed: ha group ID '%s' already defined", name)
	}
	c.ha.groups[name] = c.edited(nil, haGroupOptions)
	return nil, nil
}

func (c *call) updateHAGroup() (any, error) {
	name := c.text("group")
	_, err := c.getHAGroup()
	if err := cmp.Or(c.checkDigest(c.haDigest()), err); err != nil {
		return nil, within("update ha group failed: ", err)
	}
	c.ha.groups[name] = c.edited(c.ha.groups[name], haGroupOptions)
	c.wakeHA()
	return nil, nil
}

func (c *call) deleteHAGroup() (any, error) {
	for _, r := range c.ha.resources {
		if r.options["group"] == c.text("group") {
			return nil, refuse("delete ha group failed: ha group is used by service '%s'", r.sid)
		}
	}
	delete(c.ha.groups, c.text("group"))
	return nil, nil
}

func (c *call) listHARules() (any, error) {
	list := []object{}
	for i, name := range sortedKeys(c.ha.rules) {
		rule := c.ha.rules[name]
		if cmp.Or(c.text("type"), rule["type"]) == rule["type"] &&
			(!c.has("resource") || slices.Contains(schema.SplitList(rule["resources"]), c.text("resource"))) {
			o := c.section("rule", name, rule["type"], rule)
			o["order"] = i + 1
			list = append(list, o)
		}
	}
	return list, nil
}

func (c *call) namedHARule() (config, error) {
	rule := c.ha.rules[c.text("rule")]
	return rule, refuseIf(rule == nil, "no such ha rule '%s'", c.text("rule"))
}

func (c *call) getHARule() (any, error) {
	rule, err := c.namedHARule()
	return c.section("rule", c.text("rule"), rule["type"], rule), err
}

func (c *call) createHARule() (any, error) {
	err := refuseIf(c.ha.rules[c.text("rule")] != nil, "HA rule '%s' already defined", c.text("rule"))
	if err == nil {
		err = c.storeHARule(config{"type": c.text("type")})
	}
	return nil, within("create ha rule failed: ", err)
}

func (c *call) updateHARule() (any, error) {
	rule, err := c.namedHARule()
	err = cmp.Or(c.checkDigest(c.haDigest()), err)
	if err == nil {
		err = c.storeHARule(rule)
	}
	return nil, within("update HA rules failed: ", err)
}

func (c *call) storeHARule(old config) error {
	rule := c.edited(old, haRuleOptions.With(haRuleVariants[old["type"]]))
	members := sortedSet(schema.SplitList(rule["resources"]))
	unmanaged := slices.DeleteFunc(slices.Clone(members), func(sid string) bool {
		return c.ha.named(sid) != nil
	})
	var unknown []string
	for _, entry := range schema.SplitList(rule["nodes"]) {
		if name, _, _ := strings.Cut(entry, ":"); c.findNode(name) == nil {
			unknown = append(unknown, name)
		}
	}
	if err := cmp.Or(
		refuseIf(len(members) == 0, "no resources were specified"),
		refuseIf(len(unmanaged) > 0, "cannot use unmanaged resource(s) %s.", strings.Join(unmanaged, ", ")),
		refuseIf(len(unknown) > 0, "cannot use non-existent node(s) %s.", strings.Join(unknown, ", ")),
		c.checkOneNodeAffinity(rule, members),
	); err != nil {
		return err
	}
	rule["resources"] = strings.Join(members, ",")
	c.ha.rules[c.text("rule")] = rule
	c.wakeHA()
	return nil
}

func (c *call) checkOneNodeAffinity(rule config, members []string) error {
	binds := func(rule config) bool { return rule["type"] == "node-affinity" && rule["disable"] != "1" }
	for name, other := range c.ha.rules {
		for _, sid := range schema.SplitList(other["resources"]) {
			if name != c.text("rule") && binds(rule) && binds(other) && slices.Contains(members, sid) {
				return refuse("400 Rule '%s' is invalid.\nresources: resource '%s' is already used in another node affinity rule",
					c.text("rule"), sid)
			}
		}
	}
	return nil
}

func (c *call) deleteHARule() (any, error) {
	delete(c.ha.rules, c.text("rule"))
	return nil, nil
}
