package proxmox

import (
	"context"
	"errors"
	"os"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/pve"
	"firstboot/internal/version"
)

// cluster is what the resources share. Terraform configures the provider before it uses them.
type cluster struct {
	// engine is nil while the provider's configuration depends on values that are unknown.
	engine *pve.Engine
}

func (c *cluster) check() error {
	if c.engine == nil {
		return errors.New("the provider's configuration depends on values that are not known yet: apply what they come from first, with -target")
	}
	return nil
}

// isReady reports the failure of check as a diagnostic.
func (c *cluster) isReady(diags *diag.Diagnostics) bool {
	return !failed(diags, "Cannot reach Proxmox", c.check())
}

// failed reports err, if there is one.
func failed(diags *diag.Diagnostics, summary string, err error) bool {
	if err != nil {
		diags.AddError(summary, describe(err))
	}
	return err != nil
}

type proxmoxProvider struct{ cluster *cluster }

func (*proxmoxProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = "proxmox", version.Version
}

func (*proxmoxProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	plain := func(description string) schema.Attribute {
		return schema.StringAttribute{Optional: true, Description: description}
	}
	secret := func(description string) schema.Attribute {
		return schema.StringAttribute{Optional: true, Sensitive: true, Description: description}
	}
	boolean := func(description string) schema.Attribute {
		return schema.BoolAttribute{Optional: true, Description: description}
	}
	count := func(description string) schema.Attribute {
		return schema.Int64Attribute{Optional: true, Description: description, Validators: []validator.Int64{int64validator.AtLeast(1)}}
	}
	promptsForOTP := os.Getenv("PM_OTP_PROMPT") == "1"
	resp.Schema = schema.Schema{
		Description: "Proxmox VE, with the arguments of Telmate's provider.",
		Attributes: map[string]schema.Attribute{
			"pm_api_url":          plain("The API's address, such as `https://pve.example.com:8006/api2/json`. Variable: `PM_API_URL`."),
			"pm_api_token_id":     plain("An API token's id, as `user@realm!name`. Variable: `PM_API_TOKEN_ID`."),
			"pm_api_token_secret": secret("That token's secret. Variable: `PM_API_TOKEN_SECRET`."),
			"pm_user":             plain("A user, as `name@realm`, to sign in as without a token. Variable: `PM_USER`."),
			"pm_password":         secret("That user's password. Variable: `PM_PASS`."),
			"pm_otp": schema.StringAttribute{
				Required: promptsForOTP, Optional: !promptsForOTP, Sensitive: true,
				Description: "That user's one-time code. Variable: `PM_OTP`; `PM_OTP_PROMPT=1` asks for it.",
			},
			"pm_ca_file":      plain("A PEM file of certificates to trust, such as a copy of `/etc/pve/pve-root-ca.pem`. Variable: `PM_CA_FILE`."),
			"pm_tls_insecure": boolean("Do not verify the server's certificate. Variable: `PM_TLS_INSECURE`. Default: `false`."),
			"pm_proxy_server": plain("An http, https or socks5 proxy's URL. Variable: `PM_PROXY`."),
			"pm_http_headers": secret("Headers for every request, as `Name,Value,Name,Value`. Variable: `PM_HTTP_HEADERS`."),
			"pm_parallel":     count("How many VMs to change at once. Default: as many as Terraform asks for."),
			"pm_timeout":      count("Seconds to wait for one task or lock. Variable: `PM_TIMEOUT`. Default: `1200`."),
			"pm_debug":        boolean("Log a line for each request, with none of its values. Variable: `PM_DEBUG`."),
			"pm_log_enable":   boolean("Write the log to `pm_log_file`, instead of Terraform's own log."),
			"pm_log_file":     plain("Default: `" + defaultLogFile + "`."),
			"pm_log_levels": schema.MapAttribute{
				Optional: true, ElementType: types.StringType,
				Description: "`_default` is the log's level: `debug`, `info`, `warn` or `error`. Other keys do nothing.",
			},
			"pm_minimum_permission_check": boolean("Check `pm_minimum_permission_list`, if that is set. Default: `true`."),
			"pm_minimum_permission_list": schema.ListAttribute{
				Optional: true, ElementType: types.StringType,
				Description: "Privileges that the caller must have on `/` before anything is done. Default: none.",
			},
			"pm_dangerously_ignore_unknown_attributes": boolean("Does nothing. Options that the provider does not know are always kept."),
		},
	}
}

func (p *proxmoxProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	if !req.Config.Raw.IsFullyKnown() {
		return
	}
	var settings providerSettings
	if resp.Diagnostics.Append(req.Config.Get(ctx, &settings)...); resp.Diagnostics.HasError() {
		return
	}
	settings.warnOfIdleArguments(&resp.Diagnostics)
	engine, err := settings.connect(ctx)
	if !failed(&resp.Diagnostics, "Cannot configure the Proxmox provider", err) {
		p.cluster.engine = engine
	}
}

func (p *proxmoxProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return &seedDiskResource{p.cluster} },
		func() resource.Resource { return &poolResource{p.cluster} },
		func() resource.Resource { return &isoResource{p.cluster} },
	}
}

func (p *proxmoxProvider) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{func() datasource.DataSource { return &haGroupSource{p.cluster} }}
}
