package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

// containerNotes say what a container can be made from, and where. A cluster needs none of it, so nothing here is a fault.
func containerNotes(ctx context.Context, files *storage.Files, survey *cluster.Survey, containers []*guest.Guest) (notes []diag.Message) {
	for _, node := range config.SortedKeys(survey.Nodes) {
		if survey.Nodes[node] {
			notes = append(notes, containerNodeNote(ctx, files, survey, node))
		}
	}
	for _, g := range containers {
		if g.Template {
			notes = append(notes, containerTemplateNote(ctx, files.Client, g))
		}
	}
	limits := "Bind mounts, devices, hook scripts and features other than nesting need root@pam, with a password."
	if survey.Release.AtLeast(9, 0) {
		limits += "\nA privileged container needs Sys.Modify on /."
	}
	if survey.Identity != config.RootOnly {
		notes = append(notes, diag.Infof("The roles below cover unprivileged containers too", "%s", limits))
	}
	return notes
}

func containerNodeNote(ctx context.Context, files *storage.Files, survey *cluster.Survey, node string) diag.Message {
	roots := survey.StoragesWith(node, "rootdir")
	if len(roots) == 0 {
		return diag.Infof(node+": no storage for containers is visible", "One needs rootdir among its content.")
	}
	var templates []string
	for _, name := range survey.StoragesWith(node, "vztmpl") {
		// A caller who may not list the storage is told so under privileges.
		listed, _ := files.Volumes(ctx, cluster.Recently(), node, name, pveapi.Params{"content": "vztmpl"})
		templates = append(templates, listed...)
	}
	slices.Sort(templates)
	summary := node + ": volumes on " + strings.Join(roots, ", ")
	if len(templates) == 0 {
		return diag.Infof(summary, "No template file is visible. `pveam available` on the node lists those that `pveam download` fetches.")
	}
	return diag.Infof(summary, "Template files: %s.", strings.Join(templates, ", "))
}

func containerTemplateNote(ctx context.Context, c *cluster.Client, g *guest.Guest) diag.Message {
	title := fmt.Sprintf("%s on %s: ", g, g.Node)
	if slot := g.FindDrive(func(d storage.Drive) bool { return config.IsHostPath(d.Volume) }); slot != "" {
		return diag.Warningf(title+"cannot be cloned", "Its %s is a path of the host. Remove that, and declare it on each clone.", slot)
	}
	if rights, err := c.Lists.Rights(ctx, cluster.Recently(), "/vms/"+g.ID()); err == nil && !rights["VM.Clone"] {
		return diag.Warningf(title+"cannot be cloned", "%s", c.Advise(cluster.GuestNeed(g.VMID, "VM.Clone")))
	}
	return diag.Message{Summary: title + "usable"}
}

// Container says what keeps a container from starting, or from being reached. It only reads.
func Container(ctx context.Context, e *ct.Engine, vmid int) ([]diag.Section, error) {
	c, err := e.Observe(ctx, guest.Ref{VMID: vmid}, nil)
	if err != nil {
		return nil, err
	}
	survey, err := e.Survey(ctx)
	if err != nil {
		return nil, err
	}
	notes := slices.Concat(leftoverGuests([]*guest.Guest{c.Guest}), mountNotes(ctx, e, survey, c), settingNotes(c))
	return []diag.Section{
		{Title: fmt.Sprintf("%s on %s", c, c.Node), Messages: notes},
		{Title: "The guest", Messages: []diag.Message{addressNote(ctx, e, c)}},
	}, nil
}

func mountNotes(ctx context.Context, e *ct.Engine, survey *cluster.Survey, c *ct.Container) (notes []diag.Message) {
	for _, slot := range config.SortedKeys(c.Attached) {
		drive := c.Attached[slot]
		note := diag.Infof(slot, "%s", c.Option(slot))
		if drive.Kind == storage.Disk && drive.Volume != "" {
			found, err := e.Files.HasVolume(ctx, cluster.Recently(), c.Node, drive.Volume, pveapi.Params{"vmid": c.ID()})
			switch problem := survey.StorageProblem(c.Node, drive.Storage, "rootdir"); {
			case problem != "":
				note = diag.Warningf("The storage of "+slot+" may be unusable", "%s", problem)
			case err == nil && !found:
				const detail = "Node %s does not list %s. Unless VM.Config.Disk is lacking, it is gone, and the next start fails."
				note = diag.Warningf("The volume of "+slot+" is not found", detail, c.Node, drive.Volume)
			}
		}
		notes = append(notes, note)
	}
	unused := c.Unused()
	for _, key := range config.SortedKeys(unused) {
		notes = append(notes, diag.Infof(key, "%s is detached, and keeps its data.", unused[key]))
	}
	return notes
}

func settingNotes(c *ct.Container) (notes []diag.Message) {
	if pending := c.Pending(); len(pending) > 0 {
		const detail = "These apply at its next start: %s. Run `pct reboot %d` on its node."
		notes = append(notes, diag.Warningf("Changes wait for a restart", detail, strings.Join(pending, ", "), c.VMID))
	}
	if c.Option("ostype") == "unmanaged" {
		const detail = "Proxmox writes no network settings, host name, password or keys into it."
		notes = append(notes, diag.Warningf("Its OS type is unmanaged", detail))
	}
	if c.Unprivileged() && c.Fields("features")["nesting"] != "1" {
		notes = append(notes, diag.Infof("Nesting is off", "A systemd newer than 241 may need it to start its services."))
	}
	return notes
}

func addressNote(ctx context.Context, e *ct.Engine, c *ct.Container) diag.Message {
	if c.Power != guest.Running {
		return diag.Warningf("The container is off", "Start it to see its addresses.")
	}
	switch found, known := e.Addresses(ctx, c, guest.AddressWait{IPv4: true, IPv6: true}); {
	case len(found.All) > 0:
		return diag.Infof("It runs", "Its addresses: %s.", strings.Join(found.All, ", "))
	case !known:
		return diag.Warningf("It runs, and its addresses are unknown", "Proxmox VE tells them from 8.1 on.")
	}
	return diag.Warningf("It runs, and has no address", "Give a NIC one, or check DHCP on its bridge and VLAN.")
}
