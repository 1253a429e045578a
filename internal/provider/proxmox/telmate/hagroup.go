package telmate

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/tfkit"
)

// HAGroups is the data source proxmox_ha_groups.
func HAGroups(cluster *connection.Cluster) datasource.DataSource {
	return cluster.Lookup("proxmox_ha_groups", tfkit.Lookup{
		Description: "An HA group, or on Proxmox 9 the node affinity rule that took its place.",
		Attributes: map[string]schema.Attribute{
			"group_name": schema.StringAttribute{Required: true, Description: "The name of the group or rule."},
			"id":         schema.StringAttribute{Computed: true, Description: "The same name."},
			"type":       schema.StringAttribute{Computed: true, Description: "`group`."},
			"comment":    schema.StringAttribute{Computed: true, Description: "Its comment."},
			"nodes":      schema.ListAttribute{Computed: true, ElementType: types.StringType, Description: "Its nodes, in order of name."},
			"restricted": schema.BoolAttribute{Computed: true, Description: "Its VMs run on no other node."},
			"nofailback": schema.BoolAttribute{Computed: true, Description: "Its VMs do not return to a better node by themselves."},
		},
		Find: func(ctx context.Context, given tfkit.Arguments) (tfkit.Facts, error) {
			group, err := cluster.Engine.HAGroup(ctx, given.Text("group_name"))
			return tfkit.Facts{
				"id": given["group_name"], "type": "group", "comment": group.Comment,
				"nodes": slices.Sorted(slices.Values(group.Nodes)), "restricted": group.Restricted, "nofailback": group.NoFailback,
			}, err
		},
		Explain: func(given tfkit.Arguments, err error) (string, string) {
			return "Cannot read HA group " + given.Text("group_name"), describe(err)
		},
	})
}
