package storage

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

// Stored is an entry in the list of a storage's content.
type Stored struct {
	VolID, Format     string
	Size, CTime, VMID pveapi.Int
}

// Mark tells one writing of a file from another, as far as the API shows: by its size and time. It is "" for no file.
func (s Stored) Mark() string {
	if s.VolID == "" {
		return ""
	}
	return fmt.Sprintf("%d@%d", s.Size, s.CTime)
}

// contentIn is the content type in the id of any file.
func contentIn(volume string) string {
	content, _, _ := strings.Cut(strings.TrimPrefix(volume, Of(volume)+":"), "/")
	return content
}

// List returns what a storage holds of one content type.
func (f *Files) List(ctx context.Context, node, storage, content string) ([]Stored, error) {
	files, err := f.content(ctx, f.Lists.SinceChange(), node, storage, pveapi.Params{"content": content})
	return files, f.Explain(err)
}

func (f *Files) content(ctx context.Context, since time.Time, node, storage string, filter pveapi.Params) ([]Stored, error) {
	return cluster.Get[[]Stored](ctx, f.Lists, since, pveapi.Path("nodes", node, "storage", storage, "content"), filter)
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

// find returns the zero Stored for a volume that is not among those that pass the filter.
func (f *Files) find(ctx context.Context, since time.Time, node, volume string, filter pveapi.Params) (Stored, error) {
	entries, err := f.content(ctx, since, node, Of(volume), filter)
	if i := slices.IndexFunc(entries, func(entry Stored) bool { return entry.VolID == volume }); i >= 0 {
		return entries[i], nil
	}
	return Stored{}, err
}

// findFile looks for a file. A miss is confirmed afresh, since the same run may just have put it there.
func (f *Files) findFile(ctx context.Context, node, volume string) (Stored, error) {
	filter := pveapi.Params{"content": contentIn(volume)}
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

// Look returns the zero Stored for a file that is not there, and ErrUnreachable where that cannot be known.
func (f *Files) Look(ctx context.Context, node, volume string) (file Stored, err error) {
	resources, err := f.Lists.Resources(ctx, cluster.Recently())
	if online, known := cluster.NodesOf(resources)[node]; err == nil && known && !online {
		return file, fmt.Errorf("%s: %w while node %s is offline", volume, cluster.ErrUnreachable, node)
	}
	if err == nil {
		file, err = f.findFile(ctx, node, volume)
	}
	return file, f.Unreachable(volume, err)
}

func (f *Files) fileMark(ctx context.Context, node, volume string) (string, error) {
	file, err := f.Look(ctx, node, volume)
	return file.Mark(), err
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
