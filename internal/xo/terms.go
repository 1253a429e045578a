package xo

// These are terms, as package diag has them, that this engine alone needs.
const (
	// Forget is the command that stops tracking an object.
	Forget          = "⟦forget the object⟧"
	PlainConfig     = "⟦a cloud config⟧"
	CoresPerSocket  = "⟦the cores per socket⟧"
	LeastMemory     = "⟦the least memory⟧"
	SourceInterface = "⟦the interface's name⟧"
	Installer       = "⟦a CD or a network boot⟧"
	ReplaceOnEdits  = "⟦a replacement⟧"
)
