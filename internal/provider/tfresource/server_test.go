package tfresource

import (
	"context"
	"math/big"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"pgregory.net/rapid"
)

func testBlock() *Block {
	texts := tftypes.Map{ElementType: tftypes.String}
	inner := &Block{Attributes: []Attribute{{Name: "size", Type: tftypes.String, Same: strings.EqualFold}, {Name: "env", Type: texts}}}
	return &Block{
		Attributes: []Attribute{
			{Name: "name", Type: tftypes.String},
			{Name: "count", Type: tftypes.Number},
			{Name: "on", Type: tftypes.Bool},
			{Name: "nodes", Type: tftypes.List{ElementType: tftypes.String}},
			{Name: "limits_by_name", Type: tftypes.Map{ElementType: tftypes.Number}},
			{Name: "id", Type: tftypes.String, Mode: Computed},
			{Name: "secret", Type: tftypes.String, Mode: WriteOnly},
		},
		Nested: []Nested{{Name: "disk", Block: inner}, {Name: "limits", Nesting: AsSingle, Block: inner}},
	}
}

// echo plans and applies whatever it is given.
type echo struct{ Resource }

func (echo) Validate(Object) Diagnostics { return nil }

func (echo) Upgrade(_ int64, stored Object) { stored["name"] = stored["label"] }

func (echo) Plan(context.Context, *Change) ([]Path, Diagnostics) { return nil, nil }

func (echo) Apply(_ context.Context, change *Change) (State, Diagnostics) {
	return State{Values: change.Planned}, nil
}

func testServer() tfprotov6.ProviderServer {
	other := &Block{Attributes: []Attribute{{Name: "colour", Type: tftypes.String}}}
	return NewServer(Type{"thing", 1, testBlock(), echo{}}, Type{"other", 3, other, echo{}})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// onWire encodes as the CLI does, which sends write-only values too.
func onWire(object Object) *tfprotov6.DynamicValue {
	block := testBlock()
	block.Attributes[len(block.Attributes)-1].Mode = Optional
	return must(block.encode(object))
}

func TestWireAgreesWithTheReferenceCodec(t *testing.T) {
	block := testBlock()
	kind := block.protocol().ValueType()
	maybe := func(known *rapid.Generator[any]) *rapid.Generator[any] {
		return rapid.OneOf(known, rapid.SampledFrom([]any{nil, Unknown}))
	}
	rapid.Check(t, func(t *rapid.T) {
		mapOf := func(known *rapid.Generator[any]) *rapid.Generator[any] {
			element := rapid.OneOf(known, rapid.SampledFrom([]any{NullElement, Unknown}))
			return rapid.Map(rapid.MapOfN(rapid.String(), element, 0, 20), func(m map[string]any) any { return Object(m) })
		}
		inner := rapid.Custom(func(t *rapid.T) any {
			return Object{"size": rapid.String().Draw(t, "size"), "env": mapOf(rapid.String().AsAny()).Draw(t, "env")}
		})
		list := func(of *rapid.Generator[any]) *rapid.Generator[any] {
			return rapid.Map(rapid.SliceOfN(of, 0, 20), func(items []any) any { return append(List{}, items...) })
		}
		want := Object{"disk": rapid.OneOf(list(inner), rapid.Just(Unknown)).Draw(t, "disk")}
		want.Set("name", maybe(rapid.String().AsAny()).Draw(t, "name"))
		want.Set("count", maybe(rapid.SampledFrom([]any{"0", "-1", "0.5", "0.1", "9007199254740993"})).Draw(t, "count"))
		want.Set("on", maybe(rapid.SampledFrom([]any{"true", "false"})).Draw(t, "on"))
		want.Set("nodes", maybe(list(maybe(rapid.String().AsAny()))).Draw(t, "nodes"))
		want.Set("limits_by_name", maybe(mapOf(rapid.SampledFrom([]any{"1", "0.5"}))).Draw(t, "limits_by_name"))
		want.Set("limits", maybe(inner).Draw(t, "limits"))

		reference := must(must(block.encode(want)).Unmarshal(kind))
		wire := must(tfprotov6.NewDynamicValue(kind, reference))
		if diff := cmp.Diff(want, must(testBlock().decode(&wire))); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestFractionKeepsEveryDigit(t *testing.T) {
	block := testBlock()
	value := must(must(block.encode(Object{"count": "0.1"})).Unmarshal(block.protocol().ValueType()))
	got, _, err := tftypes.WalkAttributePath(value, Path{"count"}.protocol())
	want, _, _ := big.ParseFloat("0.1", 10, 512, big.ToNearestEven)
	if err != nil || !got.(tftypes.Value).Equal(tftypes.NewValue(tftypes.Number, want)) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestPlanKeepsSpellingAndDropsWriteOnlyValues(t *testing.T) {
	resp := must(testServer().PlanResourceChange(t.Context(), &tfprotov6.PlanResourceChangeRequest{
		TypeName:     "thing",
		PriorState:   onWire(Object{"disk": List{Object{"size": "8G"}, Object{"size": "1G"}}}),
		Config:       onWire(Object{"secret": "hunter2", "disk": List{Object{"size": "8g"}, Object{"size": "2g"}, Object{"size": "3g"}}}),
		PriorPrivate: []byte("kept"),
	}))
	want := Object{"disk": List{Object{"size": "8G"}, Object{"size": "2g"}, Object{"size": "3g"}}}
	if diff := cmp.Diff(want, must(testBlock().decode(resp.PlannedState))); diff != "" || string(resp.PlannedPrivate) != "kept" {
		t.Errorf("private is %q; %s", resp.PlannedPrivate, diff)
	}
}

func TestApplyLeavesNothingUnknown(t *testing.T) {
	resp := must(testServer().ApplyResourceChange(t.Context(), &tfprotov6.ApplyResourceChangeRequest{
		TypeName:     "thing",
		PlannedState: onWire(Object{"id": Unknown, "disk": List{Object{"size": Unknown}}}),
	}))
	if diff := cmp.Diff(Object{"disk": List{Object{}}}, must(testBlock().decode(resp.NewState))); diff != "" {
		t.Error(diff)
	}
}

func TestUpgradeDropsWhatHasNoPlace(t *testing.T) {
	stored := &tfprotov6.RawState{JSON: []byte(`{"label": 7, "count": "", "on": 1, "nodes": "a",
		"disk": [{"size": 16, "old": true}], "limits": null}`)}
	resp := must(testServer().UpgradeResourceState(t.Context(),
		&tfprotov6.UpgradeResourceStateRequest{TypeName: "thing", RawState: stored}))
	if diff := cmp.Diff(Object{"name": "7", "on": "true", "disk": List{Object{"size": "16"}}},
		must(testBlock().decode(resp.UpgradedState))); diff != "" {
		t.Error(diff)
	}
}

func TestRefusals(t *testing.T) {
	server, ctx, stored := testServer(), t.Context(), &tfprotov6.RawState{JSON: []byte(`{}`)}
	upgrade := func(version int64, raw *tfprotov6.RawState) []*tfprotov6.Diagnostic {
		req := &tfprotov6.UpgradeResourceStateRequest{TypeName: "thing", Version: version, RawState: raw}
		return must(server.UpgradeResourceState(ctx, req)).Diagnostics
	}
	move := &tfprotov6.MoveResourceStateRequest{SourceTypeName: "other", TargetTypeName: "thing", SourceState: stored}
	validate := &tfprotov6.ValidateResourceConfigRequest{TypeName: "thing", Config: onWire(Object{"secret": "x"})}
	for want, diags := range map[string][]*tfprotov6.Diagnostic{
		"A newer release":  upgrade(2, stored),
		"Terraform 0.11":   upgrade(0, &tfprotov6.RawState{}),
		"cannot become":    must(server.MoveResourceState(ctx, move)).Diagnostics,
		"OpenTofu 1.11 or": must(server.ValidateResourceConfig(ctx, validate)).Diagnostics,
	} {
		if len(diags) != 1 || diags[0].Severity != tfprotov6.DiagnosticSeverityError || !strings.Contains(diags[0].Detail, want) {
			t.Errorf("want one error with %q, got %+v", want, diags)
		}
	}
}

func TestEachTypeHasItsOwnSchemaAndVersion(t *testing.T) {
	server := testServer()
	schemas := must(server.GetProviderSchema(t.Context(), nil)).ResourceSchemas
	if listed := must(server.GetMetadata(t.Context(), nil)).Resources; len(listed) != 2 || schemas["other"].Version != 3 {
		t.Fatalf("got %v and %v", listed, schemas)
	}
	stored := &tfprotov6.RawState{JSON: []byte(`{"colour": "red"}`)}
	resp := must(server.UpgradeResourceState(t.Context(),
		&tfprotov6.UpgradeResourceStateRequest{TypeName: "other", Version: 3, RawState: stored}))
	kind := schemas["other"].ValueType()
	if got := must(resp.UpgradedState.Unmarshal(kind)); !got.Equal(must(stored.Unmarshal(kind))) {
		t.Errorf("got %v", got)
	}
}

func TestStoredMapsAgreeWithTheReferenceCodec(t *testing.T) {
	stored := &tfprotov6.RawState{JSON: []byte(`{"limits_by_name": {}, "disk": [{"env": {"A": "1", "B": null}}, {"env": null}]}`)}
	resp := must(testServer().UpgradeResourceState(t.Context(),
		&tfprotov6.UpgradeResourceStateRequest{TypeName: "thing", Version: 1, RawState: stored}))
	kind := testBlock().protocol().ValueType()
	if got := must(resp.UpgradedState.Unmarshal(kind)); !got.Equal(must(stored.Unmarshal(kind))) {
		t.Errorf("got %v", got)
	}
}
