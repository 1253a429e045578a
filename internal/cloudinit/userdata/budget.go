package userdata

import "strings"

// MaxExpanded is the budget of one document: the most that it may come to with
// its gzip, MIME parts, archives, templates and aliases all undone. Limits on
// each of those alone would multiply.
const MaxExpanded = 4 * MaxSize

// A byte of text costs 1. These cost more, as they do in time and memory.
const (
	lineCost    = 32
	nodeCost    = 192 // a YAML node, a Jinja tag, a name or a secret
	partCost    = 1 << 10
	findingCost = 8 << 10
)

// A budget is what one document has cost so far.
type budget struct{ spent int64 }

// spend reports whether the document is still within its budget.
func (b *budget) spend(cost int64) bool {
	b.spent += cost
	return !b.exhausted()
}

// afford is for work that cannot be stopped once begun, and is paid for
// afterwards. If the most that it may cost is too much, that ends the budget.
func (b *budget) afford(most int64) bool {
	return b.spent+most <= MaxExpanded || b.spend(most)
}

func (b *budget) exhausted() bool { return b.spent > MaxExpanded }

func textCost(text string) int64 {
	return int64(len(text)) + lineCost*int64(strings.Count(text, "\n"))
}

// mostYAMLCost bounds what the parser makes of text, since it has no limit of
// its own. Nearly every token starts or ends at an indicator; which of those
// are inside a scalar, only the parser could tell.
func mostYAMLCost(text string) int64 {
	tokens := int64(strings.Count(text, "..."))
	for i := range len(text) {
		switch text[i] {
		case ',', ':', '?', '[', ']', '{', '}', '"', '\'', '#', '&', '*', '!', '|', '>', '%':
			tokens++
		case '-':
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~' {
				tokens++
			}
		}
	}
	// Each tag gets its own copy of a %TAG directive's prefix.
	var prefixes int64
	if strings.Contains(text, "%TAG") {
		for line := range strings.Lines(text) {
			if strings.Contains(line, "%TAG") {
				prefixes += int64(len(line))
			}
		}
	}
	return tokens*nodeCost + prefixes*int64(strings.Count(text, "!"))
}

// overBudget has no place, since no one line is at fault.
func overBudget() *Finding {
	return nowhere.errorf("Use fewer aliases, entries and parts, and give large files as base64 or let the guest download them",
		"the document expands to more than the limit of %d MiB, counting its parts, lines, YAML nodes, aliases and findings",
		MaxExpanded>>20)
}

// isOverBudget reports whether a fault means that a document was not read.
func (f *Finding) isOverBudget() bool { return f != nil && f.Problem == overBudget().Problem }
