package ansible

import (
	"errors"
	"strings"

	"firstboot/internal/pve/ct"
)

// containerTask holds the arguments that steer proxmox. Those that are keys of the
// container's configuration stay in given, and container_settings.go translates them.
type containerTask struct {
	task

	Hostname, OSTemplate, Storage, Disk string
	Clone                               int
	CloneType                           string `json:"clone_type"`
	IPAddress                           string `json:"ip_address"`
	Delete                              []string
	Netif, Mounts                       map[string]string
	DiskVolume                          *volume  `json:"disk_volume"`
	MountVolumes                        []volume `json:"mount_volumes"`

	// spec is all that the task says about the container, as for a new one.
	spec ct.Spec
}

func newContainerTask(given arguments) (*containerTask, error) {
	t := &containerTask{task: task{given: given}}
	if err := given.withDefaults(containerModule.options).decodeInto(t); err != nil {
		return nil, err
	}
	t.Hostname, t.OSTemplate, t.Disk = strings.TrimSpace(t.Hostname), strings.TrimSpace(t.OSTemplate), strings.TrimSpace(t.Disk)
	var err error
	t.spec, err = t.buildSpec()
	return t, errors.Join(t.contradictions(), err)
}

// hasSource reports a task that says what the container is made from.
func (t *containerTask) hasSource() bool { return t.Clone != 0 || t.OSTemplate != "" }

// insistsOnUpdate tells an update that the task asks for from the default.
func (t *containerTask) insistsOnUpdate() bool { return t.given["update"] == true }

// updates reports whether an existing container is reconfigured. By default, a task that is only about the power does not.
func (t *containerTask) updates() bool {
	return t.insistsOnUpdate() || t.Update && (t.State == present || t.hasSource())
}

func (t *containerTask) target() target {
	return target{
		name: t.Hostname, id: t.VMID, idArgument: "vmid", place: t.Node, source: t.Clone, clones: t.Clone != 0,
		creates: t.hasSource() && t.in(present, started, stopped, template), sources: "ostemplate or clone",
		harmless: t.in(present, started) && !t.updates(), unprotect: "delete: [protection]",
	}
}

func (t *containerTask) contradictions() error {
	return broken([]rule{
		{t.Hostname == "" && t.VMID == 0, "give hostname or vmid"},
		{t.Clone != 0 && t.OSTemplate != "", "clone and ostemplate exclude each other"},
		{t.Clone != 0 && t.Clone == t.VMID, "vmid equals clone: vmid is the id of the new container, and clone that of its source"},
		{t.Disk != "" && t.DiskVolume != nil, "disk and disk_volume exclude each other"},
	})
}

// idleArguments warns of each argument that has no effect beside the others.
func (t *containerTask) idleArguments() []string {
	root := t.spec.Drives[rootSlot]
	return append(applying([]rule{
		{t.IPAddress != "", "ip_address does nothing: it was for OpenVZ. Give the address in netif, as in ip=192.0.2.10/24."},
		{t.CloneType != opportunistic && t.Clone == 0, "clone_type does nothing without clone."},
		{t.Storage != "" && t.Clone == 0 && root.Storage != "" && root.Storage != t.Storage && !t.mountsUseStorage(),
			"storage does nothing here: each volume names its own."},
		{t.AllowRestart && !t.updates(), "allow_restart does nothing without update."},
		{t.State == absent && (t.insistsOnUpdate() || len(t.Delete) > 0), "update and delete do nothing with state: absent."},
		{t.Force && t.in(present, started) && !t.AllowRestart && !t.hasSource(), "force does nothing here: the task stops no container."},
	}), t.task.idleArguments()...)
}
