package pvelab

import (
	"bufio"
	"cmp"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

func (c *call) downloadFile() (any, error) {
	st, err := c.storageOn(c.node, c.text("storage"))
	if err := cmp.Or(c.checkContentKnown(), err); err != nil {
		return nil, err
	}
	name, err := c.newFileName(st)
	if err := cmp.Or(
		refuseIf(!st.files, "can't upload to storage type '%s', not a file based storage!", st.Type),
		refuseIf(!st.holds(c.text("content")), "storage '%s' is not configured for content-type '%s'", st.Name, c.text("content")),
		err,
	); err != nil {
		return nil, err
	}
	return c.forkToWrite("download", path.Base(name.name), name.directoryOn(c.node), func(c *call) error { return c.download(name) })
}

func (c *call) download(name volumeName) error {
	if c.text("compression") != "" && name.content != "iso" {
		return refuse("decompression not supported for %s", name.content)
	}
	c.logf("downloading %s to %s", c.text("url"), name.path())
	if old := name.on(c.node); old != nil {
		if c.text("checksum") == "" {
			return refuse("refusing to override existing file '%s'", name.path())
		}
		if err := c.verifyChecksum(old.open); err != nil {
			return refuse("%v, aborting", err)
		}
		c.logf("calculating checksum of existing file...OK, got correct file already, no need to download")
		return nil
	}
	if err := c.work(c.timing.Upload / 2); err != nil {
		return err
	}
	if !c.task.destination.open() {
		c.logf("%s.tmp_dwnl.%d: No such file or directory", name.path(), c.task.pid)
		return refuse("download failed: exit code 1")
	}
	file, err := c.fetch()
	if err != nil {
		return err
	}
	if err := cmp.Or(c.sleep(c.timing.Upload/2), c.verifyChecksum(file.open)); err != nil {
		return err
	}
	if err := c.unlocked(func() (err error) {
		file, err = decompress(file, c.text("compression"))
		return err
	}); err != nil {
		return err
	}
	if err := c.storeFile(c.node, name, file.size, file.open); err != nil {
		return within("failed to verify file: ", errUnreadable(name.path()+".tmp_dwnl", name.format, err))
	}
	c.logf("download of '%s' to '%s' finished", c.text("url"), name.path())
	return nil
}

func (c *call) requestURL(method string) (*http.Response, error) {
	client := http.Client{Transport: &http.Transport{
		DialContext:        dialLoopback,
		DisableKeepAlives:  true,
		DisableCompression: true,
		TLSClientConfig:    &tls.Config{InsecureSkipVerify: c.text("verify-certificates") == "0"},
	}}
	request, err := http.NewRequestWithContext(c.ctx, method, c.text("url"), nil)
	if err != nil {
		return nil, err
	}
	return client.Do(request)
}

// fetch fails with the exit codes of wget, and logs the cause.
func (c *call) fetch() (file *spooled, err error) {
	exitCode := 4
	if err := c.unlocked(func() error {
		response, err := c.requestURL(http.MethodGet)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			exitCode = 8
			return fmt.Errorf("ERROR %s", response.Status)
		}
		file, err = spool(response.Body)
		return err
	}); err != nil {
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			exitCode = 5
		}
		c.logf("%v", err)
		return nil, refuse("download failed: exit code %d", exitCode)
	}
	return file, nil
}

// loopbackAddress judges a host as it is written, so that not even a name lookup leaves the machine.
func loopbackAddress(host string) (netip.Addr, bool) {
	if host == "localhost" {
		host = "127.0.0.1"
	}
	ip, _ := netip.ParseAddr(host)
	return ip, ip.IsLoopback()
}

func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address)
	ip, allowed := loopbackAddress(host)
	if !allowed {
		return nil, fmt.Errorf("the lab downloads from loopback addresses alone, not from %s", address)
	}
	return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(ip.String(), port))
}

func decompress(file *spooled, compression string) (*spooled, error) {
	packed := io.NewSectionReader(file.file, 0, file.size)
	switch compression {
	case "":
		return file, nil
	case "bz2":
		return spool(bzip2.NewReader(packed))
	case "gz":
		unpacked, err := gzip.NewReader(packed)
		if err != nil {
			return nil, err
		}
		return spool(unpacked)
	case "zst":
		return runZstd(file)
	}
	return nil, refuse("the lab unpacks gz, bz2 and zst, not %s", compression)
}

// runZstd does as Debian's zstd, which goes by the first bytes and also reads gzip and xz.
func runZstd(file *spooled) (*spooled, error) {
	packed := bufio.NewReader(io.NewSectionReader(file.file, 0, file.size))
	switch magic, _ := packed.Peek(2); string(magic) {
	case "\x1f\x8b":
		return decompress(file, "gz")
	case "\xfd7":
		unpacked, err := xz.NewReader(packed)
		if err != nil {
			return nil, err
		}
		return spool(unpacked)
	}
	unpacked, err := zstd.NewReader(packed)
	if err != nil {
		return nil, err
	}
	defer unpacked.Close()
	return spool(unpacked)
}

// servedImage is the cloud image, offered over plain HTTP as a distribution would.
type servedImage struct{ url, checksum string }

func (s *Server) openImage() (io.ReadCloser, error) { return s.runtime.ImageFile() }

func (s *Server) serveImage(name string) error {
	sum, err := checksum("sha256", s.openImage)
	if err != nil {
		return err
	}
	listener, err := listenOnLoopback()
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/"+name {
			http.NotFound(w, r)
			return
		}
		image, err := s.runtime.ImageFile()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		defer image.Close()
		http.ServeContent(w, r, name, time.Time{}, image)
	})}
	s.listeners = append(s.listeners, server)
	s.goroutines.Go(func() { _ = server.Serve(listener) })
	s.image = &servedImage{url: "http://" + listener.Addr().String() + "/" + url.PathEscape(name), checksum: "sha256:" + sum}
	return nil
}
