package pve

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"path"

	"firstboot/internal/diag"
	"firstboot/internal/pve/pveapi"
)

// blankFile replaces a file that may not be deleted. Proxmox refuses an import file that is much smaller.
var blankFile = make([]byte, 4096)

// upload puts data at a volume id, over whatever is there.
func (e *Engine) upload(ctx context.Context, node, volume string, data []byte) error {
	sum := sha256.Sum256(data)
	file := pveapi.File{
		Content: contentOf(volume), Name: path.Base(volume), SHA256: hex.EncodeToString(sum[:]),
		Data: io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))),
	}
	if err := e.persist(ctx, func() error { return e.api.Upload(ctx, node, storageOf(volume), file) }); err != nil {
		return fmt.Errorf("uploading %s to node %s: %w", volume, node, err)
	}
	return nil
}

func filePath(node, volume string) string {
	return pveapi.Path("nodes", node, "storage", storageOf(volume), "content", volume)
}

// removeFile deletes a seed's file. Where the caller may not, it overwrites the secrets in it.
func (e *Engine) removeFile(ctx context.Context, node, volume string) ([]diag.Message, error) {
	err := e.persist(ctx, func() error { return e.api.Run(ctx, http.MethodDelete, filePath(node, volume), nil) })
	if _, _, forbidden := pveapi.Forbidden(err); !forbidden {
		if err != nil {
			err = fmt.Errorf("deleting %s on node %s: %w", volume, node, err)
		}
		return nil, err
	}
	if err := e.upload(ctx, node, volume, blankFile); err != nil {
		return nil, err
	}
	return []diag.Message{diag.Warningf("A blank file was left behind", "%s on node %s was overwritten with zeros, but not deleted: %s",
		volume, node, e.advise(storageNeed(storageOf(volume), "Datastore.Allocate")))}, nil
}
