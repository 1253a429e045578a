package pveapi

import (
	"context"
	"regexp"
	"slices"
	"strings"
)

const (
	// A program that fails says why just before its caller says that it failed.
	linesBeforeFailure = 3
	maxReasons         = 12
	maxWarningLines    = 12
)

var (
	failureLine = regexp.MustCompile(`ERROR|can't|kvm:|qemu-img:`)
	// routineLine is progress, or an echo of the request, which may hold a secret.
	routineLine = regexp.MustCompile(`^\s*$|://|^Location: |^update VM |^command: |^starting file import|^target (node|file): |` +
		`^file size is|transferred |% complete|^\s*\d+K[ .]|^trying to acquire|^ OK$|` +
		`^generating cloud-init|^purging VM |^no content$`)
)

// taskLog is a courtesy: the task's outcome stands without it.
func (c *Client) taskLog(ctx context.Context, upid UPID) []string {
	var log []struct {
		Line string `json:"t"`
	}
	_ = c.Get(ctx, Path("nodes", upid.Node(), "tasks", upid, "log"), Params{"limit": "0"}, &log)
	lines := make([]string, len(log))
	for i, entry := range log {
		lines[i] = entry.Line
	}
	return lines
}

// reasonsIn picks the lines of a failed task's log that say more than its exit status.
func reasonsIn(log []string, exit string) (reasons []string) {
	var before []string
	for _, line := range log {
		if !failureLine.MatchString(line) {
			if !routineLine.MatchString(line) {
				before = append(before, line)
			}
			continue
		}
		reasons, before = append(reasons, before[max(0, len(before)-linesBeforeFailure):]...), nil
		if !strings.Contains(line, exit) {
			reasons = append(reasons, line)
		}
	}
	return reasons[max(0, len(reasons)-maxReasons):]
}

// warningsIn returns each warning with the lines that follow it, since only its first is marked.
func warningsIn(log []string) (warnings []string) {
	room := 0
	for _, line := range log {
		switch {
		case strings.Contains(line, "WARN:"):
			warnings, room = append(warnings, line), maxWarningLines-1
		case line == "":
		case room == 0 || strings.HasPrefix(line, "TASK ") || routineLine.MatchString(line):
			room = 0
		default:
			warnings[len(warnings)-1] += "\n" + line
			room--
		}
	}
	return slices.Compact(warnings)
}
