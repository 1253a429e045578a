// Package telmate serves the resources of every generation of Telmate's provider.
//
// proxmox_vm_qemu is driven by one table (args*.go), which package binding ties to
// a configuration or a state. The rest is what a table cannot say: spec.go builds the
// engine's Spec, refresh.go shows a VM to the table, and plan.go works out the outputs.
package telmate

import (
	"firstboot/internal/diag"
	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/proxmox/vmkit"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/config"
)

// VM is proxmox_vm_qemu.
func VM(cluster *connection.Cluster) tfresource.Type {
	vm := &vmResource{}
	vm.Resource = vmkit.New(vm, vmSection(), "vmid", cluster, Spelling)
	return tfresource.Type{Name: "proxmox_vm_qemu", Version: 1, Block: vm.Table.Compile(config.VM.Default), Resource: vm}
}

// Spelling gives the engine's terms in Telmate's names.
var Spelling = tfkit.Spelling(diag.Spelling{
	diag.AgentOn:         "agent = 1",
	diag.AllowRestart:    "automatic_reboot = true",
	diag.CopyLocalDisks:  "with_local_disks",
	diag.Seed:            "cloud_init",
	diag.UserDataVersion: "user_data_wo_version",
	diag.CAFile:          "pm_ca_file or PM_CA_FILE",
	diag.SkipTLSCheck:    "pm_tls_insecure",
})

func describe(err error) string { return Spelling.Text(err.Error()) }
