package verdict

import (
	"regexp"
	"slices"
)

// evidence is what a channel learnt about an instance's first boot.
type evidence struct {
	state      state
	instanceID string // empty when cloud-init settled on none
	signs      []sign
	module     string   // the one that is running, or was when the boot was cut short
	failed     []string // modules

	// Only the reporter knows of single commands.
	stopped []command // those at which `set -e` would have stopped
	doubted []command // those that failed in a form that may be meant to
	steps   []command // the last ones that were begun

	// The guest's own text, not yet cleaned. Xenstore carries none.
	output   []string // what commands printed before a failure
	warnings []string
	errors   []string
}

// state is how far a first boot got.
type state string

// The states that the reporter can name.
const (
	running     state = "running"
	finished    state = "finished"
	interrupted state = "interrupted" // a reboot or a shutdown cut it short
	unproven    state = "unproven"    // cut short, perhaps by user-data's very last command
	reused      state = "reused"      // the disk had run this instance id before, so cloud-init skipped it
	hidden      state = "hidden"      // it is over, and the log holds too little proof
)

// newerFormat is the state of a report that this version cannot read.
const newerFormat state = "newer-format"

// The states that only the agent can see.
const (
	absent   state = "absent"
	disabled state = "disabled"
	idle     state = "idle" // it is installed, and nothing starts it
	notLinux state = "not-linux"
)

// sign is a kind of trouble. Its name can travel where the guest's text may not.
type sign string

const (
	noSeed      sign = "no-seed"
	badSeed     sign = "bad-seed"
	noHeader    sign = "no-header"
	badYAML     sign = "bad-yaml"
	droppedPart sign = "dropped"
	anError     sign = "error"
	aWarning    sign = "warning"
	scriptError sign = "script"     // the shell complained about a command in the middle of a script
	unfollowed  sign = "unfollowed" // of some script, only the last command's status is known
)

// warningSigns sorts cloud-init's warnings. The first match counts, and a
// match without a sign is harmless. The reporter is given the same table.
var warningSigns = []struct {
	sign    sign
	pattern *regexp.Regexp
}{
	{noSeed, regexp.MustCompile(`^(Used fallback datasource|No instance datasource found)`)},
	{badSeed, regexp.MustCompile(`not a valid seed`)},
	{noHeader, regexp.MustCompile(`^Unhandled (non-multipart|unknown content-type)`)},
	{badYAML, regexp.MustCompile(`^Failed loading yaml blob`)},
	// A cloud-config with only comments in it. Broken YAML draws the warning above as well.
	{"", regexp.MustCompile(`^Failed at merging in cloud config.*: empty cloud config$`)},
	{droppedPart, regexp.MustCompile(`^(Failed at merging in cloud config|Ignoring jinja template|Failed calling handler)`)},
	// Before 23.2 these were warnings, and Proxmox's own drive draws one.
	{"", regexp.MustCompile(`[Dd]eprecat|DEPRECAT|Rebooting after upgrade`)},
	{aWarning, regexp.MustCompile(`.`)},
}

func signOf(warning string) sign {
	for _, entry := range warningSigns {
		if entry.pattern.MatchString(warning) {
			return entry.sign
		}
	}
	return ""
}

func (e *evidence) has(s sign) bool { return slices.Contains(e.signs, s) }

func (e *evidence) addSign(s sign) { e.signs = addOnce(e.signs, s, maxNames) }

// addWarning takes the first line of a warning. The rest would quote user-data.
func (e *evidence) addWarning(warning string) {
	s := signOf(warning)
	if s == "" {
		return
	}
	e.addSign(s)
	if module := moduleFailure.FindStringSubmatch(warning); module != nil {
		e.failed = addOnce(e.failed, module[1], maxNames)
	} else {
		e.warnings = addOnce(e.warnings, warning, maxWarnings)
	}
}

// Limits on what is kept of a guest's word.
const (
	maxNames    = 10
	maxOutput   = 18
	maxWarnings = 8
	maxErrors   = 4
)

func addOnce[T comparable](list []T, item T, limit int) []T {
	if len(list) >= limit || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
