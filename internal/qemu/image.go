package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// Image returns a cloud image, which the caller must not change. source is a
// path, or a URL that is downloaded once. Without one, a small Debian image is
// built once.
func Image(ctx context.Context, source string, progress Progress) (Disk, error) {
	return Debian13.Image(ctx, source, progress)
}

// A Release is a Debian that can be built. Each has systemd-resolved.
type Release int

const (
	// Debian13 has cloud-init 25.1, which writes for systemd-networkd, and the QEMU guest agent.
	Debian13 Release = iota
	// Debian12 has cloud-init 22.4, netplan and no agent, as Debian's own cloud image does.
	Debian12
)

func (r Release) version() string { return [...]string{Debian13: "13", Debian12: "12"}[r] }

// Image is like the function of that name, but builds this release.
func (r Release) Image(ctx context.Context, source string, progress Progress) (Disk, error) {
	if err := Installed(); err != nil {
		return Disk{}, err
	}
	var path string
	var err error
	switch {
	case source == "":
		create := func(path string) error { return build(ctx, r, path, progress) }
		path, err = Cached(ctx, "debian"+r.version(), buildScript, progress, create)
	case strings.HasPrefix(source, "http://") || strings.HasPrefix(source, "https://"):
		path, err = Cached(ctx, "download", source, progress, func(path string) error { return download(ctx, source, path, progress) })
	default:
		path, err = filepath.Abs(source)
		if err == nil {
			_, err = os.Stat(path)
		}
	}
	if err != nil {
		return Disk{}, fmt.Errorf("no guest image: %w", err)
	}
	return inspectSystem(ctx, path)
}

// inspectSystem refuses what no firmware could boot, such as an archive or a web page.
func inspectSystem(ctx context.Context, path string) (Disk, error) {
	disk, err := Inspect(ctx, path, "")
	if err != nil {
		return Disk{}, err
	}
	bootable, err := disk.Bootable(ctx)
	if err == nil && !bootable {
		err = errors.New("the guest image has no BIOS boot sector: give an unpacked x86-64 cloud image, as qcow2 or raw")
	}
	return disk, err
}

func download(ctx context.Context, source, path string, progress Progress) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source, nil)
	if err != nil {
		return errors.New("its URL is malformed")
	}
	// Credentials and signatures stay out of messages.
	shown := request.URL.Host + request.URL.Path
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("downloading %s: %w", shown, failure.Err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("downloading %s: %s", shown, response.Status)
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	const step = 64 << 20
	progress.Printf("downloading %s, once", shown)
	for done := int64(step); ; done += step {
		if _, err := io.CopyN(file, response.Body, step); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("downloading %s: %w", shown, err)
		}
		progress.Printf("downloaded %d MiB", done>>20)
	}
	if err := file.Close(); err != nil {
		return err
	}
	_, err = inspectSystem(ctx, path)
	return err
}
