package bpg

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

type membership struct {
	ID      types.String `tfsdk:"id"`
	Pool    types.String `tfsdk:"pool_id"`
	Type    types.String `tfsdk:"type"`
	VMID    types.Int64  `tfsdk:"vm_id"`
	Storage types.String `tfsdk:"storage_id"`
}

func membershipResource(cluster *connection.Cluster, name string) resource.Resource {
	return &tfkit.Resource[membership, *connection.Session, *membership]{
		Backend: cluster, TypeName: name, MovesFrom: bothNames("pool_membership"), Timeout: connection.DefaultTimeout,
		Noun: "a membership of pool", Name: func(m *membership) types.String { return m.Pool }, Import: importMembership,
		Shape: schema.Schema{
			Description: "A guest or a storage in a pool. Any change replaces it. Import it as `POOL/vm/ID` or `POOL/storage/NAME`.",
			Attributes: map[string]schema.Attribute{
				"id":         tfkit.KeptIfUnset(tfkit.ComputedText("The same as for an import.")),
				"type":       tfkit.KeptIfUnset(tfkit.ComputedText("`vm` or `storage`.")),
				"pool_id":    tfkit.Replacing(tfkit.RequiredText("The pool.")),
				"storage_id": tfkit.Replacing(tfkit.OptionalText("A storage. Give this or `vm_id`.")),
				"vm_id": schema.Int64Attribute{
					Optional: true, Description: "A VM or a container, which leaves any other pool.",
					Validators:    []validator.Int64{int64validator.ExactlyOneOf(path.MatchRoot("storage_id"))},
					PlanModifiers: []planmodifier.Int64{int64planmodifier.RequiresReplace()},
				},
			},
		},
	}
}

// A nested pool has slashes in its name.
var membershipID = regexp.MustCompile(`^(.+)/(?:vm/(\d{1,9})|storage/([^/]+))$`)

func importMembership(_ context.Context, _ *connection.Session, id string) (map[string]string, error) {
	match := membershipID.FindStringSubmatch(id)
	if match == nil {
		return nil, fmt.Errorf("%q names no membership: write POOL/vm/ID or POOL/storage/NAME", id)
	}
	return map[string]string{"id": id, "pool_id": match[1]}, nil
}

func (m *membership) member() cluster.PoolMember {
	return cluster.PoolMember{VMID: pveapi.Int(m.VMID.ValueInt64()), Storage: m.Storage.ValueString()}
}

func (m *membership) identify() {
	kind, name := "vm", m.VMID.String()
	if m.VMID.IsNull() {
		kind, name = "storage", m.Storage.ValueString()
	}
	m.ID, m.Type = types.StringValue(m.Pool.ValueString()+"/"+kind+"/"+name), types.StringValue(kind)
}

func (m *membership) Create(ctx context.Context, s *connection.Session) error {
	err := s.JoinPool(ctx, m.Pool.ValueString(), m.member())
	if err == nil {
		m.identify()
	}
	return err
}

func (m *membership) Read(ctx context.Context, s *connection.Session) (bool, error) {
	if match := membershipID.FindStringSubmatch(m.ID.ValueString()); match != nil && m.Type.IsNull() {
		if id, err := strconv.ParseInt(match[2], 10, 64); err == nil {
			m.VMID = types.Int64Value(id)
		} else {
			m.Storage = types.StringValue(match[3])
		}
		m.identify()
	}
	found, err := s.Pool(ctx, m.Pool.ValueString())
	want := m.member()
	isIt := func(have cluster.PoolMember) bool { return have.VMID == want.VMID && have.Storage == want.Storage }
	return found != nil && slices.ContainsFunc(found.Members, isIt), err
}

// Update has nothing to write, since every argument replaces.
func (*membership) Update(context.Context, *connection.Session, *membership) error { return nil }

func (m *membership) Delete(ctx context.Context, s *connection.Session) error {
	return s.LeavePool(ctx, m.Pool.ValueString(), m.member())
}
