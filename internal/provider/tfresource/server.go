package tfresource

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

// Server serves one resource type. It must be muxed with a server that owns
// the provider's own configuration.
type Server struct {
	TypeName string
	Version  int64 // of the state
	Block    *Block
	Resource Resource

	unrouted
}

// ValidateResourceConfig implements the protocol.
func (s *Server) ValidateResourceConfig(_ context.Context, req *tfprotov6.ValidateResourceConfigRequest) (*tfprotov6.ValidateResourceConfigResponse, error) {
	config, err := decode(req.Config)
	if err != nil {
		return nil, err
	}
	diags := s.Resource.Validate(config)
	if req.ClientCapabilities == nil || !req.ClientCapabilities.WriteOnlyAttributesAllowed {
		s.Block.refuseWriteOnly(config, nil, &diags)
	}
	return &tfprotov6.ValidateResourceConfigResponse{Diagnostics: diags.protocol()}, nil
}

func (b *Block) refuseWriteOnly(config Object, path Path, diags *Diagnostics) {
	for _, a := range b.Attributes {
		if a.Mode == WriteOnly && config.Text(a.Name) != "" {
			diags.Error(path.To(a.Name), "Write-only arguments are not supported", a.Name+" needs Terraform or OpenTofu 1.11 or later.")
		}
	}
	for _, n := range b.Nested {
		for i, block := range config.Blocks(n.Name) {
			n.refuseWriteOnly(block, path.To(n.Name, i), diags)
		}
	}
}

// UpgradeResourceState implements the protocol.
func (s *Server) UpgradeResourceState(_ context.Context, req *tfprotov6.UpgradeResourceStateRequest) (*tfprotov6.UpgradeResourceStateResponse, error) {
	state, diags := s.upgrade(req.Version, req.RawState)
	return &tfprotov6.UpgradeResourceStateResponse{UpgradedState: state, Diagnostics: diags.protocol()}, nil
}

// MoveResourceState takes over a resource of the same type from another provider.
func (s *Server) MoveResourceState(_ context.Context, req *tfprotov6.MoveResourceStateRequest) (*tfprotov6.MoveResourceStateResponse, error) {
	state, diags := s.upgrade(req.SourceSchemaVersion, req.SourceState)
	if req.SourceTypeName != s.TypeName {
		state, diags = nil, nil
		diags.Error(nil, "Cannot move state", fmt.Sprintf("A %s cannot become a %s. Remove it from state and import it.", req.SourceTypeName, s.TypeName))
	}
	return &tfprotov6.MoveResourceStateResponse{TargetState: state, TargetPrivate: req.SourcePrivate, Diagnostics: diags.protocol()}, nil
}

func (s *Server) upgrade(version int64, raw *tfprotov6.RawState) (state *tfprotov6.DynamicValue, diags Diagnostics) {
	const summary = "Cannot read the state"
	if version > s.Version {
		diags.Error(nil, summary, fmt.Sprintf("A newer release wrote this %s (state version %d). Upgrade the provider.", s.TypeName, version))
		return nil, diags
	}
	if raw.JSON == nil {
		diags.Error(nil, summary, "It is in the format of Terraform 0.11. Refresh it once with Terraform 0.12 or later and the provider that wrote it.")
		return nil, diags
	}
	stored, err := decodeJSON(raw.JSON)
	if err == nil {
		if version < s.Version {
			s.Resource.Upgrade(version, stored)
		}
		state, err = s.Block.encode(stored)
	}
	if err != nil {
		diags.Error(nil, summary, err.Error())
	}
	return state, diags
}

// ImportResourceState implements the protocol.
func (s *Server) ImportResourceState(ctx context.Context, req *tfprotov6.ImportResourceStateRequest) (*tfprotov6.ImportResourceStateResponse, error) {
	state, diags := s.Resource.Import(ctx, req.ID)
	resp := &tfprotov6.ImportResourceStateResponse{Diagnostics: diags.protocol()}
	if diags.HasError() {
		return resp, nil
	}
	values, err := s.Block.encode(state.Values)
	resp.ImportedResources = []*tfprotov6.ImportedResource{{TypeName: s.TypeName, State: values, Private: state.Private}}
	return resp, err
}

// ReadResource implements the protocol.
func (s *Server) ReadResource(ctx context.Context, req *tfprotov6.ReadResourceRequest) (*tfprotov6.ReadResourceResponse, error) {
	current, err := decode(req.CurrentState)
	if err != nil {
		return nil, err
	}
	state, diags := s.Resource.Read(ctx, State{current, req.Private})
	resp := &tfprotov6.ReadResourceResponse{NewState: req.CurrentState, Private: req.Private, Diagnostics: diags.protocol()}
	if !diags.HasError() {
		resp.Private = state.Private
		resp.NewState, err = s.Block.encode(state.Values)
	}
	return resp, err
}

// PlanResourceChange implements the protocol.
func (s *Server) PlanResourceChange(ctx context.Context, req *tfprotov6.PlanResourceChangeRequest) (*tfprotov6.PlanResourceChangeResponse, error) {
	prior, priorErr := decode(req.PriorState)
	config, configErr := decode(req.Config)
	if err := errors.Join(priorErr, configErr); err != nil {
		return nil, err
	}
	if config == nil {
		var diags Diagnostics
		if prior != nil {
			_, diags = s.Resource.Plan(ctx, &Change{Prior: prior, Private: req.PriorPrivate})
		}
		return &tfprotov6.PlanResourceChangeResponse{PlannedState: req.ProposedNewState, PlannedPrivate: req.PriorPrivate, Diagnostics: diags.protocol()}, nil
	}
	change := &Change{Prior: prior, Planned: config.Clone(), Config: config, Private: req.PriorPrivate}
	s.Block.keepSpelling(change.Planned, prior)
	replacing, diags := s.Resource.Plan(ctx, change)
	planned, err := s.Block.encode(change.Planned)
	resp := &tfprotov6.PlanResourceChangeResponse{PlannedState: planned, PlannedPrivate: change.Private, Diagnostics: diags.protocol()}
	for _, path := range replacing {
		resp.RequiresReplace = append(resp.RequiresReplace, path.protocol())
	}
	return resp, err
}

// ApplyResourceChange implements the protocol.
func (s *Server) ApplyResourceChange(ctx context.Context, req *tfprotov6.ApplyResourceChangeRequest) (*tfprotov6.ApplyResourceChangeResponse, error) {
	prior, priorErr := decode(req.PriorState)
	planned, plannedErr := decode(req.PlannedState)
	config, configErr := decode(req.Config)
	if err := errors.Join(priorErr, plannedErr, configErr); err != nil {
		return nil, err
	}
	state, diags := s.Resource.Apply(ctx, &Change{Prior: prior, Planned: planned, Config: config, Private: req.PlannedPrivate})
	values, err := s.Block.encode(withoutUnknowns(state.Values))
	return &tfprotov6.ApplyResourceChangeResponse{NewState: values, Private: state.Private, Diagnostics: diags.protocol()}, err
}

func withoutUnknowns(object Object) Object {
	if object == nil {
		return nil
	}
	return transform(object, func(leaf any) any {
		if leaf == Unknown {
			return nil
		}
		return leaf
	}).(Object)
}

// GenerateResourceConfig gives the configuration of an imported resource: its state, without what only the provider sets.
func (s *Server) GenerateResourceConfig(_ context.Context, req *tfprotov6.GenerateResourceConfigRequest) (*tfprotov6.GenerateResourceConfigResponse, error) {
	state, err := decode(req.State)
	if err != nil {
		return nil, err
	}
	s.Block.dropComputed(state)
	config, err := s.Block.encode(state)
	return &tfprotov6.GenerateResourceConfigResponse{Config: config}, err
}

func (b *Block) dropComputed(object Object) {
	for _, a := range b.Attributes {
		if a.Mode == Computed {
			delete(object, a.Name)
		}
	}
	for _, n := range b.Nested {
		for _, block := range object.Blocks(n.Name) {
			n.dropComputed(block)
		}
	}
}
