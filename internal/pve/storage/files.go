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
	"sync"

	"firstboot/internal/diag"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

// Files reaches the storages of one cluster during one run.
type Files struct {
	*cluster.Client
	// TempDir, if set, is where a file waits between its download and its upload.
	TempDir string
	// seedDisks holds the documents of those built in this run, by stamp, to keep them out of guests' quoted output.
	seedDisks sync.Map
}

// New returns the files of a cluster.
func New(client *cluster.Client) *Files { return &Files{Client: client} }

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

// FilePath is that of a volume in the API.
func FilePath(node, volume string) string {
	return pveapi.Path("nodes", node, "storage", Of(volume), "content", volume)
}

// Remove deletes a seed's file. Where the caller may not, it overwrites the secrets in it.
func (f *Files) Remove(ctx context.Context, node, volume string) ([]diag.Message, error) {
	err := f.Retry(ctx, func() error { return f.API.Run(ctx, http.MethodDelete, FilePath(node, volume), nil) })
	if err == nil {
		return nil, nil
	} else if !pveapi.Forbidden(err) {
		return nil, fmt.Errorf("deleting %s on node %s: %w", volume, node, err)
	}
	if err := f.Upload(ctx, node, volume, blankFile); err != nil {
		return nil, err
	}
	return []diag.Message{diag.Warningf("A blank file was left behind", "%s on node %s was overwritten with zeros, but not deleted: %s",
		volume, node, f.Advise(cluster.StorageNeed(Of(volume), "Datastore.Allocate")))}, nil
}
