package xenorchestra

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/provider/tfkit"
	"firstboot/internal/xo/xoapi"
)

var templateLookup = lookup{"template", "A VM template, by name.", findTemplate, fields{
	"id":            foundID,
	"name_label":    givenName,
	"pool_id":       filterText,
	"uuid":          foundText("Its UUID in XAPI."),
	"boot_firmware": foundText("`bios` or `uefi`."),
}}

func findTemplate(ctx context.Context, api *xoapi.Client, given tfkit.Arguments) (tfkit.Facts, error) {
	template, err := findOne[xoapi.Template](ctx, api, matching(given, "name_label", "pool_id"), "pool_id")
	return inPool(template.Common, tfkit.Facts{"uuid": template.UUID, "boot_firmware": template.Boot.Firmware}), err
}

var networkLookup = lookup{"network", "A network, by name.", findNetwork,
	fields{"id": foundID, "name_label": givenName, "pool_id": filterText, "bridge": filterText}}

func findNetwork(ctx context.Context, api *xoapi.Client, given tfkit.Arguments) (tfkit.Facts, error) {
	network, err := findOne[xoapi.Network](ctx, api, matching(given, "name_label", "pool_id", "bridge"), "pool_id or bridge")
	return inPool(network.Common, tfkit.Facts{"bridge": network.Bridge}), err
}

var srLookup = lookup{"sr", "A storage repository, by name.", findSR, fields{
	"id":             foundID,
	"name_label":     givenName,
	"pool_id":        filterText,
	"tags":           filterTags,
	"uuid":           foundText("Its UUID in XAPI."),
	"sr_type":        foundText("Its driver, such as `nfs` or `lvm`."),
	"container":      foundText("The id of its host, or of the pool if it is shared."),
	"size":           foundCount("Its size, in bytes."),
	"usage":          foundCount("The bytes that its disks are allotted."),
	"physical_usage": foundCount("The bytes in use."),
}}

func findSR(ctx context.Context, api *xoapi.Client, given tfkit.Arguments) (tfkit.Facts, error) {
	sr, err := findOne[xoapi.SR](ctx, api, matching(given, "name_label", "pool_id", "tags"), "pool_id or tags")
	return inPool(sr.Common, tfkit.Facts{
		"tags": tagsUnlessGiven(given, sr.Tags), "uuid": sr.UUID, "sr_type": sr.Kind, "container": sr.Container,
		"size": sr.Size, "usage": sr.Usage, "physical_usage": sr.PhysicalUsage,
	}), err
}

var vdiLookup = lookup{"vdi", "A disk or an ISO, by name or by id.", findVDI, fields{
	"id":         textOrActual(filterText.Description, stringvalidator.ExactlyOneOf(path.MatchRoot("name_label"))),
	"name_label": filterText,
	"pool_id":    filterText,
	"tags":       filterTags,
	"parent":     foundText("The id of the disk that it derives from."),
}}

func findVDI(ctx context.Context, api *xoapi.Client, given tfkit.Arguments) (tfkit.Facts, error) {
	vdi, err := findOne[xoapi.VDI](ctx, api, matching(given, "id", "name_label", "pool_id", "tags"), "pool_id or tags")
	return inPool(vdi.Common, tfkit.Facts{"tags": tagsUnlessGiven(given, vdi.Tags), "parent": vdi.Parent}), err
}

var pifLookup = lookup{"pif", "A host's interface, by device and VLAN.", findPIF, fields{
	"id":             foundID,
	"device":         givenText("Its device, such as `eth0`."),
	"vlan":           schema.Int64Attribute{Required: true, Description: "-1 for none."},
	"host_id":        filterText,
	"host":           foundText("The id of its host."),
	"uuid":           foundText("Its UUID in XAPI."),
	"pool_id":        foundText("The id of the pool."),
	"network":        foundText("The id of its network."),
	"attached":       foundFlag("Whether it is plugged."),
	"is_bond_master": foundFlag("Whether it is a bond."),
	"is_bond_slave":  foundFlag("Whether it is part of a bond."),
	"bond_master":    foundText("The id of the bond's PIF."),
	"bond_slaves":    foundList(types.StringType, "The ids of the bond's members."),
}}

func findPIF(ctx context.Context, api *xoapi.Client, given tfkit.Arguments) (tfkit.Facts, error) {
	pif, err := findOne[xoapi.PIF](ctx, api, matching(given, "device", "vlan", "host_id"), "host_id")
	return tfkit.Facts{
		"id": pif.ID, "uuid": pif.UUID, "pool_id": pif.Pool, "host_id": pif.Host, "host": pif.Host, "network": pif.Network,
		"attached": pif.Attached, "is_bond_master": pif.IsBondMaster, "is_bond_slave": pif.IsBondSlave,
		"bond_master": pif.BondMaster, "bond_slaves": textList(pif.BondSlaves),
	}, err
}

var cloudConfigLookup = lookup{"cloud_config", "A stored document, by name.", findCloudConfig,
	fields{"id": foundID, "name": givenName, "template": foundText("The document.")}}

func findCloudConfig(ctx context.Context, api *xoapi.Client, given tfkit.Arguments) (tfkit.Facts, error) {
	found, err := xoapi.List(ctx, api, func(c xoapi.CloudConfig) bool { return c.Name == given.Text("name") })
	err = cmp.Or(err, exactlyOne(len(found), "cloud config", "the name "+given["name"].String(), ""))
	return tfkit.Facts{"id": only(found).ID, "template": only(found).Template}, err
}

var resourceSetLookup = lookup{"resource_set", "A resource set that the user may see, by name.", findResourceSet,
	fields{"id": foundID, "name": givenName}}

func findResourceSet(ctx context.Context, api *xoapi.Client, given tfkit.Arguments) (tfkit.Facts, error) {
	found, err := xoapi.List(ctx, api, func(set xoapi.ResourceSet) bool { return set.Name == given.Text("name") })
	err = cmp.Or(err, exactlyOne(len(found), "resource set of this user", "the name "+given["name"].String(), ""))
	return tfkit.Facts{"id": only(found).ID}, err
}

var userLookup = lookup{"user", "A user, by name.", findUser, fields{
	"id":                foundID,
	"username":          givenText("The name that the user signs in with."),
	"search_in_session": tfkit.OptionalFlag("Take the signed-in user, which needs no administrator."),
}}

func findUser(ctx context.Context, api *xoapi.Client, given tfkit.Arguments) (tfkit.Facts, error) {
	name := given.Text("username")
	if given.Text("search_in_session") == "true" {
		var user xoapi.User
		err := api.Read(ctx, "session.getUser", nil, &user)
		if err == nil && user.Email != name {
			err = fmt.Errorf("search_in_session finds only the signed-in user, who is %q and not %q", user.Email, name)
		}
		return tfkit.Facts{"id": user.ID}, err
	}
	found, err := xoapi.List(ctx, api, func(user xoapi.User) bool { return user.Email == name })
	if xoapi.HasCode(err, xoapi.Unauthorized) {
		return nil, fmt.Errorf("%w; only administrators may list users, and search_in_session = true finds the signed-in one", err)
	}
	return tfkit.Facts{"id": only(found).ID}, cmp.Or(err, exactlyOne(len(found), "user", fmt.Sprintf("the name %q", name), ""))
}
