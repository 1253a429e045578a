package storage

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"firstboot/internal/fingerprint"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

// Image is a disk image that a node downloads, and keeps for the next VM.
type Image struct {
	URL, Checksum string
	Route         Route
	// Slot and Size are those of the disk that it fills.
	Slot string
	Size int64
}

// IsURL tells an image to download from a stored one.
func IsURL(source string) bool {
	return strings.HasPrefix(source, "https://") || strings.HasPrefix(source, "http://")
}

// RedactURL drops the parts of a URL that can hold credentials.
func RedactURL(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return "the image's URL"
	}
	return parsed.Scheme + "://" + parsed.Host + strings.NewReplacer(",", "%2C", "=", "%3D").Replace(parsed.EscapedPath())
}

// volumes lists the names that the file may have. Proxmox goes by the extension,
// and an ".img" can be either format. Any file passes for raw, so that comes last.
func (i Image) volumes() (volumes []string) {
	base := path.Base(RedactURL(i.URL))
	formats := []string{"qcow2", "raw"}
	if format := FormatOf(strings.ToLower(base)); format != "" {
		formats = []string{format}
	}
	stem := safeFileName(strings.TrimSuffix(base, path.Ext(base)))
	// With the checksum in the name, a file that exists is one that was verified.
	hash := fingerprint.Of(RedactURL(i.URL), strings.ToLower(i.Checksum))
	for _, format := range formats {
		volumes = append(volumes, i.Route.Volume(fmt.Sprintf("%.80s-%.12s.%s", stem, hash, format)))
	}
	return volumes
}

// FetchImage returns the volume that holds the image on a node, downloading it once for all who ask.
func (f *Files) FetchImage(ctx context.Context, node string, i Image) (volume string, err error) {
	place := node
	if i.Route.Storage.Shared {
		place = ""
	}
	leave, err := f.Exclusive.Enter(ctx, place+i.volumes()[0])
	if err != nil {
		return "", err
	}
	defer leave()

	err = f.Retry(ctx, func() (err error) {
		volume, err = f.findOrDownload(ctx, node, i)
		return err
	})
	if err != nil {
		needs := []cluster.Need{
			cluster.StorageNeed(i.Route.Storage.Name, "Datastore.AllocateTemplate"),
			{Path: "/nodes/" + node, Privilege: "Sys.AccessNetwork"},
		}
		return "", fmt.Errorf("downloading %s on node %s: %w", RedactURL(i.URL), node, f.ExplainStep(ctx, err, needs))
	}

	var file struct{ Size pveapi.Int }
	err = f.API.Get(ctx, FilePath(node, volume), nil, &file)
	if err == nil && i.Size != 0 && int64(file.Size)-i.Size >= AllocationUnit {
		return "", fmt.Errorf("the image %s has %s, and %s is declared with %s: declare %[2]s or more",
			RedactURL(i.URL), pveapi.FormatSize(int64(file.Size)), i.Slot, pveapi.FormatSize(i.Size))
	}
	return volume, nil
}

func (f *Files) findOrDownload(ctx context.Context, node string, i Image) (_ string, err error) {
	for _, volume := range i.volumes() {
		if found, err := f.findFile(ctx, node, volume); found.VolID != "" || err != nil {
			return volume, err
		}
	}
	for _, volume := range i.volumes() {
		params := pveapi.Params{"url": i.URL, "content": "import", "filename": path.Base(volume)}
		if algorithm, sum, ok := strings.Cut(strings.ToLower(i.Checksum), ":"); ok {
			params["checksum-algorithm"], params["checksum"] = algorithm, sum
		}
		err = f.API.Run(ctx, http.MethodPost, pveapi.Path("nodes", node, "storage", Of(volume), "download-url"), params)
		if err == nil || pveapi.Says(err, pveapi.FileIsThere) {
			return volume, nil // the second is another run's download, which ended first
		}
		if !pveapi.Says(err, pveapi.WrongFormat) {
			break
		}
	}
	return "", err
}
