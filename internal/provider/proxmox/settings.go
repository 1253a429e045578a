package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/journal"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/pveenv"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"
)

const defaultLogFile = "terraform-plugin-proxmox.log"

// settings is the provider block.
type settings struct{ tfkit.Arguments }

// argument returns the one that stands for a variable. Its name is the variable's in lower case and without bpg's prefix, but for three.
func (s settings) argument(variable string) string {
	odd := map[string]string{"PM_PASS": "pm_password", "PM_PROXY": "pm_proxy_server", "PROXMOX_VE_TMPDIR": "tmp_dir"}
	return s.Text(cmp.Or(odd[variable], strings.ToLower(strings.TrimPrefix(variable, "PROXMOX_VE_"))))
}

func (s settings) logLevels() tfkit.Arguments {
	return s.Arguments["pm_log_levels"].(types.Map).Elements()
}

// read names the argument in an error, too, where that has a variable's name.
func (s settings) read() (pveenv.Settings, error) {
	env, err := pveenv.ReadWith(s.argument, os.Getenv)
	if err != nil {
		return env, errors.New(strings.NewReplacer(
			"PM_HTTP_HEADERS", "pm_http_headers", "PROXMOX_VE_API_TOKEN", "api_token (or PROXMOX_VE_API_TOKEN)",
			"PROXMOX_VE_MIN_TLS", "min_tls (or PROXMOX_VE_MIN_TLS)").Replace(err.Error()))
	}
	return env, nil
}

const (
	telmateSignIn = "pm_api_url, pm_api_token_id and pm_api_token_secret (or pm_user and pm_password), " +
		"and for those that are unset PM_API_URL, PM_API_TOKEN_ID and PM_API_TOKEN_SECRET (or PM_USER and PM_PASS)"
	bpgSignIn = "endpoint and api_token (or username and password), " +
		"and for those that are unset PROXMOX_VE_ENDPOINT and PROXMOX_VE_API_TOKEN (or PROXMOX_VE_USERNAME and PROXMOX_VE_PASSWORD)"
)

func (s settings) connect(ctx context.Context, env pveenv.Settings) (*vm.Engine, error) {
	logger, logErr := s.logger(env.Debug)
	randomIDs, idErr := s.randomIDs()
	if err := errors.Join(logErr, idErr); err != nil {
		return nil, err
	}
	env.API.Log = logger
	api, err := pveapi.New(env.API)
	switch {
	case err == nil:
	case env.IsBPG:
		return nil, fmt.Errorf("%w.\n\nThe provider reads %s", err, bpgSignIn)
	default:
		return nil, fmt.Errorf("%w.\n\nThe provider reads %s. Or else, as bpg's does, it reads %s", err, telmateSignIn, bpgSignIn)
	}
	files := storage.New(cluster.New(api, cluster.Options{
		JournalDir: journal.TerraformDir(), Parallel: s.number("pm_parallel"), TaskTimeout: env.TaskTimeout, Log: logger,
		RandomIDs: randomIDs,
	}))
	files.TempDir = env.TempDir
	engine := vm.New(files)
	privileges := tfkit.Texts(s.Arguments["pm_minimum_permission_list"].(types.List))
	if s.Text("pm_minimum_permission_check") != "false" && len(privileges) > 0 {
		if err := engine.RequirePrivileges(ctx, "/", privileges); err != nil {
			return nil, fmt.Errorf("checking pm_minimum_permission_list: %w", err)
		}
	}
	return engine, nil
}

// logger writes to Terraform's log or to a file, which stays open for the life of the process.
func (s settings) logger(debug bool) (*slog.Logger, error) {
	level := slog.LevelInfo
	switch name := strings.ToLower(s.logLevels().Text("_default")); {
	case debug || name == "trace":
		level = slog.LevelDebug
	case name == "fatal" || name == "panic":
		level = slog.LevelError
	case name != "" && level.UnmarshalText([]byte(name)) != nil:
		return nil, fmt.Errorf("pm_log_levels gives _default the level %q: write debug, info, warn or error", name)
	}
	if s.Text("pm_log_enable") != "true" {
		return slog.New(tfkit.LogHandler(level)), nil
	}
	output, err := os.OpenFile(cmp.Or(s.Text("pm_log_file"), defaultLogFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot write pm_log_file: %w", err)
	}
	return slog.New(slog.NewTextHandler(output, &slog.HandlerOptions{Level: level})), nil
}

func (s settings) warnOfIdleArguments(diags *diag.Diagnostics) {
	const summary, ignoreUnknown = "A provider argument does nothing", "pm_dangerously_ignore_unknown_attributes"
	if s.Text(ignoreUnknown) == "true" {
		diags.AddAttributeWarning(path.Root(ignoreUnknown), summary, "Options that the provider does not know are always kept.")
	}
	if len(s.Arguments["ssh"].(types.List).Elements()) > 0 {
		diags.AddWarning("SSH is not needed", "Snippets and images go through the API, so the ssh block does nothing and can be removed.")
	}
	if s.Text("random_vm_ids") != "true" && s.Text("random_vm_id_start")+s.Text("random_vm_id_end") != "" {
		diags.AddWarning(summary, "random_vm_id_start and random_vm_id_end need random_vm_ids = true.")
	}
	for source := range s.logLevels() {
		if source != "_default" && s.logLevels().Text(source) != "" {
			diags.AddAttributeWarning(path.Root("pm_log_levels"), summary,
				fmt.Sprintf("The provider has one log, whose level is _default, and none named %q.", source))
		}
	}
}
