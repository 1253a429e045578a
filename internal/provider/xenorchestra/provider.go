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

type xoProvider struct {
	*configured
	unplanned *unplanned
}

// New returns the provider.
func New() provider.Provider { return xoProvider{&configured{}, &unplanned{}} }

func (xoProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = "xenorchestra", version.Version
}

func (xoProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	const retries = `"backoff" (the default) retries calls while a guest is loading its PV drivers; "none" does not. `
	resp.Schema.Attributes = map[string]schema.Attribute{
		"url":            optionalText("Such as wss://xo.example.com. Or set XOA_URL."),
		"username":       optionalText("Or set XOA_USER."),
		"password":       tfkit.SecretText("Or set XOA_PASSWORD."),
		"token":          tfkit.SecretText("Instead of username and password. Or set XOA_TOKEN."),
		"insecure":       tfkit.OptionalFlag("Skip the check of the server's certificate. Or set XOA_INSECURE."),
		"retry_mode":     optionalText(retries + "Or set XOA_RETRY_MODE."),
		"retry_max_time": optionalText("How long to retry; 5m by default. Or set XOA_RETRY_MAX_TIME."),
	}
}

// Configure leaves the resources without an engine while a setting is unknown,
// which is only ever so at plan.
func (p xoProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	if !req.Config.Raw.IsFullyKnown() {
		return
	}
	var err error
	p.engine, err = connect(tfkit.ArgumentsOf(ctx, req.Config, &resp.Diagnostics))
	if err != nil {
		resp.Diagnostics.AddError("Invalid settings for the Xen Orchestra provider", sentence(err))
	}
}

func connect(given tfkit.Arguments) (*xo.Engine, error) {
	api, err := xoapi.Settings{
		URL: given.Text("url"), Insecure: given["insecure"].(types.Bool).ValueBoolPointer(),
		Username: given.Text("username"), Password: given.Text("password"), Token: given.Text("token"),
	}.Client()
	if err != nil {
		return nil, err
	}
	retryFor, err := time.ParseDuration(cmp.Or(given.Text("retry_max_time"), os.Getenv("XOA_RETRY_MAX_TIME"), "5m"))
	if err != nil {
		return nil, fmt.Errorf("retry_max_time must be a duration such as 5m: %w", err)
	}
	switch mode := cmp.Or(given.Text("retry_mode"), os.Getenv("XOA_RETRY_MODE")); mode {
	case "none":
		retryFor = 0
	case "backoff", "":
	default:
		return nil, fmt.Errorf(`retry_mode must be "backoff" or "none", not %q`, mode)
	}
	log := slog.New(tfkit.LogHandler(slog.LevelInfo))
	return xo.New(api, xo.Options{JournalDir: journal.TerraformDir(), RetryFor: retryFor, Log: log}), nil
}

func (p xoProvider) Resources(context.Context) []func() resource.Resource {
	return tfkit.Factories(p.configured, p.newVM, newCloudConfig, newACL, newResourceSet, newVDI, newNetwork, newBondedNetwork)
}

// errUnconfigured is for a read at plan while the provider's settings are unknown.
var errUnconfigured = errors.New("the provider's settings depend on values that are not known yet: create those first, with -target")
