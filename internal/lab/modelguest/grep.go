package modelguest

import (
	"fmt"
	"regexp"
	"strings"
)

// grep knows the options -E, -F, -c, -e, -i, -q, -s, -v, -w and -x.
func (s shell) grep(arguments []string) int {
	options, patterns, files := grepArguments(arguments)
	has := func(letter string) bool { return strings.Contains(options, letter) }
	if patterns == nil || strings.Trim(options, "EFceiqsvwx") != "" {
		fmt.Fprintln(s.stderr, "Usage: grep [OPTION]... PATTERNS [FILE]...")
		return 2
	}
	matcher, err := grepExpression(patterns, has)
	if err != nil {
		fmt.Fprintln(s.stderr, "grep:", err)
		return 2
	}
	if len(files) == 0 {
		files = []string{"-"}
	}
	found, unreadable := false, false
	for _, name := range files {
		content, err := s.system.read(s.path(name))
		if name == "-" {
			content = s.input()
		} else if err != nil {
			unreadable = true
			if !has("s") {
				fmt.Fprintf(s.stderr, "grep: %s: No such file or directory\n", name)
			}
			continue
		}
		var selected []string
		for line := range strings.Lines(content) {
			line = strings.TrimSuffix(line, "\n")
			if matcher.MatchString(line) != has("v") {
				selected, found = append(selected, line), true
			}
		}
		if has("c") {
			selected = []string{fmt.Sprint(len(selected))}
		}
		for _, line := range selected {
			if len(files) > 1 {
				line = name + ":" + line
			}
			if !has("q") {
				fmt.Fprintln(s.stdout, line)
			}
		}
	}
	switch {
	case found && (has("q") || !unreadable):
		return 0
	case unreadable:
		return 2
	}
	return 1
}

func grepArguments(arguments []string) (options string, patterns, files []string) {
	for i := 0; i < len(arguments); i++ {
		switch word := arguments[i]; {
		case word == "--":
			files, i = append(files, arguments[i+1:]...), len(arguments)
		case word == "-" || !isOption(word):
			files = append(files, word)
		default:
			options += word[1:]
			if strings.HasSuffix(word, "e") && i+1 < len(arguments) {
				i++
				patterns = append(patterns, arguments[i])
			}
		}
	}
	if patterns == nil && files != nil {
		return options, files[:1], files[1:]
	}
	return options, patterns, files
}

var basicToken = regexp.MustCompile(`\[\^?\]?(\[:\w+:\]|[^]])*\]|\\.|[(){}|+?]`)

// extended respells a basic regular expression, in which some operators need a backslash.
func extended(basic string) string {
	return basicToken.ReplaceAllStringFunc(basic, func(token string) string {
		switch {
		case len(token) == 1:
			return `\` + token
		case token[0] == '\\' && strings.ContainsAny(token[1:], "(){}|+?"):
			return token[1:]
		}
		return token
	})
}

func grepExpression(patterns []string, has func(option string) bool) (*regexp.Regexp, error) {
	alternatives := strings.Split(strings.Join(patterns, "\n"), "\n")
	for i, pattern := range alternatives {
		if has("F") {
			alternatives[i] = regexp.QuoteMeta(pattern)
		} else if !has("E") {
			alternatives[i] = extended(pattern)
		}
	}
	expression := "(" + strings.Join(alternatives, "|") + ")"
	if has("x") {
		expression = "^" + expression + "$"
	} else if has("w") {
		expression = `(^|\W)` + expression + `(\W|$)`
	}
	if has("i") {
		expression = "(?i)" + expression
	}
	return regexp.Compile(expression)
}
