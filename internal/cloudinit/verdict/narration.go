package verdict

import (
	"regexp"
	"strings"
	"time"
)

// cloud-init's own lines, which reach the serial port in most cloud images. They
// come after escape codes and prompts, and not always in order.
var (
	stageBegins   = regexp.MustCompile(`Cloud-init v[.] \S+ running '(init-local|init|modules:config|modules:final)' at `)
	finishedLine  = regexp.MustCompile(`Cloud-init v[.] \S+ finished at `)
	spokenWarning = regexp.MustCompile(`[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:,]+ - [^ ]+\[(WARNING|ERROR|CRITICAL)\]: `)
	unitOutput    = regexp.MustCompile(`cloud-init\[[0-9]+\]: `)
	unitFailed    = regexp.MustCompile(`FAILED\] Failed to start cloud-(init|config|final)`)
)

// hostKeyBlock is shown once for each instance, after the user's scripts.
const hostKeyBlock = "BEGIN SSH HOST KEY FINGERPRINTS"

// lingering is how long warnings may trail cloud-init's last line.
const lingering = 3 * time.Second

// narration is what cloud-init itself has said on the console. It can prove a
// failure, but names no instance and no command.
type narration struct {
	stage string
	boots int
	// gap is set when lines may have been missed since the first boot began.
	gap               bool
	showedKeys, ended bool
	found             evidence
	// recent are the last lines of output, and those that led up to each failure.
	recent, kept []string
}

// lineKind is what a line of the console means for a narration.
type lineKind int

const (
	ordinaryLine lineKind = iota
	stageLine
	tellingLine // it bears on the verdict
)

func (n *narration) read(line string) lineKind {
	line = printable(line)
	if stage := stageBegins.FindStringSubmatch(line); stage != nil {
		return n.begin(strings.Replace(stage[1], ":", "-", 1))
	}
	switch warning := spokenWarning.FindStringIndex(line); {
	case warning != nil:
		n.found.addWarning(line[warning[1]:])
		if moduleFailure.MatchString(line[warning[1]:]) {
			n.keep(n.recent...)
		}
	case finishedLine.MatchString(line):
		n.ended = true
		if strings.Contains(line, "Datasource DataSourceNone") {
			n.found.addSign(noSeed)
		}
	case strings.Contains(line, hostKeyBlock):
		n.showedKeys = true
	case unitFailed.MatchString(line):
		n.found.addSign(anError)
	default:
		return n.readOutput(line)
	}
	return tellingLine
}

func (n *narration) begin(stage string) lineKind {
	if n.ended {
		return ordinaryLine // it is late, or of a later boot
	}
	if stage == "init-local" {
		n.boots++
		n.gap = n.gap && n.stage != ""
	}
	n.stage, n.recent = stage, nil
	return stageLine
}

func (n *narration) readOutput(line string) lineKind {
	prefix := unitOutput.FindStringIndex(line)
	if prefix == nil {
		return ordinaryLine
	}
	switch output := line[prefix[1]:]; {
	case shellComplaint.MatchString(output):
		n.found.addSign(scriptError)
		n.keep(output)
		return tellingLine
	case !noise.MatchString(output):
		n.recent = append(n.recent[max(0, len(n.recent)+1-contextLines):], output)
	}
	return ordinaryLine
}

func (n *narration) keep(lines ...string) {
	for _, line := range lines {
		n.kept = addOnce(n.kept, line, maxOutput)
	}
}

// isWhole reports that one first boot was heard from its start to its end.
func (n *narration) isWhole() bool { return n.boots == 1 && !n.gap && n.showedKeys && n.ended }

func (n *narration) evidence() evidence {
	e := n.found
	e.state, e.output = finished, n.kept
	return e
}
