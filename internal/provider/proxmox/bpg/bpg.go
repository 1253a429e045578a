package bpg

import (
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/tfkit"
)

const longPrefix = "proxmox_virtual_environment_"

// bothNames are those of a type that bpg also serves under a short one.
func bothNames(kind string) []string { return []string{longPrefix + kind, "proxmox_" + kind} }

// Resources are those that are no guest.
func Resources(cluster *connection.Cluster) []func() resource.Resource {
	all := tfkit.Factories(cluster, fileResource, poolResource)
	for _, name := range bothNames("download_file") {
		all = append(all, func() resource.Resource { return downloadResource(cluster, name) })
	}
	for _, name := range bothNames("pool_membership") {
		all = append(all, func() resource.Resource { return membershipResource(cluster, name) })
	}
	return all
}

// DataSources are all of the dialect's.
func DataSources(cluster *connection.Cluster) (all []func() datasource.DataSource) {
	for _, source := range []struct {
		names []string
		build func(*connection.Cluster) tfkit.Lookup
	}{
		{[]string{longPrefix + "nodes"}, nodesLookup},
		{[]string{longPrefix + "node"}, nodeLookup},
		{[]string{longPrefix + "vms"}, guestsLookup},
		{bothNames("datastores"), datastoresLookup},
		{bothNames("file"), fileLookup},
	} {
		for _, name := range source.names {
			all = append(all, func() datasource.DataSource { return cluster.Lookup(name, source.build(cluster)) })
		}
	}
	return all
}
