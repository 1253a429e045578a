package ansible

import (
	"cmp"
	"slices"
	"strings"

	"firstboot/internal/pve/guest"
)

// What Ansible's no_log leaves of a secret argument, and of a secret within other text.
const (
	hiddenArgument = "VALUE_SPECIFIED_IN_NO_LOG_PARAMETER"
	hiddenText     = "********"
)

// hideSecrets masks the result's free text, and adds the arguments as Ansible shows them with -vvv.
func (r *Result) hideSecrets(options map[string]option, given arguments) {
	var secrets []string
	r.Invocation.Arguments = given.withDefaults(options)
	for name, value := range given {
		if !options[name].Secret {
			continue
		}
		r.Invocation.Arguments[name] = hiddenArgument
		if text, _ := value.(string); strings.TrimSpace(text) != "" {
			secrets = append(secrets, strings.TrimSpace(text))
		}
	}
	// One secret may hold another, so the longest goes first.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	hide := func(texts ...*string) {
		for _, text := range texts {
			for _, secret := range secrets {
				if text != nil {
					*text = strings.ReplaceAll(*text, secret, hiddenText)
				}
			}
		}
	}

	hide(&r.Msg, &r.FirstBootDetail)
	for i := range r.Warnings {
		hide(&r.Warnings[i])
	}
	for i := range r.Diff {
		hide(r.Diff[i].Before, r.Diff[i].After)
	}
	for name, value := range r.Invocation.Arguments {
		if text, ok := value.(string); ok && !options[name].Secret {
			hide(&text)
			r.Invocation.Arguments[name] = text
		}
	}
}

// masked shows that a password changes, and no more.
func masked(change guest.Change) guest.Change {
	if change.Key != "cipassword" {
		return change
	}
	if change.From != "" {
		change.From = "(the old password)"
	}
	if change.To != "" {
		change.To = "(a new password)"
	}
	return change
}
