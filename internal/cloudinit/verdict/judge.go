package verdict

import (
	"regexp"
	"slices"
	"strings"

	"firstboot/internal/diag"
)

const (
	seeOutput     = "The guest's /var/log/cloud-init-output.log has the full output."
	cleanImage    = "Run `cloud-init clean --logs` in the template, as the last step before shutting it down."
	staleTemplate = "the template was not cleaned, or has a seed of its own. " + cleanImage
)

// fatalSigns are the troubles that leave a guest unconfigured although
// cloud-init reports no error. Causes come before their consequences.
var fatalSigns = []struct {
	sign   sign
	detail string
}{
	{badSeed, "cloud-init found a drive labelled cidata but no user-data and meta-data on it, and applied nothing. " +
		"Give the image both files, with Joliet or Rock Ridge names."},
	{noSeed, "cloud-init did not find the seed, and applied nothing. " +
		"The guest's kernel must see the seed's drive: many cloud kernels have no IDE or SATA driver, so use a SCSI slot. " +
		"The image's datasource_list, in /etc/cloud, must include NoCloud."},
	{noHeader, "cloud-init ignored the whole of the user-data or vendor-data, because it did not recognise its first line. " +
		"Make `#cloud-config` the first line, or `#!/bin/sh` for a script."},
	{badYAML, "cloud-init ignored a whole document, because it is not a valid YAML mapping. " +
		"`firstboot check FILE` shows the line and the fix."},
	{droppedPart, "cloud-init could not process a part of the user-data or vendor-data, and ignored that part. " +
		"`firstboot check FILE` shows what is wrong with it."},
}

// stateVerdicts are the rulings that a state decides alone.
var stateVerdicts = map[state]Verdict{
	absent: {Status: Failed, Detail: "cloud-init is not installed in the guest, so nothing read the seed. " +
		"Use a cloud image, or install cloud-init in the template."},
	disabled: {Status: Failed, Detail: "cloud-init is disabled in the guest, so nothing read the seed. " +
		"In the template, delete /etc/cloud/cloud-init.disabled, and take cloud-init=disabled off the kernel's command line."},
	reused: {Status: Failed, Detail: "cloud-init skipped the seed, because the disk has already run this instance id. " +
		"Give meta-data an instance-id that was never used. If the VM is new, its template is not clean. " + cleanImage},
	idle: {Status: Failed, Detail: "cloud-init is installed in the guest but did not start, so nothing read the seed. " +
		"Enable its services in the template. If it only starts late, raise " + diag.AgentTimeout + "."},
	newerFormat: {Status: Unverified, Detail: "A newer firstboot made this guest's report, in a format " +
		"that this one cannot read. Upgrade this one."},
	notLinux: {Status: Unverified, Detail: "The guest is not Linux, and has no cloud-init result to read. " +
		"Set " + diag.VerifyOff + " for it."},
	unproven: {Status: Unverified, Detail: "The guest went down while cloud-init ran a script that ends with a reboot, " +
		"and there is no telling whether the script got that far. " + usePowerState},
	hidden: {Status: Unverified, Detail: "The guest's /var/log/cloud-init.log does not prove that this VM's first boot applied the seed. " +
		"If user-data reboots, deliver it through " + diag.Documents + ", whose seed keeps the first boot's result. " +
		"Otherwise the template may not be clean. " + cleanImage},
}

// otherAgentsTurn is the verdict on a guest without cloud-init, whose seed other agents read too.
var otherAgentsTurn = Verdict{Status: Unverified, Detail: "The guest does not run cloud-init. " +
	"Another agent, such as that of Talos or Flatcar, may have applied the settings, and there is no way to ask it. " +
	"For such a guest, set " + diag.VerifyOff + "."}

const usePowerState = "Reboot with `power_state: {mode: reboot}`, which waits for cloud-init to finish."

// moduleAdvice says what the modules that fail most often stand for.
var moduleAdvice = map[string]string{
	"scripts-user":   "The last command of runcmd, or a script in user-data, exited with an error.",
	"scripts-vendor": "A script in vendor-data exited with an error.",
	"bootcmd":        "The last command of bootcmd exited with an error.",
	"package-update-upgrade-install": "Packages could not be installed or upgraded: " +
		"check their names, and that the guest has an address, a gateway and DNS.",
	"ntp": "The ntp setting installs a time client, for which the guest must reach a package mirror.",
	"write-files": "An entry of write_files could not be written: " +
		"if its owner is created by the same user-data, add `defer: true`.",
}

// judge rules on the evidence of a first boot that is over.
func (w *Watch) judge(e evidence) Verdict {
	verdict := w.rule(e)
	if w.ranAnother(e) {
		verdict = Verdict{Status: Failed, Quotes: []string{"instance id: " + e.instanceID},
			Detail: "cloud-init ignored this VM's seed and ran under another instance id: " + staleTemplate}
	}
	mask := w.mask()
	verdict.blind = mask == nil && len(verdict.Quotes) > 0
	verdict.Quotes = cleanQuotes(verdict.Quotes, mask)
	return verdict
}

// ranAnother reports evidence of another instance than the seed's. Without a seed, cloud-init makes an id up.
func (w *Watch) ranAnother(e evidence) bool {
	return !e.has(noSeed) && !e.has(badSeed) && e.instanceID != "" && w.IsInstance != nil && !w.IsInstance(e.instanceID)
}

func (w *Watch) rule(e evidence) Verdict {
	ruling := func(status Status, detail string, quotes ...[]string) Verdict {
		return Verdict{Status: status, Detail: detail, Quotes: slices.Concat(quotes...)}
	}
	if detail, rest := unappliedSettings(e); detail != "" {
		first := w.rule(rest)
		if first.Status != Failed {
			return ruling(Failed, detail, e.errors)
		}
		first.Detail += " " + detail
		return first
	}
	for _, fatal := range fatalSigns {
		if e.has(fatal.sign) {
			others := func(warning string) bool { return signOf(warning) != fatal.sign }
			return ruling(Failed, fatal.detail, slices.DeleteFunc(slices.Clone(e.warnings), others))
		}
	}
	switch {
	case e.state == interrupted:
		return ruling(Failed, w.interruptionDetail(e), e.output)
	case len(e.failed)+len(e.stopped) > 0:
		return ruling(Failed, w.failureDetail(e), e.output, e.errors)
	case e.has(anError):
		return ruling(Failed, "cloud-init ended with an error. The guest's /var/log/cloud-init.log has the cause.", e.warnings, e.errors)
	case w.AnyAgent && (e.state == absent || e.state == idle):
		return otherAgentsTurn
	case e.state != finished:
		return stateVerdicts[e.state]
	case len(e.doubted) > 0:
		return ruling(Degraded, "cloud-init applied the seed, but "+w.endings(e.doubted)+", in a form that may or may not be meant to. "+
			"Give each command an entry of its own, or say with `|| true` that it may fail. "+seeOutput, e.output, e.warnings)
	case e.has(scriptError):
		return ruling(Degraded, "cloud-init applied the seed, but the shell could not run a command in the middle of a script, "+
			"and carried on. Make `set -e` the first command, to stop at a failure. "+seeOutput, e.output, e.warnings)
	case e.has(unfollowed):
		return ruling(Degraded, "cloud-init applied the seed, but the commands of a script could not be followed, "+
			"so only its last one is known to have succeeded. Make `set -e` its first command.", e.warnings)
	case len(e.signs) > 0:
		return ruling(Degraded, "cloud-init applied the seed, with warnings. `cloud-init status --long` in the guest lists them.",
			e.warnings)
	}
	return ruling(Done, "cloud-init applied the seed.")
}

// settingsSteps says what a failed step of the settings hook has left undone. The reporter lists them as modules.
var settingsSteps = map[string]string{
	"settings-hook":     "apply the VM's settings",
	"settings-disks":    "set up its disks without risk to their data",
	"settings-keys":     "replace the SSH keys",
	"settings-password": "change the password",
	"settings-hosts":    "take the old name out of /etc/hosts",
	"settings-network":  "apply the new addresses or name servers",
}

// unappliedSettings describes the failures of the settings hook, and returns the evidence without them.
func unappliedSettings(e evidence) (detail string, rest evidence) {
	var undone []string
	rest = e
	rest.failed = nil
	for _, name := range e.failed {
		if step, ours := settingsSteps[name]; ours {
			undone = append(undone, step)
		} else {
			rest.failed = append(rest.failed, name)
		}
	}
	if undone == nil {
		return "", e
	}
	return "The guest could not " + strings.Join(undone, ", nor ") + ". Its /run/firstboot-settings/failures has the cause. " +
		"Mend that and restart the VM: each boot tries again.", rest
}

func (w *Watch) interruptionDetail(e evidence) string {
	detail := "A reboot or a shutdown interrupted cloud-init" + w.whereabouts(e) +
		". The rest of that work was not done, and no later boot will do it. " + usePowerState
	if len(e.failed)+len(e.stopped) > 0 {
		detail += " Before that: " + w.failureDetail(e)
	}
	return detail
}

func (w *Watch) failureDetail(e evidence) string {
	names := moduleNames(e.failed)
	var detail strings.Builder
	switch {
	case len(e.failed) == 0:
	case len(names) == 0:
		detail.WriteString("cloud-init failed. ")
	case len(names) == 1:
		detail.WriteString("cloud-init failed in its module " + names[0] + ". ")
	default:
		detail.WriteString("cloud-init failed in its modules " + strings.Join(names, ", ") + ". ")
	}
	for _, name := range names {
		named := slices.ContainsFunc(e.stopped, func(c command) bool { return c.module() == name })
		if advice, known := moduleAdvice[name]; known && !named {
			detail.WriteString(advice + " ")
		}
	}
	if len(e.stopped) > 0 {
		detail.WriteString("A command failed: " + w.endings(e.stopped) + ". If it may fail, say so with `|| true`. ")
	}
	return detail.String() + seeOutput
}

var moduleName = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,39}$`)

// moduleNames keeps the names that are fit for state, in one spelling:
// images differ in whether they write scripts_user or scripts-user.
func moduleNames(modules []string) []string {
	var names []string
	for _, module := range modules {
		if moduleName.MatchString(module) {
			names = addOnce(names, strings.ReplaceAll(module, "_", "-"), maxNames)
		}
	}
	return names
}
