package harness

import (
	"context"
	"fmt"
	"os"

	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/pveapi"
)

// OSTemplate is the template's file that the default cluster has.
const OSTemplate = "local:vztmpl/debian-13.tar.zst"

// BaseLXC is an ordinary container, named ct1, that runs.
const BaseLXC Resource = `resource "proxmox_lxc" "c" {
  hostname        = "ct1"
  target_node     = local.node
  ostemplate      = "` + OSTemplate + `"
  unprivileged    = true
  start           = true
  memory          = 256
  ssh_public_keys = local.key
  features {
    nesting = true
  }
  rootfs {
    storage = local.storage
    size    = "4G"
  }
  network {
    name   = "eth0"
    bridge = local.bridge
    ip     = "192.0.2.10/24"
  }
}
`

// BaseContainer is the same in bpg's dialect.
const BaseContainer Resource = `resource "proxmox_virtual_environment_container" "c" {
  node_name    = local.node
  unprivileged = true
  operating_system {
    template_file_id = "` + OSTemplate + `"
    type             = "debian"
  }
  initialization {
    hostname = "ct1"
    ip_config {
      ipv4 {
        address = "192.0.2.10/24"
      }
    }
    user_account {
      keys = [local.key]
    }
  }
  features {
    nesting = true
  }
  disk {
    datastore_id = local.storage
  }
  network_interface {
    name = "eth0"
  }
}
`

// The addresses of BaseLXC and BaseContainer.
const (
	LXCAddress       = "proxmox_lxc.c"
	ContainerAddress = "proxmox_virtual_environment_container.c"
)

// OnlyContainer returns the container of a name, of which there must be exactly one.
func (p *Proxmox) OnlyContainer(name string) pvelab.ContainerState {
	p.t.Helper()
	containers := p.ContainersNamed(name)
	if len(containers) != 1 {
		p.t.Fatalf("%d containers are named %s, want 1", len(containers), name)
	}
	return containers[0]
}

// ContainerByHand is ByHand for the container of a name.
func (p *Proxmox) ContainerByHand(name, method, subpath string, params ...string) {
	p.t.Helper()
	c := p.OnlyContainer(name)
	_, err := p.Do(method, fmt.Sprintf("/nodes/%s/lxc/%d%s", c.Node, c.ID, subpath), params...)
	if err == nil {
		err = p.Settle(context.WithoutCancel(p.t.Context()))
	}
	if err != nil {
		p.t.Fatal(err)
	}
}

// Fill writes files, each with its own path as its content, into the container of a name.
func (p *Proxmox) Fill(name string, paths ...string) {
	p.t.Helper()
	for _, path := range paths {
		if err := p.WriteContainerFile(p.OnlyContainer(name).ID, path, path); err != nil {
			p.t.Fatal(err)
		}
	}
}

// StillHas asserts that what Fill wrote is where it was.
func (p *Proxmox) StillHas(name string, paths ...string) {
	p.t.Helper()
	for _, path := range paths {
		if content, err := p.ReadContainerFile(p.OnlyContainer(name).ID, path); content != path {
			p.t.Errorf("%s of %s holds %q (%v)", path, name, content, err)
		}
	}
}

// LXC is BaseLXC with the test's id, name, node and address. It skips the test on a real cluster that names no template's file.
func (c *Cluster) LXC() Resource {
	template := OSTemplate
	if onRealCluster() {
		template = os.Getenv("FIRSTBOOT_OS_TEMPLATE")
	}
	if template == "" {
		c.t.Skip("FIRSTBOOT_OS_TEMPLATE is not set")
	}
	return BaseLXC.With(fmt.Sprintf("hostname = %q ; vmid = %d ; target_node = %q ; ostemplate = %q", c.Name, c.VMID, c.Node, template)).
		Replacing("192.0.2.10", c.Address)
}

// ContainerConfig returns the configuration that the test's container runs with.
func (c *Cluster) ContainerConfig() (config map[string]pveapi.Text) {
	c.t.Helper()
	c.get(&config, pveapi.Params{"current": "1"}, "nodes", c.Node, "lxc", c.VMID, "config")
	return config
}

// ContainerPID differs after each start of the test's container, and is 0 when it is off.
func (c *Cluster) ContainerPID() int {
	c.t.Helper()
	var status struct{ PID pveapi.Int }
	c.get(&status, nil, "nodes", c.Node, "lxc", c.VMID, "status", "current")
	return int(status.PID)
}
