package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/doctor"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"

	"firstboot/internal/diag"
	"firstboot/internal/pve/pveapi"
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
	insecure, ok := pveapi.ParseBool(cmp.Or(strings.TrimSpace(os.Getenv("PM_TLS_INSECURE")), "false"))
	if !ok {
		return nil, fmt.Errorf("PM_TLS_INSECURE is %q: write true or false", os.Getenv("PM_TLS_INSECURE"))
	}
	headers, err := pveapi.ParseHeaders(os.Getenv("PM_HTTP_HEADERS"))
	if err != nil {
		return nil, fmt.Errorf("PM_HTTP_HEADERS: %w", err)
	}
	api, err := pveapi.New(pveapi.Config{
		URL: os.Getenv("PM_API_URL"), TokenID: os.Getenv("PM_API_TOKEN_ID"), TokenSecret: os.Getenv("PM_API_TOKEN_SECRET"),
		User: os.Getenv("PM_USER"), Password: os.Getenv("PM_PASS"), OTP: os.Getenv("PM_OTP"),
		Insecure: insecure, CAFile: os.Getenv("PM_CA_FILE"), Proxy: os.Getenv("PM_PROXY"), Headers: headers,
	})
	if err != nil {
		return nil, fmt.Errorf("%w.\nSet PM_API_URL, PM_API_TOKEN_ID and PM_API_TOKEN_SECRET, as for the provider", err)
	}
	return vm.New(storage.New(cluster.New(api, cluster.Options{}))), nil
}
