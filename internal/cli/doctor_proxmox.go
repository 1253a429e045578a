package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"firstboot/internal/diag"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/doctor"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/pveenv"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"
)

func diagnoseProxmox(ctx context.Context, name string) ([]diag.Section, error) {
	engine, err := connectProxmox()
	if err != nil {
		return nil, err
	}
	if name == "" {
		return doctor.Cluster(ctx, engine)
	}
	vmid, err := findVM(ctx, engine, name)
	if err != nil {
		return nil, err
	}
	return doctor.VM(ctx, engine, vmid)
}

func findVM(ctx context.Context, engine *vm.Engine, name string) (int, error) {
	if vmid, err := strconv.Atoi(name); err == nil {
		return vmid, nil
	}
	seen, err := engine.Search(ctx, name, "", 0)
	found := seen.Found
	if err != nil {
		return 0, err
	}
	if len(found) != 1 {
		return 0, fmt.Errorf("these credentials see %s named %q: give a VMID", plural(len(found), "VM"), name)
	}
	return found[0].VMID, nil
}

func connectProxmox() (*vm.Engine, error) {
	settings, err := pveenv.Read(os.Getenv)
	if err != nil {
		return nil, err
	}
	api, err := pveapi.New(settings.API)
	if err != nil {
		return nil, fmt.Errorf("%w.\nSet PM_API_URL, PM_API_TOKEN_ID and PM_API_TOKEN_SECRET, as for the provider", err)
	}
	return vm.New(storage.New(cluster.New(api, cluster.Options{}))), nil
}
