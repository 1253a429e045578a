package tfkit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
)

// Private is a resource's private state, whose type the framework does not export.
type Private interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

const privateKey = "firstboot"

// ErrNewerRelease is private state of a version that this release does not know.
var ErrNewerRelease = errors.New("a newer release wrote its private state")

// LoadPrivate reads what SavePrivate wrote, if anything, unless its field "version" is above newest.
func LoadPrivate(ctx context.Context, private Private, newest int, into any) error {
	stored, _ := private.GetKey(ctx, privateKey) // it refuses only reserved keys
	var header struct{ Version int }
	if json.Unmarshal(stored, &header) == nil && header.Version > newest {
		return fmt.Errorf("%w (version %d): upgrade the provider", ErrNewerRelease, header.Version)
	}
	if err := json.Unmarshal(stored, into); err != nil && len(stored) > 0 {
		return fmt.Errorf("its private state is damaged: %w", err)
	}
	return nil
}

// SavePrivate stores plain data.
func SavePrivate(ctx context.Context, private Private, data any) diag.Diagnostics {
	encoded, _ := json.Marshal(data) // plain data always encodes
	return private.SetKey(ctx, privateKey, encoded)
}
