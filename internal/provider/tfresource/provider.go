package tfresource

import (
	"context"

	proto "github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

// unrouted stands for the calls about data sources, functions and the like. It
// is nil, because the mux sends those only to the server that lists the name.
type unrouted interface{ proto.ProviderServer }

var capabilities = &proto.ServerCapabilities{PlanDestroy: true, MoveResourceState: true, GetProviderSchemaOptional: true}

func (s *server) GetMetadata(context.Context, *proto.GetMetadataRequest) (*proto.GetMetadataResponse, error) {
	resp := &proto.GetMetadataResponse{ServerCapabilities: capabilities}
	for name := range s.types {
		resp.Resources = append(resp.Resources, proto.ResourceMetadata{TypeName: name})
	}
	return resp, nil
}

func (s *server) GetProviderSchema(context.Context, *proto.GetProviderSchemaRequest) (*proto.GetProviderSchemaResponse, error) {
	schemas := map[string]*proto.Schema{}
	for name, t := range s.types {
		schemas[name] = &proto.Schema{Version: t.Version, Block: t.Block.protocol()}
	}
	return &proto.GetProviderSchemaResponse{ServerCapabilities: capabilities, ResourceSchemas: schemas}, nil
}

// The mux sends the calls below to every server, and this one has nothing to add.

func (*server) GetResourceIdentitySchemas(
	context.Context, *proto.GetResourceIdentitySchemasRequest,
) (*proto.GetResourceIdentitySchemasResponse, error) {
	return &proto.GetResourceIdentitySchemasResponse{}, nil
}

func (*server) GetFunctions(context.Context, *proto.GetFunctionsRequest) (*proto.GetFunctionsResponse, error) {
	return &proto.GetFunctionsResponse{}, nil
}

func (*server) ValidateProviderConfig(
	context.Context, *proto.ValidateProviderConfigRequest,
) (*proto.ValidateProviderConfigResponse, error) {
	return &proto.ValidateProviderConfigResponse{}, nil
}

func (*server) ConfigureProvider(context.Context, *proto.ConfigureProviderRequest) (*proto.ConfigureProviderResponse, error) {
	return &proto.ConfigureProviderResponse{}, nil
}

// StopProvider has nothing to add: the gRPC server cancels the calls in progress.
func (*server) StopProvider(context.Context, *proto.StopProviderRequest) (*proto.StopProviderResponse, error) {
	return &proto.StopProviderResponse{}, nil
}
