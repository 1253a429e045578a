package storage

import (
	"bufio"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

// A packing is a way to compress a file. The first bytes decide, since names lie: many a user calls xz "zst", which a node accepts.
type packing struct {
	extension, magic string
	open             func(*bufio.Reader) (io.Reader, error)
}

var packings = []packing{
	{".gz", "\x1f\x8b\x08", openGzip},
	{".bz2", "BZh", func(r *bufio.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }},
	{".xz", "\xfd7zXZ\x00", openXZ},
	{".zst", "\x28\xb5\x2f\xfd", openZstd},
	{".zst", "\x50\x2a\x4d\x18", openZstd}, // as pzstd writes it
	{".lzo", "\x89LZO", func(*bufio.Reader) (io.Reader, error) {
		return nil, errors.New("it is packed with lzo, which only a node unpacks, and only as iso content")
	}},
}

// headLength covers every magic number that is looked for.
const headLength = 512

func packingOf(head []byte) (packing, bool) {
	for _, p := range packings {
		if strings.HasPrefix(string(head), p.magic) {
			return p, true
		}
	}
	return packing{}, false
}

// unpackedName drops the extension of a packing.
func unpackedName(name string) string {
	extension := path.Ext(name)
	if slices.ContainsFunc(packings, func(p packing) bool { return strings.EqualFold(p.extension, extension) }) {
		return strings.TrimSuffix(name, extension)
	}
	return name
}

// openXZ uses a library that keeps one dictionary for all blocks. That has the size which the file asks for: 64 MiB after xz -9.
func openXZ(r *bufio.Reader) (io.Reader, error) { return xz.NewReader(r, 1<<30) }

// openZstd starts no goroutine with one decoder, so it needs no Close.
func openZstd(r *bufio.Reader) (io.Reader, error) {
	return zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
}

func openGzip(r *bufio.Reader) (io.Reader, error) {
	members, err := gzip.NewReader(r)
	return signedGzip{members}, err
}

// signedGzip ignores what follows the last whole member, as gzip does. OpenWrt puts a signature there.
type signedGzip struct{ io.Reader }

func (g signedGzip) Read(buffer []byte) (int, error) {
	n, err := g.Reader.Read(buffer)
	if errors.Is(err, gzip.ErrHeader) {
		err = io.EOF
	}
	return n, err
}

// diskFormat reads an image's format from its first bytes. Anything passes for raw, so the usual mistakes are refused.
func diskFormat(head []byte) (string, error) {
	switch text := string(head); {
	case strings.HasPrefix(text, "QFI\xfb"):
		return "qcow2", nil
	case strings.HasPrefix(text, "KDMV"):
		return "vmdk", nil
	case strings.HasPrefix(text, "PK\x03\x04"), strings.HasPrefix(text[min(257, len(text)):], "ustar"):
		return "", errors.New("it is an archive, and no disk image")
	case strings.HasPrefix(strings.ToLower(text), "<!doctype html"), strings.HasPrefix(text, "<html"):
		return "", errors.New("it is a web page, and no disk image")
	}
	return "raw", nil
}
