package userdata

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/seed"
)

// minSecretLength keeps a value such as "no" from blanking ordinary words.
const minSecretLength = 4

const secretWord = `(?:passw(?:or)?d|passphrase|secret|token|credential|private|psk|` +
	`(?:api|access|auth|activation|validation|license)[-_]?(?:key|cert))`

var (
	secretKey = regexp.MustCompile(`(?i)` + secretWord)
	// secretsInText find secrets in commands, files and YAML that is too broken to parse.
	secretsInText = []*regexp.Regexp{
		regexp.MustCompile(`(?i)(?:` + secretWord + `|[_-]pass|[_-]key)[\w-]{0,32}["']?[ \t]*[:=][ \t]*` +
			`(?:"([^"\n]+)"|'([^'\n]+)'|(\S*[^\s,}\]]))`),
		regexp.MustCompile(`(?i)(?:--[\w-]{0,32}` + secretWord + `[\w-]{0,32}|bearer)[ \t]+["']?([^\s"']+)`),
		regexp.MustCompile(`://[^/\s:@]*:([^/\s@]+)@`),
		regexp.MustCompile(`[\w-]+:([^\s"']+)["']?[ \t]*\|[ \t]*(?:sudo )?chpasswd`),
		regexp.MustCompile(`(\$(?:1|2[aby]|5|6|7|g?y)\$[\w./=$]+)`),
	}
	// A line without any of these is not worth those slow patterns.
	secretHints = []string{"pass", "secret", "token", "credential", "private", "psk", "key", "cert", "bearer", "://", "$"}
	privateKey  = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----(.*?)-----END`)
	notASecret  = regexp.MustCompile(`(?i)^(true|false|null|none|random|[|>][-+]?|\{\w+:)$`)
)

// Secrets returns the values that a guest's output must be cleaned of, longest
// first: passwords, hashes, tokens, private keys, and the lines of files that
// only their owner may read. A secret with nothing to mark it as one is not found.
// It reports false if a document is over budget, so that any text may be a secret.
func Secrets(d seed.Documents) ([]string, bool) {
	found := map[string]bool{}
	for _, kind := range Kinds {
		s := secretSet{found, new(budget)}
		text, _ := unwrap(*kind.In(&d))
		parts, fault := s.budget.split(text)
		if fault != nil {
			s.searchText(text)
		}
		for _, p := range parts {
			s.searchText(p.content)
			for _, config := range p.configs() {
				s.searchConfig(config)
			}
		}
		if s.budget.exhausted() {
			return nil, false
		}
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }), true
}

type secretSet struct {
	found  map[string]bool
	budget *budget
}

// searchCost is that of a byte which goes through secretsInText.
const searchCost = 32

// add takes each line by itself, since a guest's output is quoted by the line.
func (s secretSet) add(text string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if len(line) >= minSecretLength && s.budget.spend(nodeCost) && !notASecret.MatchString(line) {
			s.found[line] = true
		}
	}
}

func (s secretSet) searchText(text string) {
	if s.budget.exhausted() {
		return
	}
	if strings.Contains(text, "PRIVATE KEY") {
		s.addMatches(privateKey, text)
	}
	for line := range strings.Lines(text) {
		lower := strings.ToLower(line)
		if slices.ContainsFunc(secretHints, func(hint string) bool { return strings.Contains(lower, hint) }) &&
			s.budget.spend(searchCost*int64(len(line))) {
			for _, pattern := range secretsInText {
				s.addMatches(pattern, line)
			}
		}
	}
}

func (s secretSet) addMatches(pattern *regexp.Regexp, text string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		s.add(strings.Join(match[1:], ""))
	}
}

func (s secretSet) searchConfig(config *value) {
	s.searchValue(config)
	list := config.get("chpasswd").getOrEmpty("list")
	for _, entry := range append([]*value{list}, list.items...) {
		for line := range strings.Lines(entry.text) {
			_, password, _ := strings.Cut(line, ":")
			s.add(password)
		}
	}
	for _, file := range config.getOrEmpty("write_files").items {
		if mode := file.get("permissions").textOr("644"); strings.HasSuffix(mode, "0") {
			s.add(file.get("content").textOr(""))
		}
	}
}

// searchValue sees scalars as cloud-init does, after YAML's quoting and folding.
func (s secretSet) searchValue(v *value) {
	for _, item := range v.items {
		s.searchValue(item)
	}
	for _, p := range v.pairs {
		if p.value.typ != boolType && s.budget.spend(searchCost*int64(len(p.key.text))) && secretKey.MatchString(p.key.text) {
			s.add(p.value.textOr(""))
		}
		s.searchValue(p.value)
	}
	if strings.ContainsAny(v.text, `"'`) {
		s.searchText(v.text)
	}
}
