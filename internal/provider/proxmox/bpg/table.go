package bpg

import "firstboot/internal/provider/binding"

// Short names, since the tables have hundreds of rows.
type (
	arg     = binding.Arg
	section = binding.Section
)

var text, flag, number, fraction = binding.Text, binding.Flag, binding.Number, binding.Fraction
