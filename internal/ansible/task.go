package ansible

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"
)

// The values of the argument state.
const (
	present    = "present"
	absent     = "absent"
	started    = "started"
	stopped    = "stopped"
	restarted  = "restarted"
	current    = "current"
	template   = "template"
	paused     = "paused"
	hibernated = "hibernated"
)

// task holds the arguments that steer the module. Those that are keys of the
// VM's configuration stay in given, and settings.go translates them.
type task struct {
	connection
	documents

	Name, Node, State, Pool string
	VMID                    int

	Clone, Snapname, Target, Storage, Format, Archive string
	NewID                                             int
	Full                                              bool

	Update, Force, Migrate, Purge, SkipLock bool
	UpdateUnsafe                            bool `json:"update_unsafe"`
	AllowRestart                            bool `json:"allow_restart"`
	WithLocalDisks                          bool `json:"with_local_disks"`
	DestroyUnreferencedDisks                bool `json:"destroy_unreferenced_disks"`
	Delete, Revert, Digest, Lock            string
	Template                                *bool
	Timeout                                 int
	DefaultBehavior                         string `json:"proxmox_default_behavior"`

	EFIDisk   *efiDisk   `json:"efidisk0"`
	TPMState  *tpmState  `json:"tpmstate0"`
	FirstBoot *firstBoot `json:"first_boot"`

	given arguments
	// spec is all that the task says about the VM, as for a new one.
	spec vm.Spec
}

func newTask(given arguments) (*task, error) {
	t := &task{given: given}
	if err := given.withDefaults(documentedOptions()).decodeInto(t); err != nil {
		return nil, err
	}
	t.Name = strings.TrimSpace(t.Name)
	if t.Format == "unspecified" {
		t.Format = ""
	}
	var err error
	t.spec, err = t.buildSpec()
	return t, errors.Join(t.contradictions(), err)
}

// id is that of the VM that the task is about, or 0.
func (t *task) id() int {
	if t.Clone != "" {
		return t.NewID
	}
	return t.VMID
}

// home is the node for a new VM, and the first place to look for an existing one.
func (t *task) home() string {
	if t.Clone != "" {
		return cmp.Or(t.Target, t.Node)
	}
	return t.Node
}

func (t *task) in(states ...string) bool { return slices.Contains(states, t.State) }

// describesVM reports a task that says what the VM is made of.
func (t *task) describesVM() bool {
	for _, drive := range t.spec.Drives {
		if drive.Kind == storage.Disk {
			return true
		}
	}
	return t.Clone != "" || t.Archive != ""
}

// creates reports whether a missing VM is made. A slip in the name of a VM that
// is only to be started or updated must not leave an empty one behind.
func (t *task) creates() bool {
	if t.Delete != "" || t.Revert != "" {
		return false
	}
	if t.describesVM() {
		return t.in(present, started, stopped, template)
	}
	return t.State == present && !t.Update && !t.Migrate
}

// awaitsGuest reports whether the task waits for addresses. A bare start returns at once.
func (t *task) awaitsGuest() bool {
	return t.in(started, restarted) && (t.describesVM() || t.hasDocuments() || t.FirstBoot != nil)
}

// vouchesForGuest reports a task whose success says that the guest is configured. Any other must
// not fail on an earlier boot, or the play would never reach the task that mends it.
func (t *task) vouchesForGuest() bool {
	configures := t.hasDocuments() || t.FirstBoot != nil || t.spec.HasCloudInitSettings()
	return t.in(started, restarted) || t.State == present && t.Update && configures
}

func (t *task) makesTemplate() bool { return t.State == template || (t.Template != nil && *t.Template) }

func (t *task) shutdownTimeout() time.Duration { return time.Duration(t.Timeout) * time.Second }

// stepTimeout is 0, for the engine's own limit, unless the task gives a timeout.
// A forced shutdown still has to cut the power once that has passed.
func (t *task) stepTimeout() time.Duration {
	if t.given["timeout"] == nil {
		return 0
	}
	return t.shutdownTimeout() + 15*time.Second
}

// rule is a sentence about the arguments, and whether it applies.
type rule struct {
	applies bool
	text    string
}

func applying(rules []rule) []string {
	var texts []string
	for _, r := range rules {
		if r.applies {
			texts = append(texts, r.text)
		}
	}
	return texts
}

func (t *task) contradictions() error {
	clones, bios := t.Clone != "", t.spec.Options["bios"]
	problems := applying([]rule{
		{t.Name == "" && t.id() == 0 && !clones, "give name or vmid"},
		{t.Name == "" && t.id() == 0 && clones,
			"give name or newid, by which the next run finds the clone; with clone, vmid is the source's id"},
		{clones && t.NewID != 0 && t.NewID == t.VMID,
			"newid equals vmid, which with clone is the source's id: drop vmid to find the source by name"},
		{clones && t.NewID == 0 && t.VMID == 0 && t.Name == t.Clone, "the clone has its source's name: give another name, or newid"},
		{clones && t.Archive != "", "clone and archive exclude each other"},
		{t.Delete != "" && t.Revert != "", "delete and revert exclude each other"},
		{t.Delete+t.Revert != "" && (t.Update || clones), "delete and revert exclude update and clone: use a task for each"},
		{t.Migrate && t.Node == "", "migrate needs node, to which the VM moves"},
		{t.makesTemplate() && t.in(started, restarted, paused, hibernated), fmt.Sprintf("a template cannot be %s", t.State)},
		{t.State == template && t.Template != nil && !*t.Template, "state: template contradicts template: false"},
		{t.EFIDisk != nil && bios != "ovmf" && (bios != "" || (!clones && !t.Update && t.Archive == "")), "efidisk0 needs bios: ovmf"},
		{t.hasDocuments() && t.spec.Options["citype"] == "configdrive2",
			"documents are delivered as nocloud: drop citype, or use cicustom for configdrive2"},
		{t.spec.Options["args"] != "" && !t.isRoot(), "Proxmox takes args from root@pam with a password alone, and from no token"},
		{t.SkipLock && !t.isRoot(), "Proxmox takes skiplock from root@pam with a password alone, and from no token"},
		{t.Lock != "" && !t.isRoot(), "Proxmox takes lock from root@pam with a password alone, and from no token"},
	})
	if problems == nil {
		return nil
	}
	return errors.New(strings.Join(problems, "\n"))
}

// idleArguments warns of each argument that has no effect beside the others.
func (t *task) idleArguments() []string {
	clones, copies := t.Clone != "", t.Clone != "" && t.Full
	return applying([]rule{
		{t.NewID != 0 && !clones, "newid does nothing without clone. The id of any other VM is vmid."},
		{!t.Full && !clones, "full does nothing without clone."},
		{t.Snapname != "" && !clones, "snapname does nothing without clone."},
		{t.Target != "" && !clones, "target does nothing without clone. To move a VM, give node and migrate."},
		{t.Format != "" && !copies, "format does nothing without a full clone."},
		{t.Storage != "" && !copies && t.Archive == "" && !t.usesStorage(),
			"storage does nothing here: there is no full clone, no archive, and no drive without a storage."},
		{t.UpdateUnsafe, "update_unsafe does nothing: update covers disks and NICs, and keeps their volumes and MAC addresses."},
		{t.DefaultBehavior == "compatibility",
			"proxmox_default_behavior does nothing: an option that the task leaves out gets no default. Give each that the VM needs."},
		{t.AllowRestart && !t.Update, "allow_restart does nothing without update."},
		{t.Update && t.in(absent, current), fmt.Sprintf("update does nothing with state: %s.", t.State)},
		{(t.Migrate || t.Delete+t.Revert != "") && t.in(absent, current),
			fmt.Sprintf("migrate, delete and revert do nothing with state: %s.", t.State)},
		{t.Force && !t.in(absent, stopped, restarted) && !t.makesTemplate() && !t.AllowRestart,
			"force does nothing here: the task stops no VM."},
		{t.WithLocalDisks && !t.Migrate, "with_local_disks does nothing without migrate."},
		{(t.Purge || t.DestroyUnreferencedDisks) && t.State != absent,
			"purge and destroy_unreferenced_disks do nothing without state: absent."},
		{(t.SeedStorage != "" || !t.CheckDocuments) && !t.hasDocuments(),
			"seed_storage and check_documents do nothing without a document such as user_data."},
		{t.FirstBoot != nil && t.spec.FirstBoot.Verify == verdict.Auto && t.State != absent && !t.vouchesForGuest() && !t.AllowRestart,
			"first_boot does nothing here: the task boots no VM. Use state: started."},
		{t.OTP != "" && t.Password == "", "api_otp does nothing without api_password."},
	})
}
