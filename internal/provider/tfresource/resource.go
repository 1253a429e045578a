package tfresource

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

// Resource is the behaviour behind a schema. Its methods are called
// concurrently, and may change the Objects that they are given.
type Resource interface {
	// Validate checks what needs neither state nor a configured provider.
	Validate(config Object) Diagnostics
	// Upgrade reshapes state of an earlier version, and all state of a type that has stayed at version 0.
	// Whatever still has no place in the schema afterwards is dropped.
	Upgrade(version int64, stored Object)
	// Import returns enough state for Read, which follows it.
	Import(ctx context.Context, id string) (State, Diagnostics)
	// Read returns the zero State when the resource is gone.
	Read(ctx context.Context, current State) (State, Diagnostics)
	// Plan completes change.Planned, which starts as the configuration, spelt
	// as in state where the meaning is the same. It returns the paths whose
	// change forces a replacement. For a deletion only its diagnostics count.
	Plan(ctx context.Context, change *Change) ([]Path, Diagnostics)
	// Apply returns what now exists, with an error too. Values that are still
	// unknown become null.
	Apply(ctx context.Context, change *Change) (State, Diagnostics)
}

// State is a resource instance.
type State struct {
	Values  Object
	Private []byte
}

// Change is a creation (Prior is nil), a deletion (Planned is nil) or an update.
type Change struct {
	Prior, Planned Object
	// Config alone holds write-only values. At apply, ignore_changes has not been applied to it.
	Config Object
	// Private passes from state through Plan to Apply. The deletion in a
	// replacement gets that of the creation's plan, and so none if it is tainted.
	Private []byte
}

// Diagnostic is an error or a warning.
type Diagnostic struct {
	IsError         bool
	Path            Path
	Summary, Detail string
}

// Diagnostics are the errors and warnings of one call.
type Diagnostics []Diagnostic

// Error adds an error about path, which may be nil.
func (d *Diagnostics) Error(path Path, summary, detail string) {
	*d = append(*d, Diagnostic{true, path, summary, detail})
}

// Warn adds a warning about path, which may be nil.
func (d *Diagnostics) Warn(path Path, summary, detail string) {
	*d = append(*d, Diagnostic{false, path, summary, detail})
}

// HasError reports whether any is an error.
func (d Diagnostics) HasError() bool {
	return slices.ContainsFunc(d, func(d Diagnostic) bool { return d.IsError })
}

func (d Diagnostics) protocol() (converted []*tfprotov6.Diagnostic) {
	for _, diagnostic := range d {
		severity := tfprotov6.DiagnosticSeverityWarning
		if diagnostic.IsError {
			severity = tfprotov6.DiagnosticSeverityError
		}
		converted = append(converted, &tfprotov6.Diagnostic{
			Severity: severity, Summary: diagnostic.Summary, Detail: diagnostic.Detail, Attribute: diagnostic.Path.protocol(),
		})
	}
	return converted
}
