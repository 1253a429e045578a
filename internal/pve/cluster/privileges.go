package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"firstboot/internal/pve/config"
)

// Need is a privilege on an ACL path.
type Need struct{ Path, Privilege string }

// GuestNeed is a privilege on a guest, or on all of them while the id is not known.
func GuestNeed(vmid int, privilege string) Need {
	if vmid == 0 {
		return Need{"/vms", privilege}
	}
	return Need{"/vms/" + strconv.Itoa(vmid), privilege}
}

// StorageNeed is a privilege on a storage.
func StorageNeed(storage, privilege string) Need { return Need{"/storage/" + storage, privilege} }

// BridgeNeeds assumes a plain bridge; for an SDN network, Proxmox's refusal names the zone.
func BridgeNeeds(nics ...string) (needs []Need) {
	for _, nic := range nics {
		if bridge := config.NICFormat.Parse(nic)["bridge"]; bridge != "" {
			needs = append(needs, Need{"/sdn/zones/localnetwork/" + bridge, "SDN.Use"})
		}
	}
	return needs
}

// Grant is the command that gives an identity the privilege.
func (n Need) Grant(identity string) string {
	role := "firstboot-" + n.Privilege
	return fmt.Sprintf("pveum role add %s --privs %s; %s", role, n.Privilege, GrantRole(role, n.Path, identity))
}

// GrantRole names a token's user too: with privilege separation, a token has only what both have.
func GrantRole(role, path, identity string) string {
	user, _, isToken := strings.Cut(identity, "!")
	command := fmt.Sprintf("pveum acl modify %s --roles %s --users %s", path, role, user)
	if isToken {
		command += " --tokens '" + identity + "'"
	}
	return command
}

func lacks(identity string, need Need) string {
	return fmt.Sprintf("%s lacks %s on %s, which this grants:\n  %s", identity, need.Privilege, need.Path, need.Grant(identity))
}

// Advise says that the caller lacks a privilege, and what grants it.
func (c *Client) Advise(need Need) string { return lacks(c.API.Identity(), need) }

// RequirePrivileges fails unless the caller has each of the privileges on an ACL path.
func (c *Client) RequirePrivileges(ctx context.Context, path string, privileges []string) error {
	rights, err := c.Lists.Rights(ctx, Recently(), path)
	if err != nil {
		return err
	}
	for _, privilege := range privileges {
		if !rights[privilege] {
			err = errors.Join(err, errors.New(c.Advise(Need{path, privilege})))
		}
	}
	return err
}
