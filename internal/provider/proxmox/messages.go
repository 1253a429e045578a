package proxmox

import (
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/provider/tfresource"
)

var spelling = tfkit.Spelling(diag.Spelling{
	diag.AgentOn:        "agent = 1",
	diag.AllowRestart:   "automatic_reboot = true",
	diag.CopyLocalDisks: "with_local_disks",
	diag.CAFile:         "pm_ca_file or PM_CA_FILE",
	diag.SkipTLSCheck:   "pm_tls_insecure",
})

// describe gives an error of the engine in this provider's names.
func describe(err error) string { return spelling.Text(err.Error()) }

// report turns the engine's messages into diagnostics that point at the configuration.
func (l *layout) report(messages []diag.Message) (diags tfresource.Diagnostics) {
	for _, m := range messages {
		m = spelling.Message(m)
		diagnostic := tfresource.Diagnostic{IsError: m.Severity == diag.Error, Summary: m.Summary, Detail: m.Detail}
		// Terraform prints the source that a diagnostic points at.
		if m.Key != "" && m.Key != "cloud_init" && !strings.HasPrefix(m.Key, "cipassword") {
			diagnostic.Path = l.pathTo(m.Key)
		}
		diags = append(diags, diagnostic)
	}
	return diags
}
