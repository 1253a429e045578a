package pvelab

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"firstboot/internal/lab/pvelab/schema"
)

// pool is a resource pool. Its VMs are in Server.poolOf.
type pool struct {
	comment  string
	storages []string
}

func poolEndpoints() []*endpoint {
	var (
		allocate = on("/pool/{poolid}", "Pool.Allocate")
		id       = schema.Object{"poolid": poolField.Required()}
		comment  = schema.Object{"comment": schema.String}
		kind     = schema.Enum("qemu lxc storage")
		members  = comment.With(schema.Each(schema.Boolean, "allow-move delete"), schema.Object{
			"storage": schema.Formatted("pve-storage-id-list"), "vms": schema.Formatted("pve-vmid-list"),
		})
	)
	return []*endpoint{
		api("GET /pools", anyone, (*call).listPools, schema.Object{
			"poolid": poolField.Since(schema.V82), "type": kind.Needs("poolid").Since(schema.V82),
		}),
		api("POST /pools", allocate, (*call).createPool, id, comment),
		api("PUT /pools", allocate, (*call).updatePool, id, members).since82(),
		api("DELETE /pools", allocate, (*call).deletePool, id).since82(),
		api("GET /pools/{poolid}", on("/pool/{poolid}", "Pool.Audit"), (*call).getPool, schema.Object{"type": kind}),
		api("PUT /pools/{poolid}", allocate, (*call).updatePool, members),
		api("DELETE /pools/{poolid}", allocate, (*call).deletePool),
	}
}

// poolsHolding names the pools of the VM or storage at a path.
func (s *Server) poolsHolding(target string) []string {
	var pools []string
	if id, isVM := strings.CutPrefix(target, "/vms/"); isVM && s.poolOf[atoi(id)] != "" {
		pools = append(pools, s.poolOf[atoi(id)])
	}
	if storage, isStorage := strings.CutPrefix(target, "/storage/"); isStorage {
		for name, p := range s.pools {
			if slices.Contains(p.storages, storage) {
				pools = append(pools, name)
			}
		}
	}
	return pools
}

func (s *Server) poolMemberPaths() []string {
	var paths []string
	for id := range s.poolOf {
		paths = append(paths, vmPath(id))
	}
	for _, p := range s.pools {
		for _, storage := range p.storages {
			paths = append(paths, "/storage/"+storage)
		}
	}
	return paths
}

func (c *call) checkPoolExists() error {
	if c.has("pool") && c.pools[c.text("pool")] == nil {
		return forbidden("pool '" + c.text("pool") + "' does not exist")
	}
	return nil
}

func (c *call) joinPool(id int) {
	if c.pools[c.text("pool")] != nil {
		c.poolOf[id] = c.text("pool")
	}
}

func (c *call) namedPool() (string, *pool, error) {
	name := c.text("poolid")
	return name, c.pools[name], refuseIf(c.pools[name] == nil, "pool '%s' does not exist", name)
}

func (c *call) listPools() (any, error) {
	list := []any{}
	if c.has("poolid") {
		// Proxmox checks for Pool.Audit here, and takes no notice of the result.
		o, err := c.getPool()
		return append(list, o), err
	}
	for _, name := range sortedKeys(c.pools) {
		if c.may("/pool/"+name, "Pool.Audit") {
			o := object{"poolid": name}
			setIf(o, "comment", c.pools[name].comment)
			list = append(list, o)
		}
	}
	return list, nil
}

func (c *call) getPool() (any, error) {
	name, p, err := c.namedPool()
	if err != nil {
		return nil, err
	}
	members := []object{}
	for _, v := range c.sortedInstances() {
		if c.poolOf[v.id] == name && cmp.Or(c.text("type"), v.kind.path) == v.kind.path {
			members = append(members, c.guestResource(v))
		}
	}
	for _, st := range c.storages {
		if slices.Contains(p.storages, st.Name) && cmp.Or(c.text("type"), "storage") == "storage" {
			members = append(members, st.resource(c.node))
		}
	}
	o := object{"poolid": name, "members": members}
	setIf(o, "comment", p.comment)
	return o, nil
}

func (c *call) createPool() (any, error) {
	name := c.text("poolid")
	parent := path.Dir(name)
	if parent != "." && !c.since(schema.V82) {
		return nil, badParameter("poolid", "invalid format - pool name '%s' contains invalid characters\n", name)
	}
	if err := cmp.Or(
		refuseIf(c.pools[name] != nil, "pool '%s' already exists", name),
		refuseIf(parent != "." && c.pools[parent] == nil, "parent '%s' of pool '%s' does not exist", parent, name),
		refuseIf(!unicode.IsLetter(rune(path.Base(name)[0])), "pool name must start with a letter"),
	); err != nil {
		return nil, within("create pool failed: ", err)
	}
	c.pools[name] = &pool{comment: c.text("comment")}
	return nil, nil
}

func (c *call) updatePool() (any, error) {
	name, p, err := c.namedPool()
	if err == nil {
		err = c.checkMembers(name, p)
	}
	if err != nil {
		return nil, within("update pools failed: ", err)
	}
	if c.has("comment") {
		p.comment = c.text("comment")
	}
	for _, id := range c.list("vms") {
		c.poolOf[atoi(id)] = name
		if c.flag("delete") {
			delete(c.poolOf, atoi(id))
		}
	}
	p.storages = slices.DeleteFunc(append(p.storages, c.list("storage")...), func(storage string) bool {
		return c.flag("delete") && slices.Contains(c.list("storage"), storage)
	})
	return nil, nil
}

func (c *call) checkMembers(name string, p *pool) error {
	var err error
	membership := func(what string, isMember bool) error {
		return cmp.Or(
			refuseIf(c.flag("delete") && !isMember, "%s is not a pool member", what),
			refuseIf(!c.flag("delete") && isMember, "%s is already a pool member", what),
		)
	}
	for _, id := range c.list("vms") {
		current := c.poolOf[atoi(id)]
		err = cmp.Or(err, c.requireToDelegate("/vms/"+id), membership("VM "+id, current == name))
		if current != "" && !c.flag("delete") {
			err = cmp.Or(err,
				refuseIf(!c.since(schema.V82), "VM %s belongs already to pool '%s'", id, current),
				refuseIf(!c.flag("allow-move"), "VM %s belongs already to pool '%s' and 'allow-move' is not set", id, current),
				c.require("/pool/"+current, "Pool.Allocate"))
		}
	}
	for _, storage := range c.list("storage") {
		err = cmp.Or(
			err,
			c.requireToDelegate("/storage/"+storage),
			membership("Storage '"+storage+"'", slices.Contains(p.storages, storage)),
		)
	}
	return err
}

func (c *call) deletePool() (any, error) {
	name, p, err := c.namedPool()
	const occupied = "pool '%s' is not empty (contains %s)"
	for _, other := range sortedKeys(c.pools) {
		err = cmp.Or(err, refuseIf(path.Dir(other) == name, occupied, name, "pool '"+other+"'"))
	}
	for _, v := range c.sortedInstances() {
		err = cmp.Or(err, refuseIf(c.poolOf[v.id] == name, occupied, name, "VM "+strconv.Itoa(v.id)))
	}
	if err == nil && len(p.storages) > 0 {
		err = refuse(occupied, name, "storage '"+p.storages[0]+"'")
	}
	if err != nil {
		return nil, within("delete pool failed: ", err)
	}
	delete(c.pools, name)
	delete(c.acl, "/pool/"+name)
	return nil, nil
}
