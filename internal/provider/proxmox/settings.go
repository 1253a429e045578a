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
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"firstboot/internal/journal"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/pve"
	"firstboot/internal/pve/pveapi"
)

const defaultLogFile = "terraform-plugin-proxmox.log"

// providerSettings is the provider block. A nil value is unset.
type providerSettings struct {
	URL             *string           `tfsdk:"pm_api_url"`
	TokenID         *string           `tfsdk:"pm_api_token_id"`
	TokenSecret     *string           `tfsdk:"pm_api_token_secret"`
	User            *string           `tfsdk:"pm_user"`
	Password        *string           `tfsdk:"pm_password"`
	OTP             *string           `tfsdk:"pm_otp"`
	CAFile          *string           `tfsdk:"pm_ca_file"`
	Insecure        *bool             `tfsdk:"pm_tls_insecure"`
	Proxy           *string           `tfsdk:"pm_proxy_server"`
	Headers         *string           `tfsdk:"pm_http_headers"`
	Parallel        *int              `tfsdk:"pm_parallel"`
	Timeout         *int              `tfsdk:"pm_timeout"`
	Debug           *bool             `tfsdk:"pm_debug"`
	LogToFile       *bool             `tfsdk:"pm_log_enable"`
	LogFile         *string           `tfsdk:"pm_log_file"`
	LogLevels       map[string]string `tfsdk:"pm_log_levels"`
	CheckPrivileges *bool             `tfsdk:"pm_minimum_permission_check"`
	Privileges      []string          `tfsdk:"pm_minimum_permission_list"`
	IgnoreUnknown   *bool             `tfsdk:"pm_dangerously_ignore_unknown_attributes"`
}

func orDefault[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}

func textSetting(value *string, variable string) string {
	return cmp.Or(orDefault(value, ""), os.Getenv(variable))
}

func parsedSetting[T any](value *T, variable, want string, parse func(string) (T, error)) (setting T, err error) {
	text := strings.TrimSpace(os.Getenv(variable))
	if value != nil || text == "" {
		return orDefault(value, setting), nil
	}
	if setting, err = parse(text); err != nil {
		return setting, fmt.Errorf("%s is %q: write %s", variable, text, want)
	}
	return setting, nil
}

func (s providerSettings) connect(ctx context.Context) (*pve.Engine, error) {
	insecure, insecureErr := parsedSetting(s.Insecure, "PM_TLS_INSECURE", "true or false", strconv.ParseBool)
	seconds, timeoutErr := parsedSetting(s.Timeout, "PM_TIMEOUT", "a number of seconds", strconv.Atoi)
	headers, headersErr := pveapi.ParseHeaders(textSetting(s.Headers, "PM_HTTP_HEADERS"))
	if headersErr != nil {
		headersErr = fmt.Errorf("pm_http_headers: %w", headersErr)
	}
	logger, logErr := s.logger()
	if err := errors.Join(insecureErr, timeoutErr, headersErr, logErr); err != nil {
		return nil, err
	}
	config := pveapi.Config{
		URL:     textSetting(s.URL, "PM_API_URL"),
		TokenID: textSetting(s.TokenID, "PM_API_TOKEN_ID"), TokenSecret: textSetting(s.TokenSecret, "PM_API_TOKEN_SECRET"),
		User: textSetting(s.User, "PM_USER"), Password: textSetting(s.Password, "PM_PASS"), OTP: textSetting(s.OTP, "PM_OTP"),
		Insecure: insecure, CAFile: textSetting(s.CAFile, "PM_CA_FILE"),
		Proxy: textSetting(s.Proxy, "PM_PROXY"), Headers: headers, Log: logger,
	}
	api, err := pveapi.New(config)
	if err != nil {
		return nil, fmt.Errorf("%w.\n\nThe provider reads pm_api_url, pm_api_token_id and pm_api_token_secret (or pm_user and pm_password), "+
			"and for those that are unset PM_API_URL, PM_API_TOKEN_ID and PM_API_TOKEN_SECRET (or PM_USER and PM_PASS)", err)
	}
	engine := pve.New(api, pve.Options{
		JournalDir: journal.TerraformDir(), Parallel: orDefault(s.Parallel, 0), TaskTimeout: time.Duration(max(seconds, 0)) * time.Second, Log: logger,
	})
	if orDefault(s.CheckPrivileges, true) && len(s.Privileges) > 0 {
		if err := engine.RequirePrivileges(ctx, "/", s.Privileges); err != nil {
			return nil, fmt.Errorf("checking pm_minimum_permission_list: %w", err)
		}
	}
	return engine, nil
}

// logger writes to Terraform's log or to a file, which stays open for the life of the process.
func (s providerSettings) logger() (*slog.Logger, error) {
	debug, err := parsedSetting(s.Debug, "PM_DEBUG", "true or false", strconv.ParseBool)
	if err != nil {
		return nil, err
	}
	level := slog.LevelInfo
	switch name := strings.ToLower(s.LogLevels["_default"]); {
	case debug || name == "trace":
		level = slog.LevelDebug
	case name == "fatal" || name == "panic":
		level = slog.LevelError
	case name != "" && level.UnmarshalText([]byte(name)) != nil:
		return nil, fmt.Errorf("pm_log_levels gives _default the level %q: write debug, info, warn or error", name)
	}
	if !orDefault(s.LogToFile, false) {
		return slog.New(tfkit.LogHandler(level)), nil
	}
	output, err := os.OpenFile(cmp.Or(orDefault(s.LogFile, ""), defaultLogFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot write pm_log_file: %w", err)
	}
	return slog.New(slog.NewTextHandler(output, &slog.HandlerOptions{Level: level})), nil
}

func (s providerSettings) warnOfIdleArguments(diags *diag.Diagnostics) {
	const summary = "A provider argument does nothing"
	if orDefault(s.IgnoreUnknown, false) {
		diags.AddAttributeWarning(path.Root("pm_dangerously_ignore_unknown_attributes"), summary, "Options that the provider does not know are always kept.")
	}
	for source, level := range s.LogLevels {
		if source != "_default" && level != "" {
			diags.AddAttributeWarning(path.Root("pm_log_levels"), summary, fmt.Sprintf("The provider has one log, whose level is _default, and none named %q.", source))
		}
	}
}
