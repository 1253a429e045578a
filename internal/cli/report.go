package cli

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/diag"
)

// A report is what the checks make of one file.
type report struct {
	name     string
	kind     userdata.Kind
	content  []byte
	findings []userdata.Finding
}

func newReport(path string, kind userdata.Kind, content []byte) report {
	if path == "-" {
		path = "(standard input)"
	}
	return report{path, kind, content, userdata.Check(kind, content)}
}

func (r report) count(severity diag.Severity) (n int) {
	for _, f := range r.findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

func (r report) forAnotherAgent() bool {
	return r.kind == userdata.UserData && userdata.ForAnotherAgent(r.content)
}

func (r report) summary() string {
	switch {
	case len(r.findings) > 0:
		return fmt.Sprintf("%s with %s and %s", r.kind, plural(r.count(diag.Error), "error"), plural(r.count(diag.Warning), "warning"))
	case len(r.content) == 0:
		return "empty"
	case r.forAnotherAgent():
		return "not checked: it is for Talos, Ignition or cloudbase-init"
	}
	return "good " + r.kind.String()
}

// print shows each finding as compilers do, so that editors can jump to it.
func (r report) print(out printer) {
	if len(r.findings) == 0 {
		return
	}
	secrets := userdata.Secrets(seed.Documents{UserData: r.content})
	sources := map[string][]string{}
	for _, f := range r.findings {
		place, colour := r.name, severityColours[f.Severity]
		if f.Part != "" {
			place += ", " + f.Part
		}
		if f.Line > 0 {
			place += fmt.Sprintf(":%d:%d", f.Line, f.Column)
		}
		out.linef("%s: %s: %s", out.paint(bold, place), out.paint(colour, f.Severity.String()), f.Problem)

		if sources[f.Part] == nil {
			sources[f.Part] = strings.Split(userdata.Source(r.content, f), "\n")
		}
		if lines := sources[f.Part]; f.Line > 0 && f.Line <= len(lines) {
			excerpt, caret := excerpt(lines[f.Line-1], f.Column, secrets)
			out.linef("%5d | %s", f.Line, excerpt)
			out.linef("      | %s%s", strings.Repeat(" ", caret), out.paint(colour, "^"))
		}
		out.linef("      %s.\n", f.Fix)
	}
}

// excerpt returns the stretch of a line around a column, fit for a CI log, and
// how many characters of it come before that column.
func excerpt(line string, column int, secrets []string) (text string, caret int) {
	const reach = 70
	for _, secret := range secrets {
		line = strings.ReplaceAll(line, secret, strings.Repeat("*", utf8.RuneCountInString(secret)))
	}
	characters := []rune(strings.TrimSuffix(line, "\r"))
	caret = min(max(column-1, 0), len(characters))
	from, to := max(caret-reach, 0), min(caret+reach, len(characters))
	visible := func(r rune) rune {
		switch {
		case r == '\t':
			return '→'
		case !unicode.IsPrint(r):
			return utf8.RuneError
		}
		return r
	}
	return strings.Map(visible, string(characters[from:to])), caret - from
}

type jsonReport struct {
	Path     string        `json:"path"`
	Kind     string        `json:"kind"`
	Checked  bool          `json:"checked"`
	Findings []jsonFinding `json:"findings"`
}

type jsonFinding struct {
	Severity string `json:"severity"`
	Part     string `json:"part,omitempty"`
	Line     int    `json:"line,omitempty"`
	Column   int    `json:"column,omitempty"`
	Problem  string `json:"problem"`
	Fix      string `json:"fix"`
}

func (r report) json() jsonReport {
	findings := []jsonFinding{}
	for _, f := range r.findings {
		findings = append(findings, jsonFinding{f.Severity.String(), f.Part, f.Line, f.Column, f.Problem, f.Fix})
	}
	return jsonReport{r.name, r.kind.String(), !r.forAnotherAgent(), findings}
}
