package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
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

// getenv lets an argument win over its variable, whose name is its own in upper case but for two.
func (s settings) getenv(variable string) string {
	argument := cmp.Or(map[string]string{"PM_PASS": "pm_password", "PM_PROXY": "pm_proxy_server"}[variable], strings.ToLower(variable))
	return cmp.Or(s.Text(argument), os.Getenv(variable))
}

func (s settings) logLevels() tfkit.Arguments {
	return s.Arguments["pm_log_levels"].(types.Map).Elements()
}

func (s settings) connect(ctx context.Context) (*vm.Engine, error) {
	env, envErr := pveenv.Read(s.getenv)
	logger, logErr := s.logger(env.Debug)
	if err := errors.Join(envErr, logErr); err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), "PM_HTTP_HEADERS", "pm_http_headers"))
	}
	env.API.Log = logger
	api, err := pveapi.New(env.API)
	if err != nil {
		return nil, fmt.Errorf("%w.\n\nThe provider reads pm_api_url, "+
			"pm_api_token_id and pm_api_token_secret (or pm_user and pm_password), "+
			"and for those that are unset PM_API_URL, PM_API_TOKEN_ID and PM_API_TOKEN_SECRET (or PM_USER and PM_PASS)", err)
	}
	parallel, _ := strconv.Atoi(s.Text("pm_parallel")) // 0 when unset
	engine := vm.New(storage.New(cluster.New(api, cluster.Options{
		JournalDir: journal.TerraformDir(), Parallel: parallel, TaskTimeout: env.TaskTimeout, Log: logger,
	})))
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
	for source := range s.logLevels() {
		if source != "_default" && s.logLevels().Text(source) != "" {
			diags.AddAttributeWarning(path.Root("pm_log_levels"), summary,
				fmt.Sprintf("The provider has one log, whose level is _default, and none named %q.", source))
		}
	}
}
