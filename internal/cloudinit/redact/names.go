package redact

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"firstboot/internal/cloudinit/userdata"
)

// What lies past these limits is not searched for names, and so only hides more.
const (
	maxScript  = 256 << 10 // of one script, which bounds the parser's depth
	maxScripts = 2 << 20   // of all together
	maxPaths   = 2 << 20   // bytes of paths
)

var (
	nameForm   = regexp.MustCompile(`^[\w./+@-]+$`)
	usualPath  = regexp.MustCompile(`^/(bin|boot|dev|etc|home|lib|lib64|media|mnt|opt|proc|root|run|sbin|snap|srv|sys|tmp|usr|var)(/|$)`)
	unitSuffix = regexp.MustCompile(`\.(service|socket|timer|target|mount|path)$`)
)

// names are the terms of the documents that are harmless. One that is harmless
// only as a step of a path is held with its slash.
type names map[string]bool

func harmlessNames(c userdata.Contents) names {
	n := names{}
	for _, name := range c.Names {
		n.addPackage(name)
	}
	room := maxPaths
	addIfRoom := func(text string, add func(string)) {
		room -= len(text)
		if room >= 0 {
			add(text)
		}
	}
	for _, p := range c.Paths {
		addIfRoom(p, n.addPath)
	}
	for _, text := range c.Texts {
		for term := range terms(text) {
			// After a colon it may be a password.
			if p := term.of(text); p[0] == '/' && room >= 0 && usualPath.MatchString(p) && !strings.HasSuffix(text[:term.start], ":") {
				addIfRoom(p, n.addPath)
			}
		}
	}
	room = maxScripts
	for _, script := range c.Scripts {
		addIfRoom(script[:min(len(script), maxScript)], n.addScript)
	}
	return n
}

func (n names) add(name string) {
	if nameForm.MatchString(name) {
		n[name], n[unitSuffix.ReplaceAllString(name, "")] = true, true
	}
}

// addPackage takes a name that may have a version.
func (n names) addPackage(name string) {
	name, _, _ = strings.Cut(name, "=")
	n.add(name)
}

func (n names) addPath(p string) {
	n.add(p)
	for step := range strings.SplitSeq(p, "/") {
		if !nameForm.MatchString(step) && step != "" {
			return
		}
		n["/"+step] = true
	}
	if base := path.Base(p); path.Ext(base) != "" {
		n.add(base)
	}
}

func (n names) has(term string) bool {
	return term == "" || n[term] || isCommon(term) || n[unitSuffix.ReplaceAllString(term, "")]
}

// cover marks the harmless terms of text, and the harmless steps of its paths.
func (n names) cover(text string) cover {
	harmless := make(cover, len(text))
	for s := range terms(text) {
		term := s.of(text)
		if n.has(term) {
			harmless.mark(s)
		} else if usualPath.MatchString(term) {
			for step := range strings.SplitSeq(term[1:], "/") {
				s.end = s.start + 1
				if n["/"+step] || n.has(step) {
					s.end += len(step)
				}
				harmless.mark(s)
				s.start += 1 + len(step)
			}
		}
	}
	return harmless
}

// addScript takes the names in a script, up to its first syntax error.
func (n names) addScript(script string) {
	script = strings.ReplaceAll(script, "\r\n", "\n")
	for statement, err := range syntax.NewParser().StmtsSeq(strings.NewReader(script)) {
		if err != nil {
			return
		}
		syntax.Walk(statement, func(node syntax.Node) bool {
			// `mysql -pab;cdef` makes a command of a piece of a password.
			if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
				if at := call.Pos().Offset(); at == 0 || !inChunk(script[at-1]) {
					n.addCommand(literals(call.Args))
				}
			}
			return true
		})
	}
}

// literals returns words without their quotes. One that has an expansion is no name.
func literals(words []*syntax.Word) []string {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = literal(word.Parts)
	}
	return texts
}

func literal(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(part.Value)
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(literal(part.Parts))
		default:
			text.WriteString("$")
		}
	}
	return text.String()
}

var (
	// plainOptions are known to take no value.
	plainOptions = setOf(`-- -E -H -U -n -q -qq -y -yq -qy --assume-yes --classic --no-block --no-cache --no-cache-dir
		--no-install-recommends --non-interactive --now --quiet --system --update --upgrade --user --yes --break-system-packages`)
	packageVerbs = setOf(`add del erase in install purge refresh reinstall remove uninstall update upgrade`)
)

func (n names) addCommand(words []string) {
	name := path.Base(words[0])
	n.add(words[0])
	if nameForm.MatchString(words[0]) {
		n.add(name)
	}
	switch name {
	case "sudo", "env", "exec", "nohup":
		if command := wrappedCommand(words[1:]); len(command) > 0 {
			n.addCommand(command)
		}
	case "systemctl", "service":
		for _, operand := range operands(words[1:]) {
			n.add(operand)
		}
	case "apt", "apt-get", "dnf", "yum", "apk", "zypper", "snap", "pip", "pip3":
		if all := operands(words[1:]); len(all) > 0 && packageVerbs[all[0]] {
			for _, operand := range all {
				n.addPackage(operand)
			}
		}
	}
}

// wrappedCommand returns what sudo or env runs, unless an option leaves that in doubt.
func wrappedCommand(words []string) []string {
	for i := 0; i < len(words); i++ {
		switch word := words[i]; {
		case word == "-u" || word == "-g":
			i++
		case plainOptions[word] || word == "-i" || strings.Contains(word, "="):
		case strings.HasPrefix(word, "-"):
			return nil
		default:
			return words[i:]
		}
	}
	return nil
}

// operands leaves out options, and whatever may be the value of one.
func operands(words []string) (found []string) {
	isOption := func(word string) bool { return strings.HasPrefix(word, "-") }
	for i, word := range words {
		if i == 0 || !isOption(words[i-1]) || plainOptions[words[i-1]] || strings.Contains(words[i-1], "=") {
			found = append(found, word)
		}
	}
	return slices.DeleteFunc(found, isOption)
}
