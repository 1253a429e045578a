package migrate

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"

	proxmoxprovider "firstboot/internal/provider/proxmox"
	"firstboot/internal/provider/xenorchestra"
)

func TestTheServedTypesAreThoseOfTheProviders(t *testing.T) {
	pve, err := proxmoxprovider.NewServer(t.Context())
	must(t, err)
	servers := map[string]tfprotov6.ProviderServer{"proxmox": pve, "xenorchestra": providerserver.NewProtocol6(xenorchestra.New())()}
	for _, p := range providers {
		schema, err := servers[p.name].GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
		must(t, err)
		for kind, types := range map[string]map[string]*tfprotov6.Schema{
			"resource": schema.ResourceSchemas, "data": schema.DataSourceSchemas,
		} {
			var listed []string
			for _, old := range p.forerunners {
				for _, name := range old.serves[kind] {
					listed = append(listed, p.name+"_"+name)
				}
			}
			slices.Sort(listed)
			if diff := cmp.Diff(slices.Sorted(maps.Keys(types)), listed); diff != "" {
				t.Errorf("%s, %s types (-served +listed):\n%s", p.name, kind, diff)
			}
		}
	}
}
