package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"firstboot/internal/diag"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/doctor"
	"firstboot/internal/pve/guest"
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
	containers := ct.New(engine.Files)
	vmid, err := findGuest(ctx, name, engine.Engine, containers.Engine)
	if err != nil {
		return nil, err
	}
	if _, err := containers.Locate(ctx, vmid, cluster.Recently()); err == nil {
		return doctor.Container(ctx, containers, vmid)
	}
	return doctor.VM(ctx, engine, vmid)
}

func findGuest(ctx context.Context, name string, engines ...*guest.Engine) (int, error) {
	if vmid, err := strconv.Atoi(name); err == nil {
		return vmid, nil
	}
	var found []guest.Sighted
	for _, engine := range engines {
		seen, err := engine.Search(ctx, name, "", 0)
		if err != nil {
			return 0, err
		}
		found = append(found, seen.Found...)
	}
	if len(found) != 1 {
		return 0, fmt.Errorf("these credentials see %s named %q: give a VMID", plural(len(found), "guest"), name)
	}
	return found[0].VMID, nil
}

func hasProxmoxAddress() bool {
	settings, _ := pveenv.Read(os.Getenv) // a malformed variable is reported on connecting
	return settings.API.URL != ""
}

func connectProxmox() (*vm.Engine, error) {
	settings, err := pveenv.Read(os.Getenv)
	if err != nil {
		return nil, err
	}
	api, err := pveapi.New(settings.API)
	if err != nil {
		return nil, fmt.Errorf("%w.\nSet PM_API_URL, PM_API_TOKEN_ID and PM_API_TOKEN_SECRET, "+
			"or PROXMOX_VE_ENDPOINT and PROXMOX_VE_API_TOKEN, as for the provider", err)
	}
	return vm.New(storage.New(cluster.New(api, cluster.Options{}))), nil
}
