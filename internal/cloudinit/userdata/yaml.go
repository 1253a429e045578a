package userdata

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf16"

	"go.yaml.in/yaml/v4"
)

const maxDepth = 100

// cloud-init's parser allows a tab only inside quotes, block scalars and
// comments, and ours takes it for white space anywhere. So tabs are parsed as
// this character, which is harmless in those places and shows in any other.
const tabMark = "\uE009"

var markTabs = strings.NewReplacer("\\\t", "\\\t", "\t", tabMark)

// parseYAML reads a document that is YAML as a whole.
func parseYAML(text string) (*value, findings) {
	return (&budget{spent: textCost(text)}).parseYAML(text)
}

// parseYAML reads text as cloud-init's parser would. If that parser would give
// up, or the budget ends, the value is nil and the only finding says why.
func (b *budget) parseYAML(text string) (*value, findings) {
	most := mostYAMLCost(text)
	if !b.afford(most) {
		return nil, findings{*overBudget()}
	}
	if fault := checkEncoding(text); fault != nil {
		return nil, findings{*fault}
	}
	marked := text
	if strings.Contains(text, "\t") {
		marked = markTabs.Replace(text)
	}
	documents, err := b.loadAsYAML11(marked)
	if b.exhausted() {
		return nil, findings{*overBudget()}
	}
	tree := builder{source: text, budget: b, anchors: map[string]*value{}}
	root := &value{position: start}
	switch {
	case err != nil:
		tree.refuse(syntaxFault(text, err))
	case len(documents) > 1:
		tree.refuse(brokenYAML(at(documents[1]), "a second document starts here", "Remove the `---`, and join the two"))
	case len(documents) == 1:
		root = tree.build(documents[0].Content[0], 0, false)
	}
	if tree.fault != nil {
		b.spend(most) // for nodes that are parsed and never built
		return nil, findings{*tree.fault}
	}
	return root, tree.warnings
}

// missingSpace matches, from the character before it, where YAML 1.2 wants a
// space and 1.1 does not: before a comment, and between a key and its [ or {.
var missingSpace = regexp.MustCompile(`^(["'\]},]#|:[\[{])`)

const (
	maxRework  = 1 << 20 // bytes of one text that are parsed again
	reworkCost = 16
)

// loadAsYAML11 respells what cloud-init's parser takes and ours does not, for as long as that stays cheap.
func (b *budget) loadAsYAML11(text string) ([]*yaml.Node, error) {
	for work := 0; ; work += len(text) {
		documents, err := load(text)
		var failure *yaml.LoadError
		if !errors.As(err, &failure) || work > maxRework {
			return documents, err
		}
		next := respell(text, failure)
		if next == text || !b.spend(reworkCost*int64(min(len(text), maxRework))) {
			return nil, err
		}
		text = next
	}
}

var (
	versionDirective = regexp.MustCompile(`(?m)^(%YAML +1\.)\d+`)
	doubleQuoted     = regexp.MustCompile(`(?s)^"(?:[^"\\]|\\.)*`)
	// JSON writes a character beyond U+FFFF as two escapes. cloud-init's parser takes one alone too.
	surrogatePair = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\u[dD][89a-fA-F][[:xdigit:]]{2}`)
)

// respell returns the text unchanged if cloud-init's parser would fail there too.
func respell(text string, failure *yaml.LoadError) string {
	if strings.Contains(failure.Message, "incompatible YAML document") {
		return versionDirective.ReplaceAllString(text, "${1}1")
	}
	if strings.Contains(failure.Message, "unknown directive name") {
		offset := offsetOfLine(text, failure.ContextMark.Line)
		if strings.Contains(text[offset:], "\n---") {
			return text[:offset] + "#" + text[offset+1:]
		}
	}
	if strings.Contains(failure.Message, "invalid Unicode character escape") {
		offset := offsetAt(text, failure.ContextMark.Line, failure.ContextMark.Column)
		scalar := doubleQuoted.FindString(text[offset:])
		return text[:offset] + surrogatePair.ReplaceAllStringFunc(scalar, joinSurrogates) + text[offset+len(scalar):]
	}
	line := []rune(lineOf(text, failure.Mark.Line))
	column := failure.Mark.Column - 1
	if column < 1 || column >= len(line) || !missingSpace.MatchString(string(line[column-1:])) {
		return text
	}
	offset := offsetAt(text, failure.Mark.Line, failure.Mark.Column)
	return text[:offset] + " " + text[offset:]
}

func joinSurrogates(escapes string) string {
	var high, low rune
	if read, _ := fmt.Sscanf(escapes, `\u%4x\u%4x`, &high, &low); read == 0 {
		return escapes // an escaped backslash
	}
	return fmt.Sprintf(`\U%08X`, utf16.DecodeRune(high, low))
}

func offsetAt(text string, line, column int) int {
	runes := []rune(lineOf(text, line))
	return offsetOfLine(text, line) + len(string(runes[:min(max(column-1, 0), len(runes))]))
}

// load parses up to two documents.
func load(text string) (documents []*yaml.Node, err error) {
	loader, err := yaml.NewLoader(strings.NewReader(text))
	for err == nil && len(documents) < 2 {
		var document yaml.Node
		err = loader.Load(&document)
		if err == nil {
			documents = append(documents, &document)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return documents, err
}

func at(n *yaml.Node) position { return position{n.Line, n.Column} }
