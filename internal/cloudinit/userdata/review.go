package userdata

import (
	"strings"

	"firstboot/internal/diag"
)

// Review checks a document, which the user knows by name, such as "user_data of VM web1".
// It gives at most one error and one warning, since Terraform hides all but the first of similar ones.
//
// A front door must not point these messages at the document's argument: Terraform would print its text.
func Review(name string, kind Kind, document []byte) (messages []diag.Message) {
	found := map[diag.Severity][]string{}
	for _, finding := range Check(kind, document) {
		found[finding.Severity] = append(found[finding.Severity], finding.String())
	}
	if problems := found[diag.Error]; len(problems) > 0 {
		messages = append(messages, diag.Errorf("cloud-init would not apply the "+name,
			"%s\n\nIf the guest does not run cloud-init, %s skips these checks.", strings.Join(problems, "\n"), diag.ChecksOff))
	}
	if doubts := found[diag.Warning]; len(doubts) > 0 {
		messages = append(messages, diag.Warningf("The "+name+" may not do what you mean", "%s", strings.Join(doubts, "\n")))
	}
	return messages
}

// Warnings tells of the settings that will not reach the guest of a VM.
func (c Composed) Warnings(vm string) []diag.Message {
	if len(c.Unapplied) == 0 {
		return nil
	}
	return []diag.Message{diag.Warningf("Not everything reaches the guest of "+vm, "%s", strings.Join(c.Unapplied, "\n"))}
}
