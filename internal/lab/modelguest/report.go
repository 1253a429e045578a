package modelguest

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// The limits of a report.
const (
	quotedLines = 6
	maxBlamed   = 5
	maxSteps    = 20
)

// report is what the reporter says of a boot, without its proof.
type report struct {
	State, Module           string
	Failed, Signs           []string
	Stopped, Doubted, Steps []string
	Texts                   []string
}

// The kinds of report, in the order of their proofs.
const (
	running = iota
	done
	failed
	other
)

var failingSigns = strings.Fields("no-seed bad-seed no-header bad-yaml dropped error")

func (r report) kind() int {
	switch {
	case r.State == "running":
		return running
	case r.State == "interrupted", r.State == "reused", len(r.Failed)+len(r.Stopped) > 0,
		slices.ContainsFunc(r.Signs, func(sign string) bool { return slices.Contains(failingSigns, sign) }):
		return failed
	case len(r.Signs)+len(r.Doubted) > 0:
		return other
	}
	return done
}

// lines writes the report in a format. The last line is the summary.
func (r report) lines(format int, proof, id string) []string {
	summary := fmt.Sprintf("report state=%s module=%s failed=%s signs=%s",
		r.State, r.Module, strings.Join(r.Failed, ","), strings.Join(r.Signs, ","))
	if format > 1 {
		summary += fmt.Sprintf(" stopped=%s doubted=%s steps=%s proof=%s",
			strings.Join(r.Stopped, ","), strings.Join(r.Doubted, ","), strings.Join(r.Steps, ","), proof)
	}
	var lines []string
	for _, payload := range append(slices.Clone(r.Texts), fmt.Sprintf("%s lines=%d id=%s", summary, len(r.Texts), id)) {
		lines = append(lines, fmt.Sprintf("firstboot/%d %d %s", format, len(payload), payload))
	}
	return lines
}

var (
	loggedWarning    = regexp.MustCompile(`^\S+ \S+ - \S+\[WARNING\]: (.*)`)
	failedModule     = regexp.MustCompile(`^Running module (\S+) .* failed$`)
	shellComplaint   = regexp.MustCompile(`^/var/lib/cloud/\S+/scripts/\S+: \d+: `)
	missingInBootcmd = regexp.MustCompile(`^(` + regexp.QuoteMeta(bootcmdScript) + `: (\d+): ).*: not found$`)
)

// signs name the warnings that matter, by a phrase in each.
var signs = [][2]string{
	{"Used fallback datasource", "no-seed"},
	{"not a valid seed", "bad-seed"},
	{"Unhandled ", "no-header"},
	{"Failed loading yaml blob", "bad-yaml"},
	{"empty cloud config", ""},
	{"", "warning"},
}

// readOutput takes the warnings from this boot's output, and the lines that lead up to each failure.
func (r *reporter) readOutput() {
	var (
		recent            []int
		warnings, missing []string
		complained        bool
		log               = r.system.text(outputLog)
		next              = min(r.outputStart, len(log))
		output, kept      = map[int]string{}, map[int]bool{} // by where the line starts
	)
	keepLast := func(lines []int) {
		for _, at := range lines[max(0, len(lines)-quotedLines):] {
			kept[at] = true
		}
	}
	for whole := range strings.Lines(log[next:]) {
		at, line := next, strings.TrimSuffix(whole, "\n")
		next, output[at] = next+len(whole), line
		warning, complaint := loggedWarning.FindStringSubmatch(line), shellComplaint.FindString(line)
		switch bootcmd := missingInBootcmd.FindStringSubmatch(line); {
		case strings.HasPrefix(line, "Cloud-init v. "):
			recent = nil
		case complaint != "" && !r.excused[complaint]:
			kept[at], complained = true, true
		case r.format > 1 && bootcmd != nil && !r.excused[bootcmd[1]]:
			kept[at], missing = true, addOnce(missing, "bootcmd:"+bootcmd[2]+"::127")
		case warning == nil:
			recent = append(recent, at)
		default:
			sign := signs[slices.IndexFunc(signs, func(s [2]string) bool { return strings.Contains(warning[1], s[0]) })][1]
			if module := failedModule.FindStringSubmatch(warning[1]); module != nil {
				r.report.Failed = addOnce(r.report.Failed, module[1])
				keepLast(recent)
				recent = nil
			} else if sign != "" {
				warnings = addOnce(warnings, "warning "+warning[1])
			}
			if sign != "" {
				r.report.Signs = addOnce(r.report.Signs, sign)
			}
		}
	}
	if r.report.State == "interrupted" {
		keepLast(recent)
	}
	for _, span := range r.quoted {
		keepLast(slices.DeleteFunc(slices.Sorted(maps.Keys(output)), func(at int) bool {
			return at+len(output[at]) < span[0] || at >= span[1]
		}))
	}
	if complained {
		r.report.Signs = append(r.report.Signs, "script")
	}
	for _, at := range slices.Sorted(maps.Keys(kept)) {
		r.report.Texts = append(r.report.Texts, "output "+output[at])
	}
	r.report.Texts = append(r.report.Texts, warnings...)
	stopped := slices.Concat(missing, r.report.Stopped)
	r.report.Stopped = stopped[:min(len(stopped), maxBlamed)]
}

func addOnce(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
