package redact

import (
	_ "embed"
	"regexp"
	"strings"
)

//go:embed vocabulary.txt
var vocabularyText string

var (
	vocabulary  = setOf(regexp.MustCompile(`(?m)^#.*`).ReplaceAllString(vocabularyText, ""))
	smallNumber = regexp.MustCompile(`^\d{1,3}$`)
	// ownName matches cloud-init's names for parts and, as the first group, for a module.
	ownName = regexp.MustCompile(`^(?:(?:/var/lib/cloud/instances?/(?:scripts|boothooks)/(?:vendor/)?)?(?:part-\d{3}|runcmd)` +
		`|(?:/usr/lib/python3[.\d]*/(?:dist|site)-packages/cloudinit/config/|cloudinit\.config\.)?cc_(\w+)(?:\.py)?` +
		`|/dev/(?:sr\d|[sv]d[a-z]\d?|xvd[a-z]\d?))$`)
)

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// isCommon reports whether a term belongs to ordinary error messages, so that
// it tells nothing of a seed.
func isCommon(term string) bool {
	lower := strings.ToLower(term)
	if vocabulary[term] || smallNumber.MatchString(term) {
		return true
	}
	if term[1:] == lower[1:] || term == strings.ToUpper(term) {
		if vocabulary[lower] || vocabulary[strings.ReplaceAll(lower, "_", "-")] {
			return true
		}
	}
	match := ownName.FindStringSubmatch(term)
	return match != nil && (match[1] == "" || vocabulary[strings.ReplaceAll(match[1], "_", "-")])
}
