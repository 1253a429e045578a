package pvelab

import (
	"cmp"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"firstboot/internal/lab/pvelab/schema"
)

// spooled is a received file. It has no name on the disk, so a killed lab leaves
// nothing behind, and its space is freed once nothing refers to it.
type spooled struct {
	file *os.File
	size int64
}

func spool(r io.Reader) (*spooled, error) {
	file, err := os.CreateTemp("", "firstboot-lab-upload-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	size, err := io.Copy(file, r)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &spooled{file, size}, nil
}

func (s *spooled) open() (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(s.file, 0, s.size)), nil
}

// readMultipart takes the fields in Proxmox's fixed order, and nothing after the file.
func readMultipart(in *incoming, boundary string) error {
	expected := []string{"content", "checksum-algorithm", "checksum"}
	parts := multipart.NewReader(in.http.Body, boundary)
	for {
		part, err := parts.NextRawPart()
		if err != nil {
			return bare(http.StatusBadRequest, "Bad Request")
		}
		name := part.FormName()
		if part.FileName() != "" {
			if name != "filename" {
				return plain(http.StatusInternalServerError, "wrong field name '"+name+
					"' for file upload, expected 'filename' at /usr/share/perl5/PVE/APIServer/AnyEvent.pm line 1325.\n")
			}
			in.values[name] = part.FileName()
			in.upload, err = spool(part)
			return err
		}
		position := slices.Index(expected, name)
		value, err := io.ReadAll(io.LimitReader(part, 1<<10))
		if position < 0 || err != nil {
			return bare(http.StatusBadRequest, "Bad Request")
		}
		in.values[name], expected = string(value), expected[position+1:]
	}
}

var unsafeInFileName = regexp.MustCompile(`[^\w.-]`)

// newFileName cleans and checks the name of a file that is uploaded or downloaded.
func (c *call) newFileName(st *storage) (volumeName, error) {
	content, given := c.text("content"), c.text("filename")
	file := unsafeInFileName.ReplaceAllString(given[strings.LastIndexAny(given, `/\`)+1:], "_")
	name, err := st.parse(content + "/" + file)
	switch {
	case content == "import" && (err != nil || name.format == "ovf"):
		return name, badParameter("filename", "invalid filename or wrong extension")
	case err != nil:
		return name, badParameter("filename", "wrong file extension")
	}
	return name, nil
}

// checkContentKnown stands for the shorter enumeration of 8.2.
func (c *call) checkContentKnown() error {
	if c.text("content") == "import" && !c.since(schema.V84) {
		return badParameter("content", "value 'import' does not have a value in the enumeration 'iso, vztmpl'")
	}
	return nil
}

func (c *call) uploadFile() (any, error) {
	target, err := c.reach(c.text("node"))
	if err := cmp.Or(c.checkContentKnown(), err); err != nil {
		return nil, err
	}
	st, err := c.storageOn(target, c.text("storage"))
	if err != nil {
		return nil, err
	}
	name, err := c.newFileName(st)
	if err := cmp.Or(
		refuseIf(!st.files, "can't upload to storage type '%s'", st.Type),
		refuseIf(c.upload == nil, "missing temporary file name"),
		err,
		refuseIf(!st.holds(c.text("content")), "storage '%s' does not support '%s' content", st.Name, c.text("content")),
	); err != nil {
		return nil, err
	}
	return c.forkToWrite("imgcopy", "", name.directoryOn(target), func(c *call) error {
		temporary := "/var/tmp/pveupload-" + hex.EncodeToString(randomBytes(16))
		c.logf("starting file import from: %s", temporary)
		if err := cmp.Or(c.work(c.timing.Upload), c.verifyChecksum(c.upload.open)); err != nil {
			return err
		}
		if err := c.openCopy(target, name, temporary); err != nil {
			return err
		}
		if err := c.storeFile(target, name, c.upload.size, c.upload.open); err != nil {
			return errUnreadable(temporary, name.format, err)
		}
		c.logf("target node: %s", target.Name)
		c.logf("target file: %s", name.path())
		c.logf("file size is: %d", c.upload.size)
		c.logf("finished file import successfully")
		return nil
	})
}

// openCopy fails as cp does, or scp for another node, when the directory has gone.
func (c *call) openCopy(target *node, name volumeName, temporary string) error {
	switch {
	case c.task.destination.open():
		return nil
	case target == c.node:
		return refuse("import failed: cp: cannot create regular file '%s': No such file or directory", name.path())
	}
	c.logf(`/usr/bin/scp: dest open "%s": No such file or directory`, name.path())
	return refuse("import failed: /usr/bin/scp: failed to upload file %s to %s", temporary, name.path())
}

func errUnreadable(file, format string, cause error) error {
	reason := map[string]string{"qcow2": "Image is not in qcow2 format", "vmdk": "invalid VMDK image descriptor"}[format]
	if reason == "" {
		return cause
	}
	return refuse("qemu-img: Could not open '%s': %s", file, reason)
}

var hashes = map[string]func() hash.Hash{
	"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
}

func checksum(algorithm string, open func() (io.ReadCloser, error)) (string, error) {
	content, err := open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	sum := hashes[algorithm]()
	_, err = io.Copy(sum, content)
	return hex.EncodeToString(sum.Sum(nil)), err
}

func (c *call) verifyChecksum(open func() (io.ReadCloser, error)) error {
	want := c.text("checksum")
	if want == "" {
		return nil
	}
	return c.unlocked(func() error {
		got, err := checksum(c.text("checksum-algorithm"), open)
		return cmp.Or(err, refuseIf(!strings.EqualFold(got, want), "checksum mismatch: got '%s' != expect '%s'", got, want))
	})
}

// storeFile puts a file on a storage, over any that has its name.
func (s *Server) storeFile(n *node, name volumeName, size int64, open func() (io.ReadCloser, error)) error {
	v := &volume{volumeName: name, fileSize: size, size: roundUp(size, 512), open: open, created: time.Now()}
	if name.format == "ova" {
		return refuse("the lab does not unpack %s: it has no OVA support", path.Base(name.name))
	}
	forGuests := name.content == "iso" || name.content == "import"
	if forGuests && (size > 0 || name.format != "raw") {
		if err := s.unlocked(func() error {
			content, err := open()
			if err != nil {
				return err
			}
			defer content.Close()
			v.data, err = s.importImage(name, content)
			return err
		}); err != nil {
			return err
		}
		if name.format != "raw" {
			v.size = v.data.Size()
		}
	}
	if old := name.on(n); old != nil {
		old.discard()
	}
	v.putOn(n)
	return nil
}
