package storage

import (
	"context"
	"errors"
)

// ISO is a file that is downloaded here and uploaded to a storage: an ISO image, or by its name a container's template.
// Unlike a download by the node, that needs no Sys privilege and no route out of the cluster.
type ISO struct {
	URL, Node, Storage, Filename string
	// Checksum is in hex. Without an Algorithm, its length tells which.
	Checksum, Algorithm string
}

func (i ISO) content() string {
	if fileNames["vztmpl"].form.MatchString(i.Filename) {
		return "vztmpl"
	}
	return "iso"
}

// Volume is the file's volume id.
func (i ISO) Volume() string { return i.Storage + ":" + i.content() + "/" + i.Filename }

func (i ISO) file() (File, error) {
	checksum, err := NewChecksum(i.Algorithm, i.Checksum)
	file := File{Node: i.Node, Storage: i.Storage, Content: i.content(), Name: i.Filename, Source: Source{URL: i.URL, Checksum: checksum}}
	if !IsURL(i.URL) {
		return file, errors.New("the URL must begin with https:// or http://")
	}
	return file, errors.Join(file.CheckName(), err)
}

// Check finds what is wrong without asking anyone.
func (i ISO) Check() error {
	_, err := i.file()
	return err
}

// ISOExists reports whether the file is on its storage.
func (f *Files) ISOExists(ctx context.Context, i ISO) (bool, error) {
	file, err := f.Look(ctx, i.Node, i.Volume())
	return file.VolID != "", err
}

// PutISO downloads the file, checks it and uploads it. It never overwrites a file.
func (f *Files) PutISO(ctx context.Context, i ISO) error {
	file, err := i.file()
	if err == nil {
		_, err = f.Put(ctx, file)
	}
	return err
}

// DeleteISO deletes the file. One that is gone is no error.
func (f *Files) DeleteISO(ctx context.Context, i ISO) error {
	_, err := f.Delete(ctx, i.Node, i.Volume(), "")
	return err
}
