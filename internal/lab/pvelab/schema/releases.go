package schema

// The releases that are modelled only for what they lack.
const (
	V74 Release = 704
	V80 Release = 800
)
