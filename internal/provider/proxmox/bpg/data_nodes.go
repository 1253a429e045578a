package bpg

import (
	"cmp"
	"context"
	"math"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/pve/cluster"
)

func foundText(description string) schema.Attribute {
	return schema.StringAttribute{Computed: true, Description: description}
}

func foundCount(description string) schema.Attribute {
	return schema.Int64Attribute{Computed: true, Description: description}
}

func foundList(of attr.Type, description string) schema.Attribute {
	return schema.ListAttribute{Computed: true, ElementType: of, Description: description}
}

func neededText(description string) schema.Attribute {
	return schema.StringAttribute{Required: true, Description: description}
}

// column is one fact of each row.
func column[R, T any](rows []R, fact func(R) T) []T {
	facts := make([]T, len(rows))
	for i, row := range rows {
		facts[i] = fact(row)
	}
	return facts
}

func hundredths(fraction float64) float64 { return math.Round(fraction*100) / 100 }

func nodesLookup(c *connection.Cluster) tfkit.Lookup {
	return tfkit.Lookup{
		Description: "The nodes, in order of name, as parallel lists. The figures need `Sys.Audit` on the node.",
		Attributes: map[string]schema.Attribute{
			"id":               foundText("`nodes`."),
			"names":            foundList(types.StringType, "Their names."),
			"online":           foundList(types.BoolType, "Whether each is online."),
			"cpu_count":        foundList(types.Int64Type, "Logical CPUs."),
			"cpu_utilization":  foundList(types.Float64Type, "Their load, from 0 to 1."),
			"memory_available": foundList(types.Int64Type, "All memory, in bytes."),
			"memory_used":      foundList(types.Int64Type, "Memory in use, in bytes."),
			"ssl_fingerprints": foundList(types.StringType, "The fingerprints of their certificates."),
			"support_levels":   foundList(types.StringType, "The levels of their subscriptions."),
			"uptime":           foundList(types.Int64Type, "Seconds since each started."),
		},
		Find: func(ctx context.Context, _ tfkit.Arguments) (tfkit.Facts, error) {
			nodes, err := c.Engine.Nodes(ctx)
			return tfkit.Facts{
				"id":               "nodes",
				"names":            column(nodes, func(n cluster.Node) string { return n.Node }),
				"online":           column(nodes, func(n cluster.Node) bool { return n.Status == "online" }),
				"cpu_count":        column(nodes, func(n cluster.Node) int64 { return int64(cmp.Or(n.MaxCPU, 1)) }),
				"cpu_utilization":  column(nodes, func(n cluster.Node) float64 { return hundredths(n.CPU) }),
				"memory_available": column(nodes, func(n cluster.Node) int64 { return int64(n.MaxMem) }),
				"memory_used":      column(nodes, func(n cluster.Node) int64 { return int64(n.Mem) }),
				"ssl_fingerprints": column(nodes, func(n cluster.Node) string { return n.Fingerprint }),
				"support_levels":   column(nodes, func(n cluster.Node) string { return n.Level }),
				"uptime":           column(nodes, func(n cluster.Node) int64 { return int64(n.Uptime) }),
			}, err
		},
	}
}

func nodeLookup(c *connection.Cluster) tfkit.Lookup {
	return tfkit.Lookup{
		Description: "One node's hardware and load. It needs `Sys.Audit` on the node.",
		Attributes: map[string]schema.Attribute{
			"node_name":        neededText("The node."),
			"id":               foundText("The same name."),
			"cpu_cores":        foundCount("Physical cores."),
			"cpu_count":        foundCount("Logical CPUs."),
			"cpu_sockets":      foundCount("Sockets."),
			"cpu_model":        foundText("The processor's name."),
			"cpu_utilization":  schema.Float64Attribute{Computed: true, Description: "The load, from 0 to 1."},
			"memory_available": foundCount("Free memory, in bytes."),
			"memory_used":      foundCount("Memory in use, in bytes."),
			"memory_total":     foundCount("All memory, in bytes."),
			"uptime":           foundCount("Seconds since it started."),
		},
		Find: func(ctx context.Context, given tfkit.Arguments) (tfkit.Facts, error) {
			status, err := c.Engine.NodeStatus(ctx, given.Text("node_name"))
			cpu, memory := status.CPUInfo, status.Memory
			return tfkit.Facts{
				"id": given["node_name"], "cpu_cores": cpu.Cores, "cpu_count": cpu.CPUs, "cpu_sockets": cpu.Sockets, "cpu_model": cpu.Model,
				"cpu_utilization": hundredths(status.CPU), "uptime": status.Uptime,
				"memory_available": memory.Free, "memory_used": memory.Used, "memory_total": memory.Total,
			}, err
		},
	}
}
