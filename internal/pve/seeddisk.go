package pve

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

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
}

// build always gives the same image for the same disk, so its reports are as secret as its documents.
func (d SeedDisk) build() ([]byte, stamp, []diag.Message, error) {
	parts := []string{d.Name, string(d.UserData), string(d.VendorData), string(d.MetaData), string(d.NetworkConfig)}
	proofs, seal := verdict.NewProofs(fingerprint(append(parts, "proofs")...))
	composed, err := userdata.Compose(d.Documents, userdata.Settings{InstanceID: "firstboot-" + fingerprint(parts...)[:20], Boothook: verdict.Reporter(proofs)})
	if err != nil {
		return nil, "", nil, fmt.Errorf("seed disk %s: %w", d.Name, err)
	}
	image := seed.Build(composed.Documents)
	return image, newDiskStamp(composed, image, seal), composed.Warnings("seed disk " + d.Name), nil
}

// placeSeedDisk decides where the disk goes. It is a pure function.
func placeSeedDisk(cluster *Cluster, d SeedDisk, s stamp) (seedID, []diag.Message) {
	refuse := func(key, summary, problem string) (seedID, []diag.Message) {
		return seedID{}, []diag.Message{diag.Errorf(summary, "For seed disk %s: %s", d.Name, problem).About(key)}
	}
	if problem := cluster.nodeProblem(d.Node); problem != "" {
		return refuse("node", "Unusable node "+d.Node, problem)
	}
	name := "tf-ci-" + safeFileName(d.Name)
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

func (e *Engine) planSeedDisk(ctx context.Context, d SeedDisk) ([]byte, seedID, []diag.Message, error) {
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
	id, notes := placeSeedDisk(cluster, d, stamp)
	return image, id, append(warnings, notes...), nil
}

// PreviewSeedDisk says what storing the disk would mean, and writes nothing.
func (e *Engine) PreviewSeedDisk(ctx context.Context, d SeedDisk, previousID string) ([]diag.Message, error) {
	_, id, notes, err := e.planSeedDisk(ctx, d)
	previous, edited := parseSeedID(previousID)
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

// PutSeedDisk stores the disk, and removes the file of its previous version.
func (e *Engine) PutSeedDisk(ctx context.Context, d SeedDisk, previousID string) (StoredSeed, []diag.Message, error) {
	image, id, notes, err := e.planSeedDisk(ctx, d)
	if err == nil {
		err = diag.Refusal(notes)
	}
	if err == nil {
		err = e.upload(ctx, d.Node, id.file, image)
	}
	if err != nil {
		return StoredSeed{}, nil, err
	}
	notes = nil // the plan has shown them
	if previous, ok := parseSeedID(previousID); ok && previous.file != id.file {
		if notes, err = e.removeFile(ctx, d.Node, previous.file); err != nil {
			notes = append(notes, diag.Warningf("An old seed was left behind", "Delete it by hand: %v", err))
		}
	}
	sum := sha256.Sum256(image)
	return StoredSeed{ID: id.String(), SHA256: hex.EncodeToString(sum[:]), Size: int64(len(image))}, notes, nil
}

func seedFile(id string) (string, error) {
	parsed, ok := parseSeedID(id)
	if !ok {
		return "", fmt.Errorf("%q is not the id of a seed disk", id)
	}
	return parsed.file, nil
}

// SeedDiskExists reports whether the disk's file is still there.
func (e *Engine) SeedDiskExists(ctx context.Context, node, id string) (bool, error) {
	file, err := seedFile(id)
	if err != nil {
		return false, err
	}
	resources, err := e.lists.resources(ctx, recently())
	if online, known := nodesOf(resources)[node]; err != nil || (known && !online) {
		if err == nil {
			err = fmt.Errorf("%s: %w while node %s is offline", file, ErrUnreachable, node)
		}
		return false, err
	}
	found, err := e.lists.hasFile(ctx, node, file)
	if _, _, forbidden := pveapi.Forbidden(err); forbidden || pveapi.Unanswered(err) || pveapi.Says(err, "is not online", "unable to activate") {
		err = fmt.Errorf("%s: %w: %w", file, ErrUnreachable, e.Explain(err))
	}
	return found, err
}

// DeleteSeedDisk removes the disk's file. VMs keep the copies that they imported.
func (e *Engine) DeleteSeedDisk(ctx context.Context, node, id string) ([]diag.Message, error) {
	file, err := seedFile(id)
	if err != nil {
		return nil, err
	}
	return e.removeFile(ctx, node, file)
}
