package storage

import (
	"context"
	"crypto"
	_ "crypto/md5" // each of these registers its crypto.Hash
	_ "crypto/sha1"
	"crypto/sha256"
	_ "crypto/sha512" // likewise
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
)

// ISO is a file that is downloaded here and uploaded to a storage: an ISO image, or by its name a container's template.
// Unlike a download by the node, that needs no Sys privilege and no route out of the cluster.
type ISO struct {
	URL, Node, Storage, Filename string
	// Checksum is in hex. Without an Algorithm, its length tells which.
	Checksum, Algorithm string
}

// checksumHashes are the algorithms that Proxmox knows, for ISOs and images alike.
var checksumHashes = map[string]crypto.Hash{
	"md5": crypto.MD5, "sha1": crypto.SHA1,
	"sha224": crypto.SHA224, "sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512,
}

var templateName = regexp.MustCompile(`(?i)\.tar(\.(gz|xz|zst|bz2))?$`)

func (i ISO) content() string {
	if templateName.MatchString(i.Filename) {
		return "vztmpl"
	}
	return "iso"
}

// Volume is the file's volume id.
func (i ISO) Volume() string { return i.Storage + ":" + i.content() + "/" + i.Filename }

// Check finds what is wrong without asking anyone.
func (i ISO) Check() error {
	name := strings.ToLower(i.Filename)
	switch {
	case !IsURL(i.URL):
		return errors.New("the URL must begin with https:// or http://")
	case !strings.HasSuffix(name, ".iso") && !strings.HasSuffix(name, ".img") && !templateName.MatchString(name):
		const endings = ".iso or .img, or for a container's template in .tar.zst, .tar.xz, .tar.gz, .tar.bz2 or .tar"
		return fmt.Errorf("the file name %q must end in %s, or Proxmox will refuse it", i.Filename, endings)
	case safeFileName(i.Filename) != i.Filename:
		return fmt.Errorf("the file name %q is one that Proxmox would change: write %q", i.Filename, safeFileName(i.Filename))
	}
	_, _, err := i.checksum()
	return err
}

// checksum returns the sum in lower case, or "" when there is none.
func (i ISO) checksum() (crypto.Hash, string, error) {
	sum := strings.ToLower(strings.TrimSpace(i.Checksum))
	if sum == "" {
		if i.Algorithm != "" {
			return 0, "", errors.New("there is a checksum algorithm but no checksum: set both, or neither")
		}
		return crypto.SHA256, "", nil
	}
	digest, err := hex.DecodeString(sum)
	for name, hash := range checksumHashes {
		if err == nil && len(digest) == hash.Size() && (i.Algorithm == "" || strings.EqualFold(i.Algorithm, name)) {
			return hash, sum, nil
		}
	}
	algorithms := strings.Join(config.SortedKeys(checksumHashes), ", ")
	return 0, "", fmt.Errorf("the checksum does not fit its algorithm: give only its hex digits, and one of %s", algorithms)
}

// ISOExists reports whether the file is on its storage.
func (f *Files) ISOExists(ctx context.Context, i ISO) (bool, error) {
	mark, err := f.fileMark(ctx, i.Node, i.Volume())
	return mark != "", err
}

// PutISO downloads the file, checks it and uploads it. It never overwrites a file.
func (f *Files) PutISO(ctx context.Context, i ISO) error {
	if err := i.Check(); err != nil {
		return err
	}
	survey, err := f.Survey(ctx)
	if err != nil {
		return err
	}
	for _, problem := range []string{survey.NodeProblem(i.Node), survey.StorageProblem(i.Node, i.Storage, i.content())} {
		if problem != "" {
			return errors.New(problem)
		}
	}
	if exists, err := f.ISOExists(ctx, i); err != nil {
		return err
	} else if exists {
		return fmt.Errorf("%s is there already: choose another file name, delete the file, or import it as %s/%[1]s", i.Volume(), i.Node)
	}
	spool, err := os.CreateTemp("", "firstboot-*.iso")
	if err != nil {
		return err
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	file, err := i.download(ctx, spool)
	if err != nil {
		return err
	}
	return f.Retry(ctx, func() error { return f.API.Upload(ctx, i.Node, i.Storage, file) })
}

// download leaves the URL out of its errors, since one may hold a password or a signature.
func (i ISO) download(ctx context.Context, spool *os.File) (file pveapi.File, err error) {
	defer func() {
		if urlErr, ok := errors.AsType[*url.Error](err); ok {
			err = fmt.Errorf("the download failed: %w", urlErr.Err)
		}
	}()
	algorithm, want, err := i.checksum()
	if err != nil {
		return file, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, i.URL, nil)
	if err != nil {
		return file, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return file, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return file, fmt.Errorf("%s answered the download with %s: check the URL", req.URL.Host, resp.Status)
	}
	forUser, forNode := algorithm.New(), sha256.New()
	size, err := io.Copy(io.MultiWriter(spool, forUser, forNode), resp.Body)
	if err != nil {
		return file, fmt.Errorf("the download broke off: %w", err)
	}
	if got := hex.EncodeToString(forUser.Sum(nil)); want != "" && got != want {
		const problem = "the download has the %s checksum %s, not %s, so nothing was uploaded: check the URL and the checksum"
		return file, fmt.Errorf(problem, algorithm, got, want)
	}
	data, sum := io.NewSectionReader(spool, 0, size), hex.EncodeToString(forNode.Sum(nil))
	return pveapi.File{Content: i.content(), Name: i.Filename, Data: data, SHA256: sum}, nil
}

// DeleteISO deletes the file. One that is gone is no error.
func (f *Files) DeleteISO(ctx context.Context, i ISO) error {
	if exists, err := f.ISOExists(ctx, i); err != nil || !exists {
		return err
	}
	return f.Retry(ctx, func() error { return f.API.Run(ctx, http.MethodDelete, FilePath(i.Node, i.Volume()), nil) })
}
