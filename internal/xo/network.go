package xo

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"firstboot/internal/xo/xoapi"
)

// Network is a private network, a VLAN on an interface, or a bond of several.
type Network struct {
	ID, Pool                        string
	Name, Description               string
	Automatic, DefaultIsLocked, NBD bool

	// The rest is fixed at creation.
	MTU      int64
	Device   string // with VLAN
	VLAN     int64
	Bonded   []string // PIFs of one host; the other hosts follow it
	BondMode string
}

// CreateNetwork returns the new network's id, also beside an error that came after its creation.
func (e *Engine) CreateNetwork(ctx context.Context, n Network) (id string, err error) {
	params := xoapi.Params{"pool": n.Pool, "name": n.Name, "description": n.Description, "mtu": n.MTU}
	if n.Device != "" {
		pif, err := e.InterfaceOfMaster(ctx, n.Pool, n.Device)
		if err != nil {
			return "", err
		}
		params["pif"], params["vlan"] = pif, n.VLAN
	}
	namesakes := func() ([]string, error) {
		return IDs[xoapi.Network](ctx, e, xoapi.Params{"$pool": n.Pool, "name_label": n.Name})
	}
	n.ID, err = e.Make(ctx, namesakes, func() (string, error) {
		var record struct{ UUID string }
		if len(n.Bonded) == 0 {
			err := e.API.Call(ctx, "network.create", params, &record.UUID)
			return record.UUID, err
		}
		params["pifs"], params["bondMode"] = n.Bonded, n.BondMode
		err := e.API.Call(ctx, "network.createBonded", params, &record)
		return record.UUID, err
	})
	if err != nil {
		return "", err
	}
	return n.ID, e.UpdateNetwork(ctx, n)
}

// InterfaceOfMaster returns the id of the untagged PIF that is a device of a pool's master.
func (e *Engine) InterfaceOfMaster(ctx context.Context, poolID, device string) (string, error) {
	pool, err := xoapi.Get[xoapi.Pool](ctx, e.API, poolID)
	if pool == nil {
		return "", cmp.Or(err, fmt.Errorf("there is no pool %s: check the id, and that the pool is connected", poolID))
	}
	pifs, err := xoapi.Find[xoapi.PIF](ctx, e.API, xoapi.Params{"$host": pool.Master, "device": device, "vlan": -1})
	if len(pifs) == 0 {
		return "", cmp.Or(err, fmt.Errorf("the master of pool %q has no interface %q: check %s", pool.Name, device, SourceInterface))
	}
	return pifs[0].ID, nil
}

// UpdateNetwork writes the settings that differ, and waits until they show.
func (e *Engine) UpdateNetwork(ctx context.Context, n Network) error {
	differences := func(o *xoapi.Network) xoapi.Params {
		var c changes
		c.note(n.Name != o.Name, "", "name_label", n.Name)
		c.note(n.Description != o.Description, "", "name_description", n.Description)
		c.note(n.Automatic != o.Automatic, "", "automatic", n.Automatic)
		c.note(n.DefaultIsLocked != o.DefaultIsLocked, "", "defaultIsLocked", n.DefaultIsLocked)
		c.note(n.NBD != o.NBD && len(n.Bonded) == 0, "", "nbd", n.NBD)
		return c.params
	}
	// A new network's interfaces reach the cache after the network does.
	current, err := AwaitObject(ctx, e, n.ID, func(o *xoapi.Network) bool {
		return len(o.PIFs) > 0 || n.Device == "" && len(n.Bonded) == 0
	})
	if err != nil {
		return err
	}
	params := differences(current)
	if len(params) == 0 {
		return nil
	}
	params["id"] = n.ID
	if err := e.write(ctx, "network.set", params); err != nil {
		return err
	}
	_, err = AwaitObject(ctx, e, n.ID, func(o *xoapi.Network) bool { return len(differences(o)) == 0 })
	return err
}

// ObserveNetwork returns a network, or nil if it was deleted. A bond's members
// are given as the known ones' host has them, or else as the master does.
func (e *Engine) ObserveNetwork(ctx context.Context, id, poolID string, known []string) (*Network, error) {
	o, err := Lookup[xoapi.Network](ctx, e, id, poolID)
	if o == nil {
		return nil, err
	}
	n := &Network{
		ID: o.ID, Pool: o.Pool, Name: o.Name, Description: o.Description,
		Automatic: o.Automatic, DefaultIsLocked: o.DefaultIsLocked, NBD: o.NBD, MTU: int64(o.MTU),
	}
	pifs, err := xoapi.Find[xoapi.PIF](ctx, e.API, xoapi.Params{"$network": id})
	if len(pifs) == 0 {
		return n, err
	}
	if !pifs[0].IsBondMaster {
		n.Device, n.VLAN = pifs[0].Device, int64(pifs[0].VLAN)
		return n, nil
	}
	pool, err := xoapi.Get[xoapi.Pool](ctx, e.API, o.Pool)
	if pool == nil {
		return nil, cmp.Or(err, ErrPoolUnlisted)
	}
	master := cmp.Or(
		first(pifs, func(p xoapi.PIF) bool { return len(known) > 0 && slices.Contains(p.BondSlaves, known[0]) }),
		first(pifs, func(p xoapi.PIF) bool { return p.Host == pool.Master }),
		&pifs[0],
	)
	n.Bonded = master.BondSlaves
	bonds, err := xoapi.Find[xoapi.Bond](ctx, e.API, xoapi.Params{"master": master.ID})
	for _, bond := range bonds {
		n.BondMode = bond.Mode
	}
	return n, err
}
