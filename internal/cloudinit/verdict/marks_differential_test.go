//go:build unix

package verdict_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

// In these productions, each capital between angle brackets stands for one of its own.
var scriptGrammar = map[string][]string{
	"COMMAND": {
		"true", "false", "echo <WORD>", "echo <WORD> <WORD>", "echo <WORD> >&2", "(exit 3)", "no-such-command", "v=<WORD>", "f <WORD>",
		"echo $?", `echo "$_"`, "echo $LINENO", "echo $0 $# $-", "read -r v", "! false", "! true", "[ -n \"$v\" ]", "'echo' 'it'\\''s'",
		"echo a \\\n  b", "echo a\\\n#b", "cd /none", "eval 'false; echo $?'", "wc -l <\"$0\"", "echo <WORD> |\n cat", "v=$(false)",
	},
	"WORD": {
		"plain", "'a; b'", `"a && b"`, `a\;b`, "a#b", `a\ #b`, "'two\nlines'",
		"\"two\n# lines\"", "$v", `"${v:-a;b}"`, "${#v}", "$((1 << 2))",
		"$(echo a; echo b)", "\"$(echo \")\" && echo '\"')\"", "`echo a; echo b`",
		"$(case a in a) echo b;; esac)", "fi", "}", "done", `"it's"`,
		"\"$(case a in a) echo \"b; c\";; esac)\"", `$'a\'`, "$(\necho a # it's\n)", "$unset", "é",
	},
	"LIST": {
		"<COMMAND>", "<COMMAND>", "<COMMAND>", "<COMMAND> && <LIST>", "<COMMAND> || <LIST>",
		"<COMMAND>&&\n\n<LIST>", "<COMMAND> || # why; not\n<LIST>",
		"if <LIST>; then <LIST>; else\n<LINE>\nfi", "for i in 1 2; do\n<LINE>\ndone", "{ <LIST>; <LIST>; } && <LIST>", "( <LIST>\n)",
		"case a in\nb) ;;\na|c) <LIST>;;\nesac", "echo a | while read -r v; do <LIST>; done",
	},
	"LINE": {
		"<LIST>", "<LIST>", "<LIST>", "\t<LIST>;", "<LIST>; <LIST>", "<LIST> # it's; a && comment \\", "# <<E\n\n<LIST>",
		"cat <<E\nit's $?; a && b\n}\nE", "cat <<-'E' && <COMMAND>\n\t$( \"\n\tE",
		"cat <<A; cat <<\\B\na\nA\nb\nB", "cat <<E\na\\\nE\nfalse; b\nE",
		"f() { echo \"$1\"; return 4; }", "f()\n{\n<LINE>\n}", "true && false & wait $!; echo $?", "trap 'echo trapped $?' EXIT",
		"trap 'echo signal $?' USR1; { kill -USR1 $$; } 2>/dev/null", "<OPTION>",
	},
	"OPTION": {"set -e", "set +e", "set -u", "set -x", "set -a", "set -C",
		"set -- a b", "IFS=1", "exec 2>&1", "umask 777", "PATH=/bin", "cd /"},
	"END": {
		"", "\n", "\n", "\n", "\n", "\nexit\n", "\nexit 6\n) payload '",
		"\nexec echo gone\n", "\n# no newline", "\necho a \\", "\ncat <<E\nnever ends",
		"\necho a; fi\necho b\n", "\nif true; then\necho a\n", "\necho 'open\n",
		"\necho a &&\n", "\necho a; ; echo b\n", "\necho >\necho b\n",
	},
	"SHEBANG": {"#!/bin/sh", "#!/bin/sh", "#!/bin/sh", "#!/bin/sh -e", "#!/bin/sh -x"},
}

var nonterminal = regexp.MustCompile(`<[A-Z]{3,}>`)

// expand takes the first, simplest production once it has gone deep.
func expand(random *rand.Rand, text string, depth int) string {
	return nonterminal.ReplaceAllStringFunc(text, func(name string) string {
		choices := scriptGrammar[strings.Trim(name, "<>")]
		if depth > 2 && (name == "<LIST>" || name == "<LINE>") {
			choices = choices[:1]
		}
		return expand(random, choices[random.IntN(len(choices))], depth+1)
	})
}

// Processes that run at once trace in any order.
var concurrent = regexp.MustCompile(` [|&]\s`)

func generateScript(random *rand.Rand) string {
	for {
		text := expand(random, "<SHEBANG>"+strings.Repeat("\n<LINE>", 1+random.IntN(6))+"<END>", 0)
		if !strings.Contains(text, " -x") || !concurrent.MatchString(text) {
			return text
		}
	}
}

// outcome is all that a script shows of itself.
func (s *sandbox) outcome(path string) string {
	var stdout, stderr strings.Builder
	command := s.script(path)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader("one\ntwo\n"), &stdout, &stderr
	status := s.status(command.Run())
	return fmt.Sprintf("status %d\nstdout:\n%s\nstderr:\n%s", status, &stdout, &stderr)
}

func TestMarkedScriptsBehaveAsPlainOnes(t *testing.T) {
	const scripts = 40
	for seed, toolbox := range []string{"dash+mawk", "bash+gawk", "busybox", "bash+gawk"} {
		t.Run(toolbox, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 1))
			s := newSandbox(t, false, toolbox)
			s.boot(ourID)
			plain := map[string]string{}
			for i := range scripts {
				name, text := fmt.Sprint("part-", i), generateScript(random)
				if seed == 3 { // under its own name, bash leaves its POSIX mode
					text = strings.Replace(text, "/bin/sh", s.shell[0], 1)
				}
				s.addScript(name, text)
				plain[scriptsDir+name] = s.read(scriptsDir + name)
			}
			s.runVendorScripts()

			marked := 0
			for path, text := range plain {
				markedText := s.read(path)
				if markedText == text {
					continue
				}
				marked++
				got := s.outcome(path)
				if s.read(path) != text {
					t.Fatalf("the original was not put back:\n%s\n%s", markedText, got)
				}
				if want := s.outcome(path); got != want {
					t.Errorf("%s\n--- marked:\n%s\n--- gives %s\n--- and not %s", text, markedText, got, want)
				}
			}
			if marked < scripts*3/4 {
				t.Errorf("only %d of %d scripts were marked", marked, scripts)
			}
		})
	}
}
