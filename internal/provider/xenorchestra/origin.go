package xenorchestra

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"firstboot/internal/xo"
)

// origin is the private state of a small resource: which Xen Orchestra has it.
type origin struct {
	Version int    `json:"version"`
	Server  string `json:"server"`
}

const originVersion = 1

// loadOrigin takes one that is missing or damaged for one that names no server.
func loadOrigin(ctx context.Context, private privateState, diags *diag.Diagnostics) (o origin) {
	data, _ := private.GetKey(ctx, recordKey)
	if _ = json.Unmarshal(data, &o); o.Version > originVersion {
		diags.AddError("Cannot read the resource's state", fmt.Sprintf("A newer release wrote its private state (version %d). Upgrade the provider.", o.Version))
	}
	return o
}

// saveOrigin leaves a failure to the next refresh, so that it taints nothing.
func saveOrigin(ctx context.Context, e *xo.Engine, private privateState) diag.Diagnostics {
	server, _ := e.Identity(ctx)
	if server == "" {
		return nil
	}
	data, _ := json.Marshal(origin{Version: originVersion, Server: server}) // it has only a number and a text
	return private.SetKey(ctx, recordKey, data)
}
