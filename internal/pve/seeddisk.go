package pve

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/pve/pveapi"
)

// SeedDisk is a seed that is stored by itself, for VMs to name as a CD-ROM.
type SeedDisk struct {
	Name, Node, Storage string
	seed.Documents
}

// StoredSeed is a SeedDisk on the cluster.
type StoredSeed struct {
	ID, SHA256 string
	Size       int64
	// Mark is as SeedDiskMark gives it, or "" if it could not be read.
	Mark string
	// KeptPrevious is set when the previous file was left for a VM that has it attached.
	KeptPrevious bool
}

// build always gives the same image for the same disk, so its reports are as secret as its documents.
func (d SeedDisk) build() ([]byte, stamp, []diag.Message, error) {
	plain := userdata.CanonicalDocuments(d.Documents)
	parts := []string{d.Name, string(plain.UserData), string(plain.VendorData), string(plain.MetaData), string(plain.NetworkConfig)}
	proofs, seal := verdict.NewProofs(fingerprint(append(parts, "proofs")...))
	composed, err := userdata.Compose(d.Documents, userdata.Settings{InstanceID: "firstboot-" + fingerprint(parts...)[:20], Boothook: verdict.Reporter(proofs)})
	if err != nil {
		return nil, "", nil, fmt.Errorf("seed disk %s: %w", d.Name, err)
	}
	image := seed.Build(composed.Documents)
	return image, newDiskStamp(composed, image, seal), composed.Warnings("seed disk " + d.Name), nil
}

// placeSeedDisk decides where the disk goes. It is a pure function.
func placeSeedDisk(cluster *Cluster, d SeedDisk, s stamp, tag string) (seedID, []diag.Message) {
	refuse := func(key, summary, problem string) (seedID, []diag.Message) {
		return seedID{}, []diag.Message{diag.Errorf(summary, "For seed disk %s: %s", d.Name, problem).About(key)}
	}
	if problem := cluster.nodeProblem(d.Node); problem != "" {
		return refuse("node", "Unusable node "+d.Node, problem)
	}
	name := "tf-ci-" + safeFileName(d.Name) + tag
	if cluster.storageProblem(d.Node, d.Storage, "iso") == "" {
		return seedID{file: d.Storage + ":iso/" + name + ".iso", stamp: s}, nil
	}
	if problem := cluster.storageProblem(d.Node, d.Storage, "images"); problem != "" {
		return refuse("storage", "Unusable storage "+d.Storage, problem)
	}
	route, err := cluster.SeedRoute(d.Node)
	switch {
	case err != nil:
		return refuse("storage", "The seed cannot be delivered", err.Error())
	case route.Content == "import":
		return seedID{target: d.Storage, node: d.Node, file: route.volume(fmt.Sprintf("%s-%s.raw", name, s)), stamp: s}, nil
	}
	limit := ""
	if route.Pins() {
		limit = ", which blocks migration"
	}
	return seedID{file: route.volume(name + ".iso"), stamp: s}, []diag.Message{diag.Warningf("The seed is an ISO on "+route.Storage.Name,
		"No file can be imported to %s on node %s, so seed disk %s is an ISO on %s%s. %s", d.Storage, d.Node, d.Name, route.Storage.Name, limit, cluster.BetterRoute(d.Node)).About("storage")}
}

func (e *Engine) planSeedDisk(ctx context.Context, d SeedDisk, previous seedID) ([]byte, seedID, []diag.Message, error) {
	image, stamp, warnings, err := d.build()
	if err != nil {
		return nil, seedID{}, nil, err
	}
	e.seedDisks.Store(stamp, &d.Documents)
	cluster, err := e.Survey(ctx)
	if err == nil && cluster.storageProblem(d.Node, d.Storage, "iso") != "" {
		err = e.SurveyRoutes(ctx, cluster, d.Node)
	}
	if err != nil {
		return nil, seedID{}, nil, err
	}
	id, notes := placeSeedDisk(cluster, d, stamp, cmp.Or(previous.tag(), newTag()))
	return image, id, append(warnings, notes...), nil
}

// PreviewSeedDisk says what storing the disk would mean, and writes nothing.
func (e *Engine) PreviewSeedDisk(ctx context.Context, d SeedDisk, previousID string) ([]diag.Message, error) {
	previous, edited := parseSeedID(previousID)
	_, id, notes, err := e.planSeedDisk(ctx, d, previous)
	if err != nil || !edited || id.stamp == "" || previous.stamp == id.stamp {
		return notes, err
	}
	effect := "cloud-init then runs anew, which by default replaces the SSH host keys."
	if previous.stamp == "" {
		effect = "cloud-init then runs anew if instance-id in meta_data has changed."
	} else if previous.stamp.sameInstance(id.stamp) {
		effect = "The instance id is the same, so cloud-init then repeats only what runs at every boot: change instance-id in meta_data for a whole new run."
	}
	return append(notes, diag.Warningf("The new seed takes effect at the next boot", "A VM with seed disk %s gets the new one without a restart. %s", d.Name, effect)), nil
}

// PutSeedDisk stores the disk in a file of its own, and removes that of its previous version on the same node.
func (e *Engine) PutSeedDisk(ctx context.Context, d SeedDisk, previousID string) (StoredSeed, []diag.Message, error) {
	previous, edited := parseSeedID(previousID)
	image, id, notes, err := e.planSeedDisk(ctx, d, previous)
	if err == nil {
		err = diag.Refusal(notes)
	}
	if err != nil {
		return StoredSeed{}, nil, err
	}
	if err := e.upload(ctx, d.Node, id.file, image); err != nil {
		if _, _, forbidden := pveapi.Forbidden(err); id.file != previous.file && !forbidden {
			// The file may have arrived, and nothing would lead to it.
			ctx, cancel := afterwards(ctx)
			defer cancel()
			_ = e.api.Run(ctx, http.MethodDelete, filePath(d.Node, id.file), nil)
		}
		return StoredSeed{}, nil, err
	}
	sum := sha256.Sum256(image)
	stored := StoredSeed{ID: id.String(), SHA256: hex.EncodeToString(sum[:]), Size: int64(len(image))}
	stored.Mark, _ = e.fileMark(ctx, d.Node, id.file) // the next refresh makes up for it
	// The plan has shown the notes so far.
	notes = nil
	if edited && previous.file != id.file {
		if stored.KeptPrevious, notes, err = e.retire(ctx, d.Node, previous); err != nil {
			notes = append(notes, diag.Warningf("An old seed was left behind", "Delete it by hand: %v", err))
		}
	}
	return stored, notes, nil
}

// retire removes a seed disk's file, unless it may be another state's too and a VM needs it to start.
func (e *Engine) retire(ctx context.Context, node string, id seedID) (kept bool, notes []diag.Message, err error) {
	if id.tag() == "" && !id.staged() {
		user, err := e.userOf(ctx, node, id.file)
		if err != nil {
			return false, nil, err
		}
		if user != 0 {
			return true, []diag.Message{diag.Warningf("An old seed was kept", "VM %d may have %s attached, and another state with a disk of this name would use the same file. "+
				"Once no VM needs it, run `pvesm free %[2]s` on node %s.", user, id.file, node)}, nil
		}
	}
	notes, err = e.removeFile(ctx, node, id.file)
	return false, notes, err
}

// userOf returns a VM that has the ISO attached or cannot be read, or 0.
func (e *Engine) userOf(ctx context.Context, node, file string) (int, error) {
	cluster, err := e.Survey(ctx)
	if err != nil {
		return 0, err
	}
	resources, err := e.lists.resources(ctx, e.lists.sinceChange())
	for _, r := range resources {
		if r.Type != "qemu" || r.Node != node && !cluster.Storages[storageOf(file)].Shared {
			continue
		}
		if !cluster.Nodes[r.Node] {
			return int(r.VMID), nil
		}
		// Many disks may ask at once, so the answers are shared.
		config, err := shared[map[string]pveapi.Text](ctx, e.lists, recently(), pveapi.Path("nodes", r.Node, "qemu", int(r.VMID), "config"), pveapi.Params{"current": "1"})
		if err != nil && !pveapi.NoSuchVM(err) {
			return 0, err
		}
		for key, value := range config {
			if IsDriveKey(key) && pveapi.ParseProps(string(value), "file")["file"] == file {
				return int(r.VMID), nil
			}
		}
	}
	return 0, err
}

func mustBeSeedID(id string) (seedID, error) {
	parsed, ok := parseSeedID(id)
	if !ok {
		return parsed, fmt.Errorf("%q is not the id of a seed disk. If a newer firstboot made it, upgrade this one", id)
	}
	return parsed, nil
}

// SeedDiskMark returns a text that changes when the disk's file is written, and "" if that is gone.
func (e *Engine) SeedDiskMark(ctx context.Context, node, id string) (string, error) {
	parsed, err := mustBeSeedID(id)
	if err != nil {
		return "", err
	}
	return e.fileMark(ctx, node, parsed.file)
}

// DeleteSeedDisk removes the disk's file. VMs keep the copies that they imported.
func (e *Engine) DeleteSeedDisk(ctx context.Context, node, id string) ([]diag.Message, error) {
	parsed, err := mustBeSeedID(id)
	if err != nil {
		return nil, err
	}
	_, notes, err := e.retire(ctx, node, parsed)
	return notes, err
}
