package storage

import (
	"context"
	"slices"
	"strings"
	"testing"

	"firstboot/internal/lab/pvelab"
	"firstboot/internal/poll"
)

func TestAFileThatIsThereAlready(t *testing.T) {
	const volume = "local:iso/a.iso"
	for name, c := range map[string]struct {
		byNode, overwrite      bool
		path, checksum         string
		wantError, wantContent string
	}{
		"upload":                        {wantError: "is there already", wantContent: "old"},
		"upload over it":                {overwrite: true, wantContent: "new"},
		"upload with a wrong checksum":  {overwrite: true, checksum: sumOf("x"), wantError: "checksum", wantContent: "old"},
		"download":                      {byNode: true, wantError: "is there already", wantContent: "old"},
		"download of the same":          {byNode: true, checksum: sumOf("old"), wantContent: "old"},
		"download of another":           {byNode: true, checksum: sumOf("new"), wantError: "is there already", wantContent: "old"},
		"download over it":              {byNode: true, overwrite: true, checksum: sumOf("new"), wantContent: "new"},
		"download from a URL that died": {byNode: true, overwrite: true, path: "/dead", wantError: "404", wantContent: "old"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "new")
			s.add(volume, "old")
			source := Source{URL: s.web + c.path, ByNode: c.byNode, Checksum: must(ParseChecksum(c.checksum))}
			file := File{Node: "n1", Storage: "local", Content: "iso", Name: "a.iso", Source: source, Overwrite: c.overwrite}
			_, err := s.run().Put(t.Context(), file)
			says(t, err, c.wantError)
			if got := s.read(volume); got != c.wantContent {
				t.Errorf("the file holds %q", got)
			}
		})
	}
}

func TestOnlyOurOwnFileIsDeleted(t *testing.T) {
	s := newSite(t, "")
	file := File{Node: "n1", Storage: "local", Content: "iso", Name: "a.img", Source: Source{Data: sample}, WantsTwin: true}
	maker := s.run()
	placed := must(maker.Put(t.Context(), file))
	// With create_before_destroy, the old resource goes after the new one has come.
	must(maker.Delete(t.Context(), "n1", file.Volume(), ""))
	if s.read(file.Volume()) == "" || s.read(placed.Twin) == "" {
		t.Fatal("the successor's files were deleted")
	}
	s.add(file.Volume(), "theirs")
	notes := must(s.run().Delete(t.Context(), "n1", file.Volume(), placed.Mark()))
	if len(notes) != 1 || s.read(file.Volume()) != "theirs" {
		t.Errorf("got %v", notes)
	}
	_, err := s.fetch(file.Volume(), "")
	says(t, err, "has no twin")
	must(s.run().Delete(t.Context(), "n1", file.Volume(), ""))
	if s.read(file.Volume())+s.read(placed.Twin) != "" {
		t.Error("a file is left")
	}
}

func TestAnInterruptedDownloadLeavesNoFile(t *testing.T) {
	s := newSite(t, "new")
	release := s.HoldTask("download")
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		isPoll := func(r pvelab.Request) bool { return strings.Contains(r.Path, "/tasks/") }
		for backoff := poll.Quick(); !slices.ContainsFunc(s.Requests(), isPoll) && backoff.Pause(ctx) == nil; {
			continue
		}
	}()
	_, err := s.run().Put(ctx, File{Node: "n1", Storage: "local", Content: "iso", Name: "a.iso", Source: Source{URL: s.web, ByNode: true}})
	says(t, err, "cancel")
	release()
	says(t, s.Settle(t.Context()), "")
	if got := s.read("local:iso/a.iso"); got != "" {
		t.Errorf("the file holds %q", got)
	}
}

func TestWhatLooksLikeADiskImage(t *testing.T) {
	for _, c := range []struct {
		name, address string
		want          bool
	}{
		{"noble.img", "http://a/noble.img", true},
		{"debian.iso", "http://a/debian.qcow2?x=1", true},
		{"talos.iso", "http://a/nocloud.raw.xz", true},
		{"flatcar.img", "http://a/latest", true},
		{"installer.img", "http://a/installer.iso", false},
		{"opnsense.iso", "http://a/opnsense.iso.bz2", false},
	} {
		if got := (File{Content: "iso", Name: c.name, Source: Source{URL: c.address}}).LooksLikeDiskImage(); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
