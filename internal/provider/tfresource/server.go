package tfresource

import (
	"context"
	"errors"
	"fmt"

	proto "github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

// Type is one resource type.
type Type struct {
	Name     string
	Version  int64 // of the state
	Block    *Block
	Resource Resource
}

// server looks types up unchecked, because the mux routes to it only the names that it lists.
type server struct {
	types map[string]Type
	unrouted
}

// NewServer serves resource types. It must be muxed with a server that owns the provider's own configuration.
func NewServer(types ...Type) proto.ProviderServer {
	s := &server{types: map[string]Type{}}
	for _, t := range types {
		s.types[t.Name] = t
	}
	return s
}

func (s *server) ValidateResourceConfig(
	_ context.Context, req *proto.ValidateResourceConfigRequest,
) (*proto.ValidateResourceConfigResponse, error) {
	t := s.types[req.TypeName]
	config, err := t.Block.decode(req.Config)
	if err != nil {
		return nil, err
	}
	diags := t.Resource.Validate(config)
	if req.ClientCapabilities == nil || !req.ClientCapabilities.WriteOnlyAttributesAllowed {
		t.Block.walk(config, nil, func(a Attribute, in Object, path Path) {
			if a.Mode == WriteOnly && in.Text(a.Name) != "" {
				diags.Error(path.To(a.Name), "Write-only arguments are not supported", a.Name+" needs Terraform or OpenTofu 1.11 or later.")
			}
		})
	}
	return &proto.ValidateResourceConfigResponse{Diagnostics: diags.protocol()}, nil
}

func (s *server) UpgradeResourceState(
	_ context.Context, req *proto.UpgradeResourceStateRequest,
) (*proto.UpgradeResourceStateResponse, error) {
	state, diags := s.types[req.TypeName].upgrade(req.Version, req.RawState)
	return &proto.UpgradeResourceStateResponse{UpgradedState: state, Diagnostics: diags.protocol()}, nil
}

// MoveResourceState takes over a resource of the same type from another provider.
func (s *server) MoveResourceState(_ context.Context, req *proto.MoveResourceStateRequest) (*proto.MoveResourceStateResponse, error) {
	state, diags := s.types[req.TargetTypeName].upgrade(req.SourceSchemaVersion, req.SourceState)
	if req.SourceTypeName != req.TargetTypeName {
		state, diags = nil, nil
		diags.Error(nil, "Cannot move state",
			fmt.Sprintf("A %s cannot become a %s. Remove it from state and import it.", req.SourceTypeName, req.TargetTypeName))
	}
	return &proto.MoveResourceStateResponse{TargetState: state, TargetPrivate: req.SourcePrivate, Diagnostics: diags.protocol()}, nil
}

func (t Type) upgrade(version int64, raw *proto.RawState) (state *proto.DynamicValue, diags Diagnostics) {
	const summary = "Cannot read the state"
	if version > t.Version {
		diags.Error(nil, summary, fmt.Sprintf("A newer release wrote this %s (state version %d). Upgrade the provider.", t.Name, version))
		return nil, diags
	}
	if raw.JSON == nil {
		diags.Error(nil, summary,
			"It is in the format of Terraform 0.11. Refresh it once with Terraform 0.12 or later and the provider that wrote it.")
		return nil, diags
	}
	stored, err := t.Block.decodeJSON(raw.JSON)
	if err == nil {
		if version < t.Version || t.Version == 0 {
			t.Resource.Upgrade(version, stored)
		}
		state, err = t.Block.encode(stored)
	}
	if err != nil {
		diags.Error(nil, summary, err.Error())
	}
	return state, diags
}

func (s *server) ImportResourceState(
	ctx context.Context, req *proto.ImportResourceStateRequest,
) (*proto.ImportResourceStateResponse, error) {
	t := s.types[req.TypeName]
	state, diags := t.Resource.Import(ctx, req.ID)
	resp := &proto.ImportResourceStateResponse{Diagnostics: diags.protocol()}
	if diags.HasError() {
		return resp, nil
	}
	values, err := t.Block.encode(state.Values)
	resp.ImportedResources = []*proto.ImportedResource{{TypeName: t.Name, State: values, Private: state.Private}}
	return resp, err
}

func (s *server) ReadResource(ctx context.Context, req *proto.ReadResourceRequest) (*proto.ReadResourceResponse, error) {
	t := s.types[req.TypeName]
	current, err := t.Block.decode(req.CurrentState)
	if err != nil {
		return nil, err
	}
	state, diags := t.Resource.Read(ctx, State{current, req.Private})
	resp := &proto.ReadResourceResponse{NewState: req.CurrentState, Private: req.Private, Diagnostics: diags.protocol()}
	if !diags.HasError() {
		resp.Private = state.Private
		resp.NewState, err = t.Block.encode(state.Values)
	}
	return resp, err
}

func (s *server) PlanResourceChange(ctx context.Context, req *proto.PlanResourceChangeRequest) (*proto.PlanResourceChangeResponse, error) {
	t := s.types[req.TypeName]
	prior, priorErr := t.Block.decode(req.PriorState)
	config, configErr := t.Block.decode(req.Config)
	if err := errors.Join(priorErr, configErr); err != nil {
		return nil, err
	}
	if config == nil {
		var diags Diagnostics
		if prior != nil {
			_, diags = t.Resource.Plan(ctx, &Change{Prior: prior, Private: req.PriorPrivate})
		}
		return &proto.PlanResourceChangeResponse{PlannedState: req.ProposedNewState, PlannedPrivate: req.PriorPrivate,
			Diagnostics: diags.protocol()}, nil
	}
	change := &Change{Prior: prior, Planned: config.Clone(), Config: config, Private: req.PriorPrivate}
	t.Block.keepSpelling(change.Planned, prior)
	replacing, diags := t.Resource.Plan(ctx, change)
	planned, err := t.Block.encode(change.Planned)
	resp := &proto.PlanResourceChangeResponse{PlannedState: planned, PlannedPrivate: change.Private, Diagnostics: diags.protocol()}
	// This lifts Terraform's check of this one plan against the configuration. The apply is still held to the plan.
	resp.UnsafeToUseLegacyTypeSystem = t.Block.completesAttribute(change) //nolint:staticcheck // the protocol has no other way
	for _, path := range replacing {
		resp.RequiresReplace = append(resp.RequiresReplace, path.protocol())
	}
	return resp, err
}

func (s *server) ApplyResourceChange(
	ctx context.Context, req *proto.ApplyResourceChangeRequest,
) (*proto.ApplyResourceChangeResponse, error) {
	t := s.types[req.TypeName]
	prior, priorErr := t.Block.decode(req.PriorState)
	planned, plannedErr := t.Block.decode(req.PlannedState)
	config, configErr := t.Block.decode(req.Config)
	if err := errors.Join(priorErr, plannedErr, configErr); err != nil {
		return nil, err
	}
	state, diags := t.Resource.Apply(ctx, &Change{Prior: prior, Planned: planned, Config: config, Private: req.PlannedPrivate})
	values, err := t.Block.encode(state.Values.copied(nil))
	return &proto.ApplyResourceChangeResponse{NewState: values, Private: state.Private, Diagnostics: diags.protocol()}, err
}

// GenerateResourceConfig gives the configuration of an imported resource: its state, without what only the provider sets.
func (s *server) GenerateResourceConfig(
	_ context.Context, req *proto.GenerateResourceConfigRequest,
) (*proto.GenerateResourceConfigResponse, error) {
	t := s.types[req.TypeName]
	state, err := t.Block.decode(req.State)
	if err != nil {
		return nil, err
	}
	t.Block.walk(state, nil, func(a Attribute, in Object, _ Path) {
		if a.Mode == Computed {
			delete(in, a.Name)
		}
	})
	config, err := t.Block.encode(state)
	return &proto.GenerateResourceConfigResponse{Config: config}, err
}
