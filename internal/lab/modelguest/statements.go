package modelguest

import (
	"errors"
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"
)

// scriptNameVariable stands in for $0, which the interpreter sets only for a whole file.
const scriptNameVariable = "_script_name"

// parseScript returns the statements before any syntax error, which a shell runs all the same.
func parseScript(source string) (statements []*syntax.Stmt, err error) {
	for statement, err := range syntax.NewParser().StmtsSeq(strings.NewReader(source)) {
		if err != nil {
			return statements, err
		}
		statements = append(statements, statement)
	}
	return statements, nil
}

// listed is one command of an and-or list.
type listed struct {
	*syntax.Stmt
	after syntax.BinCmdOperator // the operator before it, if any
	final bool
}

func andOrList(statement *syntax.Stmt) []listed {
	pair, ok := statement.Cmd.(*syntax.BinaryCmd)
	if !ok || statement.Background || pair.Op != syntax.AndStmt && pair.Op != syntax.OrStmt {
		return []listed{{Stmt: statement, final: true}}
	}
	list := andOrList(pair.X)
	list[len(list)-1].final = false
	return append(list, listed{Stmt: pair.Y, after: pair.Op, final: true})
}

// runStatements runs a script one command at a time, so that its follower, if it has one, sees each.
func (s shell) runStatements(runner *interp.Runner, follow *follower, source string) int {
	statements, syntaxErr := parseScript(source)
	for _, statement := range statements {
		for node := range syntax.Preorder(statement) {
			if parameter, ok := node.(*syntax.ParamExp); ok && parameter.Param != nil && parameter.Param.Value == "0" {
				parameter.Param.Value = scriptNameVariable
			}
		}
	}
	status := 0
	for i, statement := range statements {
		var last listed
		for n, command := range andOrList(statement) {
			if n > 0 && (status == 0) != (command.after == syntax.AndStmt) {
				continue
			}
			last = command
			follow.begin(command.Stmt)
			status = s.runCommand(runner, command)
			follow.end(command.Stmt, status)
			if runner.Exited() || s.ctx.Err() != nil {
				return status
			}
		}
		if follow != nil && status != 0 && !s.exitsOnError(runner) {
			follow.judge(last, statements[i+1:], status)
		}
	}
	if syntaxErr != nil {
		line := uint(1)
		if problem, ok := errors.AsType[syntax.ParseError](syntaxErr); ok {
			line = problem.Pos.Line()
		}
		follow.syntaxError(line)
		fmt.Fprintf(s.stderr, "%s: %d: Syntax error: %v\n", s.script, line, syntaxErr)
		status = 2
	}
	// This runs a trap on EXIT, and stays out of a trace.
	_ = interp.Params("+x")(runner)
	return s.runSource(runner, fmt.Sprint("exit ", status))
}

func (s shell) runCommand(runner *interp.Runner, command listed) int {
	statement := command.Stmt
	if !command.final {
		// On the left of &&, a failure does not trip set -e.
		statement = &syntax.Stmt{Cmd: &syntax.BinaryCmd{Op: syntax.AndStmt, X: statement, Y: &syntax.Stmt{}}}
	}
	err := runner.Run(s.ctx, statement)
	if status, exited := errors.AsType[interp.ExitStatus](err); s.ctx.Err() == nil && (exited || err == nil) {
		return int(status)
	}
	return terminated
}

// runSource runs one statement of the model's own.
func (s shell) runSource(runner *interp.Runner, source string) int {
	statements, _ := parseScript(source)
	return s.runCommand(runner, listed{Stmt: statements[0], final: true})
}

func (s shell) exitsOnError(runner *interp.Runner) bool {
	probe := runner.Subshell()
	_ = interp.Params("+x")(probe)
	return s.runSource(probe, "[[ -o errexit ]]") == 0
}
