//go:build ruleguard

// Package gorules holds the project's own checks, which the linter gocritic runs.
package gorules

import "github.com/quasilyte/go-ruleguard/dsl"

// The first clause of an if or a switch may declare, and do nothing else.
func hiddenEffect(m dsl.Matcher) {
	m.Match(
		`if $init; $_ { $*_ }`,
		`if $init; $_ { $*_ } else { $*_ }`,
		`if $init; $_ { $*_ } else if $*_ { $*_ }`,
		`if $init; $_ { $*_ } else if $*_ { $*_ } else { $*_ }`,
		`switch $init; $_ { $*_ }`,
		`switch $init; { $*_ }`,
	).
		Where(!m["init"].Text.Matches(`^[\w, ]+:=`)).
		Report(`assign or call first, and then test: $init`)
}
