package userdata

import (
	"errors"
	"io"
	"regexp"
	"strings"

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
	if err != nil || len(documents) > 1 {
		b.spend(most) // for nodes that are parsed and never built
	}
	if err != nil {
		return nil, findings{*syntaxFault(text, err)}
	}
	if len(documents) == 0 {
		return &value{position: start}, nil
	}
	if len(documents) > 1 {
		return nil, findings{*brokenYAML(at(documents[1]), "a second document starts here", "Remove the `---`, and join the two")}
	}
	tree := builder{source: text, budget: b, anchors: map[string]*value{}}
	root := tree.build(documents[0].Content[0], 0, false)
	if tree.fault != nil {
		b.spend(most)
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

// loadAsYAML11 supplies such spaces, for as long as that stays cheap.
func (b *budget) loadAsYAML11(text string) ([]*yaml.Node, error) {
	for work := 0; ; work += len(text) {
		documents, err := load(text)
		var failure *yaml.LoadError
		if !errors.As(err, &failure) || work > maxRework {
			return documents, err
		}
		line := []rune(lineOf(text, failure.Mark.Line))
		column := failure.Mark.Column - 1
		if column < 1 || column >= len(line) || !missingSpace.MatchString(string(line[column-1:])) {
			return nil, err
		}
		if !b.spend(reworkCost * int64(min(len(text), maxRework))) {
			return nil, err
		}
		offset := offsetOfLine(text, failure.Mark.Line) + len(string(line[:column]))
		text = text[:offset] + " " + text[offset:]
	}
}

// load parses up to two documents.
func load(text string) (documents []*yaml.Node, err error) {
	loader, err := yaml.NewLoader(strings.NewReader(text))
	for err == nil && len(documents) < 2 {
		var document yaml.Node
		if err = loader.Load(&document); err == nil {
			documents = append(documents, &document)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return documents, err
}

func at(n *yaml.Node) position { return position{n.Line, n.Column} }
