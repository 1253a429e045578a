package verdict

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// reportMark begins each of the reporter's lines, and holds their version.
const reportMark = "firstboot/2"

var (
	// The length shows whether a line lost bytes, or gained another writer's.
	reportLine = regexp.MustCompile(`firstboot/[12] ([0-9]{1,4}) (.*?)\r*\n?$`)
	// Version 1 lacks the fields from stopped to proof.
	reportSummary = regexp.MustCompile(`^state=(\S+) module=(\S*) failed=(\S*) signs=(\S*)` +
		`(?: stopped=(\S*) doubted=(\S*) steps=(\S*) proof=(\S*))? lines=([0-9]{1,3}) id=(.+)$`)
	// All that is read of a later version's summary is whose it is. It has no proof, so a sealed console ignores it.
	newerSummary = regexp.MustCompile(`firstboot/(?:[3-9]|[1-9][0-9]+) [0-9]+ report (?:.*? )?id=(.+?)\r*\n?$`)

	reportedStates = []state{running, finished, interrupted, unproven, reused, hidden}
)

// reportReader puts the reporter's lines together: some of text, then a summary.
type reportReader struct {
	text  evidence
	lines int
}

// report is evidence from the reporter.
type report struct {
	evidence
	whole bool // no line of its text was lost
	proof string
}

// read takes a line, which may be anyone's, and returns the report that it ends.
func (r *reportReader) read(line string) (report, bool) {
	if match := newerSummary.FindStringSubmatch(line); match != nil {
		return report{evidence: evidence{state: newerFormat, instanceID: match[1]}, whole: true}, true
	}
	// Whatever is before the mark, such as a login prompt, is not ours.
	match := reportLine.FindStringSubmatch(line)
	if match == nil || match[1] != strconv.Itoa(len(match[2])) {
		return report{}, false
	}
	switch kind, text, _ := strings.Cut(match[2], " "); kind {
	case "output":
		r.text.output = addOnce(r.text.output, text, maxOutput)
	case "warning":
		r.text.warnings = addOnce(r.text.warnings, text, maxWarnings)
	case "error":
		r.text.errors = addOnce(r.text.errors, text, maxErrors)
	case "report":
		return r.end(text)
	}
	r.lines++
	return report{}, false
}

func (r *reportReader) end(summary string) (report, bool) {
	e, lines := r.text, r.lines
	*r = reportReader{}
	fields := reportSummary.FindStringSubmatch(summary)
	if fields == nil || !slices.Contains(reportedStates, state(fields[1])) {
		return report{}, false
	}
	isComma := func(r rune) bool { return r == ',' }
	e.state, e.module, e.instanceID = state(fields[1]), fields[2], fields[10]
	e.stopped, e.doubted, e.steps = parseCommands(fields[5]), parseCommands(fields[6]), parseCommands(fields[7])
	e.failed = strings.FieldsFunc(fields[3], isComma)
	for _, name := range strings.FieldsFunc(fields[4], isComma) {
		e.addSign(sign(name))
	}
	sent, _ := strconv.Atoi(fields[9]) // the pattern admits only digits
	return report{e, lines >= sent, fields[8]}, true
}

// parseReport reads a report that no one else wrote into: a file's, or a key's.
func parseReport(content string) (report, bool) {
	var reader reportReader
	for line := range strings.Lines(content) {
		if r, ended := reader.read(line); ended {
			return r, true
		}
	}
	return report{}, false
}
