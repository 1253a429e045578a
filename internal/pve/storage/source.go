package storage

import (
	"bufio"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"firstboot/internal/fence"
)

// Source is where a file's bytes come from: a URL, else a local path, else Data.
type Source struct {
	URL, Path, Data string
	// Checksum is that of the bytes as they come, before any unpacking.
	Checksum Checksum
	// ByNode has the node download the URL where it can. That takes Sys.AccessNetwork, and a route out of the cluster.
	ByNode bool
	// Packing is "gz", "bz2", "zst", "xz" or "lzo" for a file that is to be stored unpacked.
	Packing  string
	Insecure bool
	MinTLS   uint16
}

// IsURL tells a file to download from any other.
func IsURL(source string) bool {
	return strings.HasPrefix(source, "https://") || strings.HasPrefix(source, "http://")
}

// RedactURL drops the parts of a URL that can hold credentials.
func RedactURL(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return "the image's URL"
	}
	return parsed.Scheme + "://" + parsed.Host + escapeForProps(parsed.EscapedPath())
}

var escapeForProps = strings.NewReplacer(",", "%2C", "=", "%3D").Replace

// String names the source, without any secret.
func (s Source) String() string {
	switch {
	case s.URL != "":
		return RedactURL(s.URL)
	case s.Path != "":
		return s.Path
	}
	return "the data"
}

// Name is the last part of the URL's path, or of the local one.
func (s Source) Name() string {
	if address, err := url.Parse(s.URL); err == nil && s.URL != "" {
		return path.Base(address.Path)
	}
	return filepath.Base(s.Path)
}

func (s Source) isPacked() bool { return s.Packing != "" || unpackedName(s.Name()) != s.Name() }

// open also returns the length, or -1.
func (s Source) open(ctx context.Context) (io.ReadCloser, int64, error) {
	if s.URL != "" {
		return s.download(ctx)
	} else if s.Path == "" {
		return inMemory{strings.NewReader(s.Data)}, int64(len(s.Data)), nil
	}
	info, err := os.Stat(s.Path)
	if err != nil {
		return nil, 0, err
	} else if !info.Mode().IsRegular() {
		return nil, 0, errors.New("it is not a file")
	}
	file, err := os.Open(s.Path)
	return file, info.Size(), err
}

// inMemory is Data, which may be secret and so touches no disk.
type inMemory struct{ *strings.Reader }

func (inMemory) Close() error { return nil }

// download leaves the URL out of its errors, since one may hold a password or a signature.
func (s Source) download(ctx context.Context) (io.ReadCloser, int64, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL, nil)
	if err != nil {
		return nil, 0, errors.New("the URL is malformed")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: s.Insecure, MinVersion: s.MinTLS}
	// Some servers call a .gz file an encoding, and its checksum is that of the packed bytes.
	transport.DisableCompression, transport.DisableKeepAlives = true, true
	resp, err := (&http.Client{Transport: fence.Downloads(transport)}).Do(req)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	if err != nil {
		return nil, 0, fmt.Errorf("the download failed: %w", err)
	}
	if resp.StatusCode != http.StatusOK {
		resp.Body.Close()
		return nil, 0, fmt.Errorf("%s answered the download with %s: check the URL", req.URL.Host, resp.Status)
	}
	return resp.Body, resp.ContentLength, nil
}

// payload is a file that is whole, verified, and ready for upload.
type payload struct {
	data   *io.SectionReader
	sha256 string
	io.Closer
}

func (p *payload) head() []byte {
	head := make([]byte, headLength)
	n, _ := p.data.ReadAt(head, 0) // a short file has a short head
	return head[:n]
}

// load streams a source once, through the checksum and any unpacking. A local file that needs none is not copied.
func (f *Files) load(ctx context.Context, s Source, unpack bool) (_ *payload, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("reading %s: %w", s, err)
		}
	}()
	body, length, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	meter := f.newMeter(ctx, "reading "+s.String(), length)
	forNode, forUser := sha256.New(), sha256.New()
	var watchers io.Writer = meter
	if s.Checksum.Hex != "" {
		forUser = checksumHashes[s.Checksum.Algorithm].New()
		watchers = io.MultiWriter(meter, forUser)
	}
	incoming := bufio.NewReaderSize(io.TeeReader(body, watchers), len(zeros))
	head, err := incoming.Peek(headLength)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	var content io.Reader = incoming
	packing, isPacked := packingOf(head)
	if isPacked && unpack && err == nil {
		content, err = packing.open(incoming)
	}

	p := &payload{Closer: body}
	file, isLocal := body.(io.ReaderAt)
	switch {
	case err != nil:
	case isLocal && (!isPacked || !unpack):
		length, err = io.Copy(forNode, content)
		p.data = io.NewSectionReader(file, 0, length)
	default:
		defer body.Close()
		err = p.spool(f.TempDir, io.TeeReader(content, forNode))
	}
	if err == nil {
		_, err = io.Copy(io.Discard, incoming) // the checksum also covers what follows the packed data
	}
	if got := hex.EncodeToString(forUser.Sum(nil)); err == nil && s.Checksum.Hex != "" && got != s.Checksum.Hex {
		err = fmt.Errorf("it has the %s checksum %s, not %s, so nothing was uploaded: check the source and the checksum",
			s.Checksum.Algorithm, got, s.Checksum.Hex)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	meter.log()
	p.sha256 = hex.EncodeToString(forNode.Sum(nil))
	return p, nil
}

func (p *payload) spool(dir string, content io.Reader) error {
	s, err := newSpool(dir)
	if err != nil {
		return err
	}
	err = s.fill(content)
	p.data, p.Closer = io.NewSectionReader(s.file, 0, s.size), s
	return err
}

// Digest returns the SHA-256 of a source's bytes.
func (f *Files) Digest(ctx context.Context, s Source) (string, error) {
	p, err := f.load(ctx, s, false)
	if err != nil {
		return "", err
	}
	return p.sha256, p.Close()
}

// SnippetLimit is the length of the longest snippet that Proxmox gives to a guest.
const SnippetLimit = 1 << 20

// Snippet returns a source's verified text, which touches no disk.
func (s Source) Snippet(ctx context.Context) (string, error) {
	body, _, err := s.open(ctx)
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", s, err)
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, SnippetLimit+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("reading %s: %w", s, err)
	case len(text) > SnippetLimit:
		return "", fmt.Errorf("%s is longer than 1 MiB, the most that a snippet for cloud-init may have", s)
	case s.Checksum.Hex == "":
		return string(text), nil
	}
	hash := checksumHashes[s.Checksum.Algorithm].New()
	hash.Write(text)
	if hex.EncodeToString(hash.Sum(nil)) != s.Checksum.Hex {
		return "", fmt.Errorf("%s does not have the checksum that is given for it", s)
	}
	return string(text), nil
}
