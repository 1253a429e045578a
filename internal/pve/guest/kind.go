// Package guest is what virtual machines and containers share: ids and identity, the loop that plans and applies,
// creation and its journal, power, moves, pools, HA and deletion. A Kind says what differs in names, and a Driver the rest.
package guest

import (
	"context"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/storage"
)

// Kind describes virtual machines, or containers.
type Kind struct {
	// Noun is the word for one in messages, and Tool the command that manages it on a node.
	Noun, Tool string
	// Type names it in the API's paths and lists, Service in the HA manager, and Tasks starts the types of its tasks.
	Type, Service, Tasks string
	// NameKey is the key that holds its name, and MigrateTask the type of a migration's task.
	NameKey, MigrateTask string
	// JournalTag keeps its creations apart from those of the other kind.
	JournalTag string
	// SkipsLock says that its calls take skiplock.
	SkipsLock bool
	// Unpacks says that even a guest which is no clone takes long to make, and has no name until then.
	Unpacks bool
	// DisksKeepPaths says that a disk is known by where it is mounted, so that its record outlasts the loss of its slot.
	DisksKeepPaths bool
	// TrustsVolumeIDs says that Proxmox attaches a volume without looking whether it exists.
	TrustsVolumeIDs bool
	// ChecksNICsLate says that while a NIC is unusable, as without its bridge, Proxmox stores each write and then reports an error.
	ChecksNICsLate bool
	// GiveDisk and DeleteDisk are the commands that hand a disk to another guest, and delete it. They take the id and the key.
	GiveDisk, DeleteDisk string

	Keys       config.Table
	IsDrive    func(key string) bool
	ParseDrive func(text string, vmid int) storage.Drive
	// SystemDisk is the slot that the guest boots from, or "".
	SystemDisk func(g *Guest) string
	// Identity tells a guest from the next one with its id, and AnswersTo whether it is the one of which that was recorded.
	Identity  func(g *Guest) string
	AnswersTo func(g *Guest, identity string) bool
	// IdentityName says in messages what that is.
	IdentityName string
	// SeedName names the guest's present cloud-init data, which a verdict is about.
	SeedName func(g *Guest) string
}

// Engine manages the guests of one kind during one run. It is safe for concurrent use.
type Engine struct {
	*cluster.Client
	Files *storage.Files
	Kind  *Kind
}

// NewEngine returns an engine for the cluster that files belongs to. Engines of both kinds can share that.
func NewEngine(files *storage.Files, kind *Kind) *Engine { return &Engine{files.Client, files, kind} }

// Driver is the part of a Run that depends on the kind of guest.
type Driver interface {
	// Plan is pure. Commit and Remember concern the plan that it made last.
	Plan(observed Observed) Plan
	// Commit holds the later plans of the run to what its first one announced.
	Commit()
	// Do carries a step out. It passes one with a shared Action on to that.
	Do(ctx context.Context, step Step) error
	// Remember completes the Record once there are no more steps.
	Remember()
	// Await waits for what a guest has to say after its boot.
	Await(ctx context.Context) error

	// PlanCreation plans a new guest on a node. The template is nil unless one is cloned.
	PlanCreation(ctx context.Context, survey *cluster.Survey, template *Guest, node string) (Creation, error)
	// Prepare comes between that plan and its request, which is not sent if Prepare has set the run's Guest.
	Prepare(ctx context.Context, c Creation, record *Record) error
	// PickUp finds out what the journal does not say of a creation that is taken up again.
	PickUp(ctx context.Context) error

	// NoteDelivery begins the verdict anew if the run has given the guest another seed.
	NoteDelivery()
	// CompleteNotes adds to the notes that the guest keeps after the run.
	CompleteNotes(notes *Notes)
}
