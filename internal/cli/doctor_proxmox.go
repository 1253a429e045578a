package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"firstboot/internal/diag"
	"firstboot/internal/pve"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/pveenv"
)

func diagnoseProxmox(ctx context.Context, vm string) ([]diag.Section, error) {
	engine, err := connectProxmox()
	if err != nil {
		return nil, err
	}
	if vm == "" {
		return engine.DiagnoseCluster(ctx)
	}
	vmid, err := findVM(ctx, engine, vm)
	if err != nil {
		return nil, err
	}
	return engine.DiagnoseVM(ctx, vmid)
}

func findVM(ctx context.Context, engine *pve.Engine, vm string) (int, error) {
	if vmid, err := strconv.Atoi(vm); err == nil {
		return vmid, nil
	}
	found, err := engine.Find(ctx, vm, "")
	if err != nil {
		return 0, err
	}
	if len(found) != 1 {
		return 0, fmt.Errorf("these credentials see %s named %q: give a VMID", plural(len(found), "VM"), vm)
	}
	return found[0].VMID, nil
}

func connectProxmox() (*pve.Engine, error) {
	settings, err := pveenv.Read(os.Getenv)
	if err != nil {
		return nil, err
	}
	api, err := pveapi.New(settings.API)
	if err != nil {
		return nil, fmt.Errorf("%w.\nSet PM_API_URL, PM_API_TOKEN_ID and PM_API_TOKEN_SECRET, as for the provider", err)
	}
	return pve.New(api, pve.Options{}), nil
}
