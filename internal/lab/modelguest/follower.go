package modelguest

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"
)

// follower tells the reporter how each command of one user's script fares. A nil one does nothing.
type follower struct {
	*reporter
	shell  shell
	script string

	place       string // of the command that was begun last
	outputStart int    // where that command begins in the output log
	lenient     bool   // an explicit set +e is in force
}

var (
	unsafeInScriptName = regexp.MustCompile(`[^A-Za-z0-9._-]`)
	safeCommandName    = regexp.MustCompile(`^[A-Za-z0-9._+-]{1,30}$`)
)

func (f *follower) begin(command *syntax.Stmt) {
	// The first line names the interpreter, and holds at most its options.
	if f == nil || command.Pos().Line() == 1 {
		return
	}
	name := ""
	if words := commandWords(command); len(words) > 0 && safeCommandName.MatchString(path.Base(words[0])) &&
		(interp.IsBuiltin(words[0]) || f.shell.installed(words[0])) {
		name = path.Base(words[0])
	}
	f.beginAt(command.Pos().Line(), name)
}

func (f *follower) syntaxError(line uint) {
	if f != nil {
		f.beginAt(line, "")
		f.excused[complaintStart(f.script, line)] = true
	}
}

func (f *follower) beginAt(line uint, name string) {
	script := unsafeInScriptName.ReplaceAllString(path.Base(f.script), "_")
	f.place = fmt.Sprintf("%.40s:%d:%s", script, line, name)
	f.outputStart = len(f.system.text(outputLog))
	f.report.Steps = append(f.report.Steps[max(0, len(f.report.Steps)-maxSteps+1):], f.place)
	f.progress()
}

func (f *follower) end(command *syntax.Stmt, status int) {
	if f == nil {
		return
	}
	f.excuseTested(f.script, command)
	if status != 0 {
		f.excuse(f.script, command)
	}
	words := commandWords(command)
	if len(words) == 0 || words[0] != "set" {
		return
	}
	for i, word := range words[1:] {
		if word == "errexit" {
			word = words[i] + "e"
		}
		if word == "--" {
			break
		}
		if strings.Contains(word, "e") && strings.ContainsAny(word[:1], "+-") {
			f.lenient = word[0] == '+'
		}
	}
}

// judge rules on a statement that ended non-zero without set -e, by the last of its commands that ran.
func (f *follower) judge(command listed, following []*syntax.Stmt, status int) {
	switch {
	case len(following) == 0: // it ends the script
	case f.lenient, readsStatus(following[0]), command.Negated, !command.final && isTest(command.Stmt):
	case !command.final, mayEndInATest(command.Stmt):
		f.blame(&f.report.Doubted, status)
	default:
		f.blame(&f.report.Stopped, status)
	}
}

// blame lists the command that was begun last, and quotes what it printed.
func (f *follower) blame(list *[]string, status int) {
	if len(*list) < maxBlamed {
		*list = append(*list, fmt.Sprintf("%s:%d", f.place, status))
		f.quoted = append(f.quoted, [2]int{f.outputStart, len(f.system.text(outputLog))})
	}
}

// commandWords returns the leading words of a simple command, or of a pipeline's first, as far as they are fixed text.
func commandWords(command *syntax.Stmt) (words []string) {
	switch command := command.Cmd.(type) {
	case *syntax.BinaryCmd:
		return commandWords(command.X)
	case *syntax.DeclClause:
		return []string{command.Variant.Value}
	case *syntax.CallExpr:
		for _, word := range command.Args {
			text, fixed := fixedText(word.Parts)
			if !fixed {
				break
			}
			words = append(words, text)
		}
	}
	return words
}

func fixedText(parts []syntax.WordPart) (text string, fixed bool) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text += part.Value
		case *syntax.SglQuoted:
			text += part.Value
		case *syntax.DblQuoted:
			inner, fixed := fixedText(part.Parts)
			if !fixed {
				return "", false
			}
			text += inner
		default:
			return "", false
		}
	}
	return text, true
}

var testPrograms = strings.Fields("[ test which type grep id getent pgrep mountpoint")

// isTest tells whether a command only asks a question. A pipeline's answer is its last command's.
func isTest(command *syntax.Stmt) bool {
	switch command := command.Cmd.(type) {
	case *syntax.TestClause:
		return true
	case *syntax.BinaryCmd:
		return isTest(command.Y)
	}
	words := append(commandWords(command), "", "")
	switch name := path.Base(words[0]); name {
	case "command":
		return words[1] == "-v"
	case "systemctl":
		return strings.HasPrefix(operands(words[1:])[0], "is-")
	default:
		return slices.Contains(testPrograms, name)
	}
}

// mayEndInATest tells whether a compound command holds a form whose failure set -e lets pass.
func mayEndInATest(command *syntax.Stmt) bool {
	switch command.Cmd.(type) {
	case *syntax.IfClause, *syntax.ForClause, *syntax.WhileClause, *syntax.CaseClause, *syntax.Block:
		var conditions []*syntax.Stmt
		for node := range syntax.Preorder(command) {
			switch node := node.(type) {
			case *syntax.IfClause:
				conditions = append(conditions, node.Cond...)
			case *syntax.WhileClause:
				conditions = append(conditions, node.Cond...)
			case *syntax.BinaryCmd:
				if node.Op == syntax.AndStmt {
					return true
				}
			case *syntax.Stmt:
				if node.Negated && !slices.Contains(conditions, node) {
					return true
				}
			}
		}
	}
	return false
}

func readsStatus(statement *syntax.Stmt) bool {
	for node := range syntax.Preorder(statement) {
		if parameter, ok := node.(*syntax.ParamExp); ok && parameter.Param != nil && parameter.Param.Value == "?" {
			return true
		}
	}
	return false
}

func complaintStart(script string, line uint) string { return fmt.Sprintf("%s: %d: ", script, line) }

// excuse keeps the shell's complaints about some commands from being a sign of their own.
func (r *reporter) excuse(script string, commands ...*syntax.Stmt) {
	for _, command := range commands {
		for line := command.Pos().Line(); line <= command.End().Line(); line++ {
			r.excused[complaintStart(script, line)] = true
		}
	}
}

// excuseTested excuses the commands in a statement whose failure the script provides for.
func (r *reporter) excuseTested(script string, statement *syntax.Stmt) {
	for node := range syntax.Preorder(statement) {
		switch node := node.(type) {
		case *syntax.IfClause:
			r.excuse(script, node.Cond...)
		case *syntax.WhileClause:
			r.excuse(script, node.Cond...)
		case *syntax.BinaryCmd:
			if node.Op == syntax.OrStmt {
				r.excuse(script, node.X)
			}
		case *syntax.Stmt:
			if node.Negated {
				r.excuse(script, node)
			}
		}
	}
}
