package xenorchestra

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/xo"
	"firstboot/internal/xo/xoapi"
)

// ordering is how a list is sorted. Without it, the order is that of the ids.
type ordering struct {
	By    types.String `tfsdk:"sort_by"`
	Order types.String `tfsdk:"sort_order"`
}

var (
	sortBy    = schema.StringAttribute{Optional: true, Validators: []validator.String{oneOf("id", "name_label")}, Description: "`id` or `name_label`."}
	sortOrder = schema.StringAttribute{Optional: true, Validators: []validator.String{oneOf("asc", "desc")}, Description: "`asc` or `desc`."}
)

func sortAs[T any](o ordering, objects []T, name func(T) string) {
	if o.By.ValueString() == "name_label" {
		slices.SortStableFunc(objects, func(a, b T) int { return cmp.Compare(name(a), name(b)) })
	}
	if o.Order.ValueString() == "desc" {
		slices.Reverse(objects)
	}
}

// listID is the id that the old provider gives a list with these arguments.
func listID(arguments ...string) types.String {
	sum := crc32.ChecksumIEEE([]byte(strings.Join(arguments, "-") + "-"))
	return types.StringValue(strconv.FormatUint(uint64(sum), 10))
}

func objectOf(attributes fields) attr.Type { return schema.Schema{Attributes: attributes}.Type() }

type poolModel struct {
	ID          types.String      `tfsdk:"id"`
	Name        types.String      `tfsdk:"name_label"`
	Description types.String      `tfsdk:"description"`
	Master      types.String      `tfsdk:"master"`
	DefaultSR   types.String      `tfsdk:"default_sr"`
	CPUs        map[string]string `tfsdk:"cpus"`
}

var poolFields = fields{
	"id":          foundID,
	"name_label":  givenName,
	"description": foundText("Its description."),
	"master":      foundText("The id of the pool's master host."),
	"default_sr":  foundText("The id of the pool's default SR."),
	"cpus":        schema.MapAttribute{ElementType: types.StringType, Computed: true, Description: "cores and sockets."},
}

func newPoolModel(pool xoapi.Pool) poolModel {
	return poolModel{
		ID: types.StringValue(pool.ID), Name: types.StringValue(pool.Name), Description: types.StringValue(pool.Description),
		Master: types.StringValue(pool.Master), DefaultSR: types.StringValue(pool.DefaultSR),
		CPUs: map[string]string{"cores": strconv.Itoa(int(pool.CPUs.Cores)), "sockets": strconv.Itoa(int(pool.CPUs.Sockets))},
	}
}

func lookUpPool() datasource.DataSource {
	return &lookup[poolModel]{
		name: "pool", description: "A pool, by name.", attributes: poolFields,
		read: func(ctx context.Context, api *xoapi.Client, m *poolModel) error {
			pool, err := findOne[xoapi.Pool](ctx, api, where{"name_label": m.Name}, "")
			*m = newPoolModel(pool)
			return err
		},
	}
}

func lookUpPools() datasource.DataSource {
	type model struct {
		ordering
		ID    types.String `tfsdk:"id"`
		Tags  types.Set    `tfsdk:"tags"`
		Pools []poolModel  `tfsdk:"pools"`
	}
	return &lookup[model]{
		name: "pools", description: "The connected pools.",
		attributes: fields{
			"id":         foundText("Derived from the arguments."),
			"tags":       filterTags,
			"sort_by":    sortBy,
			"sort_order": sortOrder,
			"pools":      foundList(objectOf(poolFields), "Each as `xenorchestra_pool` gives it."),
		},
		read: func(ctx context.Context, api *xoapi.Client, m *model) error {
			pools, err := findAll[xoapi.Pool](ctx, api, where{"tags": m.Tags})
			sortAs(m.ordering, pools, func(pool xoapi.Pool) string { return strings.ToLower(pool.Name) })
			if m.ID, m.Pools = listID("", ""), []poolModel{}; !m.By.IsNull() {
				m.ID = listID(m.By.ValueString(), cmp.Or(m.Order.ValueString(), "asc"))
			}
			for _, pool := range pools {
				m.Pools = append(m.Pools, newPoolModel(pool))
			}
			return err
		},
	}
}

type hostModel struct {
	inPool
	Tags        types.Set        `tfsdk:"tags"`
	CPUs        map[string]int64 `tfsdk:"cpus"`
	Memory      types.Int64      `tfsdk:"memory"`
	MemoryUsage types.Int64      `tfsdk:"memory_usage"`
}

var hostFields = fields{
	"id":           foundID,
	"name_label":   givenName,
	"pool_id":      foundText("The id of the pool."),
	"tags":         filterTags,
	"memory":       foundCount("Its memory, in bytes."),
	"memory_usage": foundCount("The memory in use, in bytes."),
	"cpus":         schema.MapAttribute{ElementType: types.Int64Type, Computed: true, Description: "cores and sockets."},
}

func (m *hostModel) takeHost(host xoapi.Host) {
	m.take(host.Common)
	orDefault(&m.Tags, textSet(host.Tags))
	m.CPUs = map[string]int64{"cores": int64(host.CPUs.Cores), "sockets": int64(host.CPUs.Sockets)}
	m.Memory, m.MemoryUsage = types.Int64Value(host.Memory.Size), types.Int64Value(host.Memory.Usage)
}

func lookUpHost() datasource.DataSource {
	return &lookup[hostModel]{
		name: "host", description: "A host, by name.", attributes: hostFields,
		read: func(ctx context.Context, api *xoapi.Client, m *hostModel) error {
			host, err := findOne[xoapi.Host](ctx, api, where{"name_label": m.Name, "tags": m.Tags}, "tags")
			m.takeHost(host)
			return err
		},
	}
}

func lookUpHosts() datasource.DataSource {
	type model struct {
		ordering
		ID     types.String `tfsdk:"id"`
		Pool   types.String `tfsdk:"pool_id"`
		Tags   types.Set    `tfsdk:"tags"`
		Master types.String `tfsdk:"master"`
		Hosts  []hostModel  `tfsdk:"hosts"`
	}
	return &lookup[model]{
		name: "hosts", description: "The hosts of a pool.",
		attributes: fields{
			"id":         foundText("The same as `master`."),
			"pool_id":    givenText("The id of the pool."),
			"tags":       filterTags,
			"sort_by":    sortBy,
			"sort_order": sortOrder,
			"master":     foundText("The id of the pool's master host."),
			"hosts":      foundList(objectOf(hostFields), "Each as `xenorchestra_host` gives it."),
		},
		read: func(ctx context.Context, api *xoapi.Client, m *model) error {
			pool, err := findOne[xoapi.Pool](ctx, api, where{"id": m.Pool}, "")
			if err != nil {
				return err
			}
			hosts, err := findAll[xoapi.Host](ctx, api, where{"$pool": m.Pool, "tags": m.Tags})
			sortAs(m.ordering, hosts, func(host xoapi.Host) string { return host.Name })
			m.ID, m.Master, m.Hosts = types.StringValue(pool.Master), types.StringValue(pool.Master), make([]hostModel, len(hosts))
			for i, host := range hosts {
				m.Hosts[i].takeHost(host)
			}
			return err
		},
	}
}

// notListed are the parts of the VM resource that the list of VMs leaves out.
var notListed = []string{
	"cdrom", "installation_method", "destroy_cloud_config_vdi_after_boot", "timeouts",
	"share", "wait_for_ip", "agent_timeout", "cloud_init", "first_boot", "first_boot_status", "first_boot_detail",
}

func listable[T any](attributes map[string]T) map[string]T {
	listed := maps.Clone(attributes)
	maps.DeleteFunc(listed, func(name string, _ T) bool { return slices.Contains(notListed, name) })
	return listed
}

func lookUpVMs() datasource.DataSource {
	type model struct {
		ID    types.String   `tfsdk:"id"`
		Pool  types.String   `tfsdk:"pool_id"`
		Host  types.String   `tfsdk:"host"`
		Power types.String   `tfsdk:"power_state"`
		VMs   []types.Object `tfsdk:"vms"`
	}
	whole := vmSchema(context.Background()).Type().(types.ObjectType).AttrTypes
	return &lookup[model]{
		name: "vms", description: "The VMs of a pool, without their devices.",
		attributes: fields{
			"id":          foundText("Derived from the arguments."),
			"pool_id":     givenText("The id of the pool."),
			"host":        filterText,
			"power_state": filterText,
			"vms":         foundList(types.ObjectType{AttrTypes: listable(whole)}, "Each with the attributes of `xenorchestra_vm`."),
		},
		read: func(ctx context.Context, api *xoapi.Client, m *model) error {
			// A pool that is not connected must not pass for an empty one.
			if _, err := findOne[xoapi.Pool](ctx, api, where{"id": m.Pool}, ""); err != nil {
				return err
			}
			vms, err := findAll[xoapi.VM](ctx, api, where{"$pool": m.Pool, "$container": m.Host, "power_state": m.Power})
			m.ID, m.VMs = listID(m.Power.ValueString(), m.Pool.ValueString(), m.Host.ValueString()), []types.Object{}
			for _, vm := range vms {
				object, diags := types.ObjectValueFrom(ctx, whole, listedVM(vm, whole))
				if diags.HasError() {
					return errors.New(diags[0].Detail())
				}
				m.VMs = append(m.VMs, types.ObjectValueMust(listable(whole), listable(object.Attributes())))
			}
			return err
		},
	}
}

// listedVM has the static memory limits, as the old provider's list does.
func listedVM(vm xoapi.VM, whole map[string]attr.Type) *vmModel {
	empty := types.StringValue("")
	m := &vmModel{Template: types.StringValue(vm.Creation.Template), Host: types.StringValue(vm.Container), CloudConfig: empty, CloudNetworkConfig: empty}
	m.refresh(&xo.Observed{VM: vm})
	m.MemoryMin, m.MemoryMax = types.Int64Value(vm.Memory.Static[0]), types.Int64Value(vm.Memory.Static[1])
	m.CPUCap, m.CPUWeight = types.Int64Value(int64(vm.CPUCap)), types.Int64Value(int64(vm.CPUWeight))
	m.Timeouts.Object = types.ObjectNull(whole["timeouts"].(attr.TypeWithAttributeTypes).AttributeTypes())
	return m
}
