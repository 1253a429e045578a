package bpg

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
)

func datastoresLookup(c *connection.Cluster) tfkit.Lookup {
	foundFlag := func(description string) schema.Attribute {
		return schema.BoolAttribute{Computed: true, Description: description}
	}
	older := func(name string) string {
		return "Each one's `" + name + "`, as older releases of bpg's provider gave it."
	}
	filters := map[string]schema.Attribute{
		"id":            schema.StringAttribute{Optional: true, Description: "This storage alone."},
		"target":        schema.StringAttribute{Optional: true, Description: "Those that are shared with this node."},
		"content_types": schema.SetAttribute{Optional: true, ElementType: types.StringType, Description: "Those that hold one of these."},
	}
	datastore := schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
		"id": foundText("Its name."), "node_name": foundText("The node."), "type": foundText("Such as `dir` or `rbd`."),
		"active": foundFlag("It can be used now."), "enabled": foundFlag("It is enabled."), "shared": foundFlag("It is shared."),
		"space_available": foundCount("In bytes."), "space_total": foundCount("In bytes."), "space_used": foundCount("In bytes."),
		"space_used_fraction": schema.Float64Attribute{Computed: true, Description: "From 0 to 1."},
		"content_types":       schema.SetAttribute{Computed: true, ElementType: types.StringType, Description: "What it holds."},
	}}
	return tfkit.Lookup{
		Description: "The storages of a node, in order of name.",
		Attributes: map[string]schema.Attribute{
			"node_name":     neededText("The node."),
			"filters":       schema.SingleNestedAttribute{Optional: true, Description: "Which to list.", Attributes: filters},
			"datastores":    schema.ListNestedAttribute{Computed: true, Description: "The storages.", NestedObject: datastore},
			"datastore_ids": foundList(types.StringType, older("id")),
			"types":         foundList(types.StringType, older("type")),
			"content_types": foundList(types.ListType{ElemType: types.StringType}, older("content_types")),
		},
		Find: func(ctx context.Context, given tfkit.Arguments) (tfkit.Facts, error) {
			filters := tfkit.Arguments(given["filters"].(types.Object).Attributes())
			contents, _ := filters["content_types"].(types.Set)
			found, err := c.Engine.StorageStates(ctx, given.Text("node_name"), cluster.StorageFilter{
				Name: filters.Text("id"), SharedWith: filters.Text("target"), Content: tfkit.Texts(contents),
			})
			contentOf := func(s cluster.StorageState) []string { return append([]string{}, config.SplitList(s.Content)...) }
			return tfkit.Facts{
				"datastores": column(found, func(s cluster.StorageState) tfkit.Facts {
					return tfkit.Facts{
						"id": s.Storage, "node_name": given["node_name"], "type": s.Type, "content_types": contentOf(s),
						"active": s.Active, "enabled": s.Enabled, "shared": s.Shared,
						"space_available": s.Avail, "space_total": s.Total, "space_used": s.Used, "space_used_fraction": s.UsedFraction,
					}
				}),
				"datastore_ids": column(found, func(s cluster.StorageState) string { return s.Storage }),
				"types":         column(found, func(s cluster.StorageState) string { return s.Type }),
				"content_types": column(found, contentOf),
			}, err
		},
	}
}

func fileLookup(c *connection.Cluster) tfkit.Lookup {
	contents := []string{"backup", "images", "import", "iso", "rootdir", "snippets", "vztmpl"}
	return tfkit.Lookup{
		Description: "A file that is on a node. The snippet of a `file` resource is not: use that resource's `document`.",
		Attributes: map[string]schema.Attribute{
			"node_name":    neededText("The node."),
			"datastore_id": neededText("The storage."),
			"file_name":    neededText("The file's name."),
			"content_type": schema.StringAttribute{
				Required: true, Validators: []validator.String{stringvalidator.OneOf(contents...)},
				Description: "One of `" + strings.Join(contents, "`, `") + "`.",
			},
			"id":          foundText("The volume id."),
			"file_format": foundText("Such as `iso` or `qcow2`."),
			"file_size":   foundCount("In bytes."),
			"vmid":        foundCount("The guest that it belongs to, if any."),
		},
		Find: func(ctx context.Context, given tfkit.Arguments) (tfkit.Facts, error) {
			node, store, content := given.Text("node_name"), given.Text("datastore_id"), given.Text("content_type")
			files, err := c.Engine.Files.List(ctx, node, store, content)
			if err != nil {
				return nil, err
			}
			for _, found := range files {
				if _, name, _ := strings.Cut(found.VolID, "/"); name != given.Text("file_name") {
					continue
				}
				facts := tfkit.Facts{"id": found.VolID, "file_format": found.Format, "file_size": found.Size}
				if found.VMID != 0 {
					facts["vmid"] = found.VMID
				}
				return facts, nil
			}
			return nil, fmt.Errorf("storage %s on node %s lists no %q as %s content", store, node, given.Text("file_name"), content)
		},
	}
}
