// Package storage puts files, images and seeds on a cluster's storages, and reads the volumes that guests name.
package storage

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"firstboot/internal/diag"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

// Files reaches the storages of one cluster during one run.
type Files struct {
	*cluster.Client
	// seedDisks holds the documents of those built in this run, by stamp, to keep them out of guests' quoted output.
	seedDisks sync.Map
}

// New returns the files of a cluster.
func New(client *cluster.Client) *Files { return &Files{Client: client} }

var fileVolume = regexp.MustCompile(`^[^:/]+:(iso|import)/[^/]+$`)

// ContentOf is the content type of an ISO or an import file, and "" for other volumes.
func ContentOf(volume string) string {
	if match := fileVolume.FindStringSubmatch(volume); match != nil {
		return match[1]
	}
	return ""
}

// blankFile replaces a file that may not be deleted. Proxmox refuses an import file that is much smaller.
var blankFile = make([]byte, 4096)

// Upload puts data at a volume id, over whatever is there.
func (f *Files) Upload(ctx context.Context, node, volume string, data []byte) error {
	sum := sha256.Sum256(data)
	file := pveapi.File{
		Content: ContentOf(volume), Name: path.Base(volume), SHA256: hex.EncodeToString(sum[:]),
		Data: io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))),
	}
	if err := f.Retry(ctx, func() error { return f.API.Upload(ctx, node, Of(volume), file) }); err != nil {
		return fmt.Errorf("uploading %s to node %s: %w", volume, node, err)
	}
	return nil
}

// fileMark tells one writing of a file from another, as far as the API shows: by its size and time.
// It is "" for a file that is not there, and ErrUnreachable where that cannot be known.
func (f *Files) fileMark(ctx context.Context, node, volume string) (string, error) {
	resources, err := f.Lists.Resources(ctx, cluster.Recently())
	if online, known := cluster.NodesOf(resources)[node]; err == nil && known && !online {
		return "", fmt.Errorf("%s: %w while node %s is offline", volume, cluster.ErrUnreachable, node)
	}
	// A miss is confirmed afresh, since the same run may just have put it there.
	for _, since := range []time.Time{f.Lists.SinceChange(), time.Now()} {
		var files []storedFile
		if err == nil {
			files, err = f.content(ctx, since, node, Of(volume), pveapi.Params{"content": ContentOf(volume)})
		}
		for _, file := range files {
			if file.VolID == volume {
				return fmt.Sprintf("%d@%d", file.Size, file.CTime), nil
			}
		}
	}
	return "", f.Unreachable(volume, err)
}

// FilePath is that of a volume in the API.
func FilePath(node, volume string) string {
	return pveapi.Path("nodes", node, "storage", Of(volume), "content", volume)
}

// Remove deletes a seed's file. Where the caller may not, it overwrites the secrets in it.
func (f *Files) Remove(ctx context.Context, node, volume string) ([]diag.Message, error) {
	err := f.Retry(ctx, func() error { return f.API.Run(ctx, http.MethodDelete, FilePath(node, volume), nil) })
	if !pveapi.Forbidden(err) {
		if err != nil {
			err = fmt.Errorf("deleting %s on node %s: %w", volume, node, err)
		}
		return nil, err
	}
	if err := f.Upload(ctx, node, volume, blankFile); err != nil {
		return nil, err
	}
	return []diag.Message{diag.Warningf("A blank file was left behind", "%s on node %s was overwritten with zeros, but not deleted: %s",
		volume, node, f.Advise(cluster.StorageNeed(Of(volume), "Datastore.Allocate")))}, nil
}

// hasFile reports whether a storage holds an ISO or an import file. A miss is
// confirmed afresh, since the same run may just have put it there.
func (f *Files) hasFile(ctx context.Context, node, volume string) (bool, error) {
	filter := pveapi.Params{"content": ContentOf(volume)}
	if found, err := f.HasVolume(ctx, f.Lists.SinceChange(), node, volume, filter); found || err != nil {
		return found, err
	}
	return f.HasVolume(ctx, time.Now(), node, volume, filter)
}

// HasVolume looks for a volume among those that pass the filter.
func (f *Files) HasVolume(ctx context.Context, since time.Time, node, volume string, filter pveapi.Params) (bool, error) {
	volumes, err := f.Volumes(ctx, since, node, Of(volume), filter)
	return slices.Contains(volumes, volume), err
}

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

// SurveyFile notes whether a file that a guest needs is missing. What keeps it from being looked for is left to the plan.
func (f *Files) SurveyFile(ctx context.Context, survey *cluster.Survey, node, file string) error {
	if ContentOf(file) == "" || !survey.Nodes[node] || survey.StorageProblem(node, Of(file), ContentOf(file)) != "" {
		return nil
	}
	found, err := f.hasFile(ctx, node, file)
	survey.Missing[file] = !found
	return f.Explain(err)
}

// SizeOf is that of a guest's volume, or 0 where the storage does not tell.
func (f *Files) SizeOf(ctx context.Context, node, volume string, vmid int) int64 {
	listed, _ := f.content(ctx, f.Lists.SinceChange(), node, Of(volume), pveapi.Params{"vmid": strconv.Itoa(vmid)})
	for _, entry := range listed {
		if entry.VolID == volume {
			return int64(entry.Size)
		}
	}
	return 0
}
