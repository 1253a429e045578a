package storage

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

// storedFile is an entry in the list of a storage's content.
type storedFile struct {
	VolID       string
	Size, CTime pveapi.Int
}

func (f *Files) content(ctx context.Context, since time.Time, node, storage string, filter pveapi.Params) ([]storedFile, error) {
	return cluster.Get[[]storedFile](ctx, f.Lists, since, pveapi.Path("nodes", node, "storage", storage, "content"), filter)
}

// Volumes lists the ids of those on a storage that pass the filter.
func (f *Files) Volumes(ctx context.Context, since time.Time, node, storage string, filter pveapi.Params) ([]string, error) {
	entries, err := f.content(ctx, since, node, storage, filter)
	volumes := make([]string, len(entries))
	for i, entry := range entries {
		volumes[i] = entry.VolID
	}
	return volumes, err
}

// find returns the zero storedFile for a volume that is not among those that pass the filter.
func (f *Files) find(ctx context.Context, since time.Time, node, volume string, filter pveapi.Params) (storedFile, error) {
	entries, err := f.content(ctx, since, node, Of(volume), filter)
	if i := slices.IndexFunc(entries, func(entry storedFile) bool { return entry.VolID == volume }); i >= 0 {
		return entries[i], nil
	}
	return storedFile{}, err
}

// findFile looks for an ISO or an import file. A miss is confirmed afresh, since the same run may just have put it there.
func (f *Files) findFile(ctx context.Context, node, volume string) (storedFile, error) {
	filter := pveapi.Params{"content": ContentOf(volume)}
	if file, err := f.find(ctx, f.Lists.SinceChange(), node, volume, filter); file.VolID != "" || err != nil {
		return file, err
	}
	return f.find(ctx, time.Now(), node, volume, filter)
}

// HasVolume looks for a volume among those that pass the filter.
func (f *Files) HasVolume(ctx context.Context, since time.Time, node, volume string, filter pveapi.Params) (bool, error) {
	entry, err := f.find(ctx, since, node, volume, filter)
	return entry.VolID != "", err
}

// SizeOf is that of a guest's volume, or 0 where the storage does not tell.
func (f *Files) SizeOf(ctx context.Context, node, volume string, vmid int) int64 {
	entry, _ := f.find(ctx, f.Lists.SinceChange(), node, volume, pveapi.Params{"vmid": strconv.Itoa(vmid)})
	return int64(entry.Size)
}

// fileMark tells one writing of a file from another, as far as the API shows: by its size and time.
// It is "" for a file that is not there, and ErrUnreachable where that cannot be known.
func (f *Files) fileMark(ctx context.Context, node, volume string) (string, error) {
	resources, err := f.Lists.Resources(ctx, cluster.Recently())
	if online, known := cluster.NodesOf(resources)[node]; err == nil && known && !online {
		return "", fmt.Errorf("%s: %w while node %s is offline", volume, cluster.ErrUnreachable, node)
	}
	var file storedFile
	if err == nil {
		file, err = f.findFile(ctx, node, volume)
	}
	if file.VolID == "" {
		return "", f.Unreachable(volume, err)
	}
	return fmt.Sprintf("%d@%d", file.Size, file.CTime), nil
}

// SurveyFile notes whether a file that a guest needs is missing. What keeps it from being looked for is left to the plan.
func (f *Files) SurveyFile(ctx context.Context, survey *cluster.Survey, node, file string) error {
	if ContentOf(file) == "" || !survey.Nodes[node] || survey.StorageProblem(node, Of(file), ContentOf(file)) != "" {
		return nil
	}
	found, err := f.findFile(ctx, node, file)
	survey.Missing[file] = found.VolID == ""
	return f.Explain(err)
}
