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
	"time"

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

// fileMark tells one writing of a file from another, as far as the API shows: by its size and time.
// It is "" for a file that is not there, and ErrUnreachable where that cannot be known.
func (e *Engine) fileMark(ctx context.Context, node, volume string) (string, error) {
	resources, err := e.lists.resources(ctx, recently())
	if online, known := nodesOf(resources)[node]; err == nil && known && !online {
		return "", fmt.Errorf("%s: %w while node %s is offline", volume, ErrUnreachable, node)
	}
	// A miss is confirmed afresh, since the same run may just have put it there.
	for _, since := range []time.Time{e.lists.sinceChange(), time.Now()} {
		var files []storedFile
		if err == nil {
			files, err = e.lists.content(ctx, since, node, storageOf(volume), pveapi.Params{"content": contentOf(volume)})
		}
		for _, file := range files {
			if file.VolID == volume {
				return fmt.Sprintf("%d@%d", file.Size, file.CTime), nil
			}
		}
	}
	return "", e.unreachable(volume, err)
}

// unreachable marks a failure to read a thing that may well exist.
func (e *Engine) unreachable(what string, err error) error {
	if _, _, forbidden := pveapi.Forbidden(err); forbidden || pveapi.Unanswered(err) || pveapi.Says(err, "is not online", "unable to activate", "hostname lookup") {
		return fmt.Errorf("%s: %w: %w", what, ErrUnreachable, e.Explain(err))
	}
	return err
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
