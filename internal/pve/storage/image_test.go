package storage

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"firstboot/internal/fingerprint"
)

// sample has data on both sides of a hole, and ends in one.
var sample = "start" + strings.Repeat("\x00", 200_000) + "end" + strings.Repeat("\x00", 200_000)

var packers = map[string]func(io.Writer) io.WriteCloser{
	"gz":  func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
	"xz":  func(w io.Writer) io.WriteCloser { return must(xz.NewWriter(w)) },
	"zst": func(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w)) },
}

func pack(kind, content string) string {
	if kind == "bz2" { // Go has no writer, so this is the sample as bzip2 packs it
		return string(must(base64.StdEncoding.DecodeString(
			"QlpoOTFBWSZTWYGbtN8ADEfFgMAAAAQmARwAAAggADEAMAqUBppYIJfNCJCGa5VZ9dAgnxdyRThQkIGbtN8=")))
	}
	return packWith(packers[kind], content)
}

func packWith(packer func(io.Writer) io.WriteCloser, content string) string {
	var buffer bytes.Buffer
	writer := packer(&buffer)
	must(io.WriteString(writer, content))
	writer.Close()
	return buffer.String()
}

func sumOf(content string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))) }

func TestEachPackingIsUnpackedWholeOrNotAtAll(t *testing.T) {
	s := newSite(t, "")
	for _, kind := range []string{"gz", "bz2", "xz", "zst"} {
		whole, files := pack(kind, sample), s.run()
		var log bytes.Buffer
		files.Log = slog.New(slog.NewTextHandler(&log, nil))
		load := func(content, checksum string) (*payload, error) {
			s.content.Store(content)
			return files.load(t.Context(), Source{URL: s.web + "/a?sig=secret", Checksum: must(ParseChecksum(checksum))}, true)
		}
		p := must(load(whole, sumOf(whole)))
		if got := string(must(io.ReadAll(p.data))); got != sample || "sha256:"+p.sha256 != sumOf(sample) {
			t.Errorf("%s gave %d other bytes", kind, len(got))
		}
		if left := must(os.ReadDir(files.TempDir)); len(left) > 0 {
			t.Errorf("a kill would leave %v", left)
		}
		p.Close()
		if !strings.Contains(log.String(), fmt.Sprintf("bytes=%d of=%[1]d", len(whole))) || strings.Contains(log.String(), "secret") {
			t.Errorf("the log is %s", &log)
		}
		_, err := load(whole, sumOf("other"))
		says(t, err, "nothing was uploaded")
		for _, length := range []int{len(whole) / 2, len(whole) - 3} {
			_, err = load(whole[:length], "")
			says(t, err, "broke off")
		}
	}
}

func TestWhatAnImageMayBe(t *testing.T) {
	s := newSite(t, "")
	for name, c := range map[string]struct{ content, want string }{
		"signed.img.gz": {pack("gz", sample) + "# a signature", ""},
		"misnamed.zst":  {pack("xz", sample), ""},
		"tar.xz":        {pack("xz", strings.Repeat("\x00", 257)+"ustar"), "it is an archive"},
		"page.gz":       {"<!DOCTYPE html>", "it is a web page"},
		"old.gz":        {"\x89LZO\x00", "packed with lzo"},
		"dead.xz":       {"", "404"},
	} {
		s.content.Store(c.content)
		volume, err := s.fetch(s.web+"/"+name, "")
		says(t, err, c.want)
		if err == nil && s.read(volume) != strings.TrimRight(sample, "\x00") {
			t.Errorf("%s was stored as something else", name)
		}
	}
}

func TestWhichImagesAreTheSame(t *testing.T) {
	s := newSite(t, sample)
	local := filepath.Join(t.TempDir(), "os.raw")
	says(t, os.WriteFile(local, []byte(sample), 0o600), "")
	earlier := func(address, checksum string) string {
		volume := "local:import/old-" + fingerprint.Of(address, checksum)[:12] + ".raw"
		s.add(volume, sample)
		return volume
	}
	plain, pinned := earlier(s.web+"/old.raw", ""), earlier(s.web+"/old.raw", sumOf("old"))
	first := must(s.fetch(s.web+"/a/os.raw", sumOf(sample)))
	for _, c := range []struct{ image, checksum, want string }{
		{s.web + "/old.raw", "", plain},
		{s.web + "/old.raw?X-Amz-Signature=1&token=2", "", plain},
		{s.web + "/old.raw", strings.ToUpper(sumOf("old")), pinned},
		{s.web + "/dead/renamed.raw", sumOf(sample), first},
		{LocalImage + local, "", first},
	} {
		if got, err := s.fetch(c.image, c.checksum); got != c.want || s.downloads.Load() != 1 {
			t.Errorf("%s: got %s, %v after %d downloads, want %s", c.image, got, err, s.downloads.Load(), c.want)
		}
	}
	says(t, os.WriteFile(local, []byte("edited"+sample), 0o600), "")
	for _, other := range []string{s.web + "/old.raw?version=2", LocalImage + local} {
		if got := must(s.fetch(other, "")); got == plain || got == first {
			t.Errorf("%s passed for %s", other, got)
		}
	}
}

func TestAnUploadThatWasCutShortIsNotTrusted(t *testing.T) {
	s := newSite(t, pack("zst", sample))
	cut := must(s.fetch(s.web+"/os.raw.zst", ""))
	s.add(cut, sample[:8192])
	again := must(s.fetch(s.web+"/os.raw.zst", ""))
	if again == cut || !strings.HasSuffix(s.read(again), "end") || must(s.fetch(s.web+"/os.raw.zst", "")) != again {
		t.Errorf("got %s after %s", again, cut)
	}
}
