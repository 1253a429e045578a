package binding

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"firstboot/internal/provider/tfresource"
)

// Validate refuses what the table alone shows to be wrong with a configuration.
func (l *Layout) Validate() (diags tfresource.Diagnostics) {
	check := func(spellings []Bound) {
		for _, b := range spellings {
			if value, isKnown := b.Value().(string); isKnown && b.check != nil {
				if err := b.check(value); err != nil {
					diags.Error(b.Path(), "Invalid "+b.Name, fmt.Sprintf("%s cannot be %q: %v.", b.Name, value, err))
				}
			}
		}
	}
	check(l.Others)
	for _, s := range l.Settings {
		check(s.Spellings)
		given := slices.DeleteFunc(s.holders(), func(b Bound) bool { return b.Text() == "" })
		for _, b := range given {
			if first := given[0]; b.Arg != first.Arg && !maps.Equal(b.Claim(), first.Claim()) {
				diags.Error(b.Path(), "Conflicting arguments",
					fmt.Sprintf("%s and %s are two names for one setting, and they differ. Remove one.", first.fullName(), b.fullName()))
			}
		}
	}
	taken := map[string]bool{}
	for d := range l.Declared {
		if taken[d.Key] {
			diags.Error(d.Path(), d.Key+" is declared twice",
				"Each slot holds one device. Remove one of the two, or give it another slot or id.")
		}
		taken[d.Key] = true
	}
	return diags
}

func (b Bound) fullName() string { return strings.TrimPrefix(b.Section.Name+"."+b.Name, ".") }

const inertPrefix = "Does nothing. "

// WarnOfIdle names the args that do nothing where they stand, and more of the dialect's own, if they are new or changed.
func (l *Layout) WarnOfIdle(prior tfresource.Object, more ...Bound) (diags tfresource.Diagnostics) {
	idle := slices.DeleteFunc(slices.Clone(l.Others), func(b Bound) bool {
		return b.IsUndecided || !b.IsInert && b.applies() || IsBlank(b.Value())
	})
	idle = slices.DeleteFunc(append(idle, more...), func(b Bound) bool { return b.Given[b.Name] == nil || b.Value() == b.ValueIn(prior) })
	var lines []string
	for _, b := range idle {
		why := strings.TrimPrefix(b.Description, inertPrefix)
		switch {
		case b.IsInert:
		case b.Section.Name == "":
			why = "It needs another argument: " + why
		case b.Device.Key == "":
			why = "Its block describes a device that is not declared."
		default:
			why = fmt.Sprintf("It does not apply to the %s in %s.", b.Kind, b.Device.Key)
		}
		lines = append(lines, b.Name+": "+why)
	}
	if len(idle) > 0 {
		diags.Warn(idle[0].Path(), "Some arguments do nothing", strings.Join(slices.Compact(lines), "\n"))
	}
	return diags
}

func (a *Arg) accepting(isValid func(value string) bool, advice string) *Arg {
	return a.Check(func(value string) error {
		if !isValid(value) {
			return errors.New(advice)
		}
		return nil
	})
}

// Between accepts the whole numbers of a range.
func (a *Arg) Between(low, high int) *Arg {
	return a.accepting(func(value string) bool {
		number, err := strconv.Atoi(value)
		return err == nil && low <= number && number <= high
	}, fmt.Sprintf("write a whole number from %d to %d", low, high))
}

// OneOf also accepts "", which modules pass for "not set".
func (a *Arg) OneOf(allowed ...string) *Arg {
	isAllowed := func(value string) bool { return value == "" || slices.Contains(allowed, value) }
	return a.accepting(isAllowed, "write one of: "+strings.Join(allowed, ", "))
}

// Matching accepts "" and whatever matches the pattern.
func (a *Arg) Matching(pattern, advice string) *Arg {
	matcher := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^(?:" + pattern + ")?$") })
	return a.accepting(func(value string) bool { return matcher().MatchString(value) }, advice)
}

// TrueOrFalse accepts "" and every spelling of a boolean, for one that is held as text.
func (a *Arg) TrueOrFalse() *Arg {
	return a.accepting(func(value string) bool { _, ok := parseTruth(value); return ok || value == "" }, "write true or false")
}
