package bpg

import "firstboot/internal/provider/binding"

// Short names, since the tables have hundreds of rows.
type (
	arg     = binding.Arg
	section = binding.Section
)

var text, texts, flag, number, fraction = binding.Text, binding.Texts, binding.Flag, binding.Number, binding.Fraction
