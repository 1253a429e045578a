// Package xenorchestra is the Terraform front door to Xen Orchestra. It accepts
// the configurations and the state of the vatesfr and terra-farm providers.
package xenorchestra

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/journal"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/version"
	"firstboot/internal/xo"
	"firstboot/internal/xo/xoapi"
)

// Address is the provider's source address.
const Address = "localhost/firstboot/xenorchestra"

const typePrefix = "xenorchestra_"

type xoProvider struct{ unplanned *unplanned }

// New returns the provider.
func New() provider.Provider { return xoProvider{&unplanned{}} }

func (xoProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = "xenorchestra", version.Version
}

type settings struct {
	URL          types.String `tfsdk:"url"`
	Username     types.String `tfsdk:"username"`
	Password     types.String `tfsdk:"password"`
	Token        types.String `tfsdk:"token"`
	Insecure     types.Bool   `tfsdk:"insecure"`
	RetryMode    types.String `tfsdk:"retry_mode"`
	RetryMaxTime types.String `tfsdk:"retry_max_time"`
}

func (xoProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema.Attributes = map[string]schema.Attribute{
		"url":            schema.StringAttribute{Optional: true, Description: "Such as wss://xo.example.com. Or set XOA_URL."},
		"username":       schema.StringAttribute{Optional: true, Description: "Or set XOA_USER."},
		"password":       schema.StringAttribute{Optional: true, Sensitive: true, Description: "Or set XOA_PASSWORD."},
		"token":          schema.StringAttribute{Optional: true, Sensitive: true, Description: "Instead of username and password. Or set XOA_TOKEN."},
		"insecure":       schema.BoolAttribute{Optional: true, Description: "Skip the check of the server's certificate. Or set XOA_INSECURE."},
		"retry_mode":     schema.StringAttribute{Optional: true, Description: `"backoff" (the default) retries calls while a guest is loading its PV drivers; "none" does not. Or set XOA_RETRY_MODE.`},
		"retry_max_time": schema.StringAttribute{Optional: true, Description: "How long to retry; 5m by default. Or set XOA_RETRY_MAX_TIME."},
	}
}

// Configure leaves the resources without an engine while a setting is unknown,
// which is only ever so at plan.
func (xoProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var s settings
	if resp.Diagnostics.Append(req.Config.Get(ctx, &s)...); resp.Diagnostics.HasError() || !req.Config.Raw.IsFullyKnown() {
		return
	}
	engine, err := s.engine()
	if err != nil {
		resp.Diagnostics.AddError("Invalid settings for the Xen Orchestra provider", sentence(err))
		return
	}
	resp.ResourceData, resp.DataSourceData = engine, engine
}

func orEnv(value types.String, name string) string {
	return cmp.Or(value.ValueString(), os.Getenv(name))
}

func (s settings) engine() (*xo.Engine, error) {
	api, err := xoapi.Settings{
		URL: s.URL.ValueString(), Insecure: s.Insecure.ValueBoolPointer(),
		Username: s.Username.ValueString(), Password: s.Password.ValueString(), Token: s.Token.ValueString(),
	}.Client()
	if err != nil {
		return nil, err
	}
	retryFor, err := time.ParseDuration(cmp.Or(orEnv(s.RetryMaxTime, "XOA_RETRY_MAX_TIME"), "5m"))
	if err != nil {
		return nil, fmt.Errorf("retry_max_time must be a duration such as 5m: %w", err)
	}
	switch mode := orEnv(s.RetryMode, "XOA_RETRY_MODE"); mode {
	case "none":
		retryFor = 0
	case "backoff", "":
	default:
		return nil, fmt.Errorf(`retry_mode must be "backoff" or "none", not %q`, mode)
	}
	return xo.New(api, xo.Options{JournalDir: journal.TerraformDir(), RetryFor: retryFor, Log: slog.New(tfkit.LogHandler(slog.LevelInfo))}), nil
}

func (p xoProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return &vmResource{unplanned: p.unplanned} },
		newCloudConfig, newACL, newResourceSet, newVDI, newNetwork, newBondedNetwork,
	}
}

func (xoProvider) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{
		lookUpPool, lookUpPools, lookUpHost, lookUpHosts, lookUpVMs,
		lookUpTemplate, lookUpSR, lookUpVDI, lookUpNetwork, lookUpPIF,
		lookUpCloudConfig, lookUpResourceSet, lookUpUser,
	}
}

// errUnconfigured is for a read at plan while the provider's settings are unknown.
var errUnconfigured = errors.New("the provider's settings depend on values that are not known yet: create those first, with -target")
