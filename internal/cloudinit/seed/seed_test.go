package seed_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"firstboot/internal/cloudinit/seed"
)

const sector = 2048

var example = seed.Documents{
	UserData:      []byte("#cloud-config\nruncmd: [date]\n"),
	VendorData:    []byte("#cloud-config\n{}\n"),
	MetaData:      []byte("instance-id: one\n"),
	NetworkConfig: []byte("version: 2\n"),
}

func byName(d seed.Documents) map[string]string {
	files := map[string]string{"user-data": string(d.UserData), "meta-data": string(d.MetaData), "vendor-data": string(d.VendorData)}
	if len(d.NetworkConfig) > 0 {
		files["network-config"] = string(d.NetworkConfig)
	}
	return files
}

// readWithDiskfs lists an image with a reader that shares no code with ours.
func readWithDiskfs(t *testing.T, image []byte) (label string, files map[string]string) {
	t.Helper()
	opened, err := fstest.MapFS{"seed": {Data: image}}.Open("seed")
	if err != nil {
		t.Fatal(err)
	}
	volume, err := iso9660.Read(file.New(opened, true), int64(len(image)), 0, sector)
	if err != nil {
		t.Fatal(err)
	}
	entries, err := volume.ReadDir(".")
	if err != nil {
		t.Fatal(err)
	}
	files = map[string]string{}
	for _, entry := range entries {
		content, err := volume.ReadFile(entry.Name())
		if err != nil {
			t.Fatal(err)
		}
		files[entry.Name()] = string(content)
	}
	return strings.TrimSpace(volume.Label()), files
}

// A guest may understand only one of the two ways to give long names.
var views = map[string]func(image []byte) []byte{
	"both": func(image []byte) []byte { return image },
	"Rock Ridge alone": func(image []byte) []byte {
		image = bytes.Clone(image)
		copy(image[17*sector:], image[18*sector:19*sector])
		return image
	},
	"Joliet alone": func(image []byte) []byte {
		image = bytes.Clone(image)
		root := image[23*sector : 24*sector]
		for _, entry := range []string{"SP\x07\x01", "ER\x12\x01", "PX\x24\x01", "NM\x0e\x01", "NM\x10\x01", "NM\x13\x01"} {
			copy(root, bytes.ReplaceAll(root, []byte(entry), []byte("PD"+entry[2:])))
		}
		return image
	},
}

func TestAnyDocumentsComeBackFromBothReaders(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	document := func() []byte {
		sizes := []int{0, 1, sector - 1, sector, sector + 1, random.IntN(200_000)}
		content := make([]byte, sizes[random.IntN(len(sizes))])
		_, _ = source.Read(content) // it never fails
		return content
	}
	for round := range 100 {
		want := seed.Documents{UserData: document(), VendorData: document(), MetaData: document(), NetworkConfig: document()}
		for name, view := range views {
			image := view(seed.Build(want))
			label, files := readWithDiskfs(t, image)
			if label != "cidata" || !cmp.Equal(files, byName(want)) {
				t.Fatalf("round %d, %s: go-diskfs read label %q and %d files that differ from the documents",
					round, name, label, len(files))
			}
			got, err := seed.Read(image)
			if err != nil || !cmp.Equal(byName(got), byName(want)) {
				t.Fatalf("round %d, %s: Read gave other documents, or the error %v", round, name, err)
			}
		}
	}
}

// Ids are derived from an image's bytes, so these may not change between releases.
func TestBytesAreStable(t *testing.T) {
	const want = "727bb9a5b54f42fef931c85224b6d6b4a8a81844b36b753e7f55da63d2de0fc8"
	if got := fmt.Sprintf("%x", sha256.Sum256(seed.Build(example))); got != want {
		t.Errorf("SHA-256 = %s, want %s", got, want)
	}
}

func TestEmptySeedIsLargeEnoughToImport(t *testing.T) {
	if size := len(seed.Build(seed.Documents{})); size != 64<<10 {
		t.Errorf("size = %d, want 64 KiB", size)
	}
}

func TestReadTakesImagesOfGenisoimage(t *testing.T) {
	if _, err := exec.LookPath("genisoimage"); err != nil {
		t.Skip("genisoimage is not installed")
	}
	directory := t.TempDir()
	for name, content := range byName(example) {
		if err := os.WriteFile(filepath.Join(directory, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for options, readable := range map[string]bool{"-J -r": true, "-J": true, "-r": true, "-iso-level 4": true, "-iso-level 1": false} {
		image, err := exec.Command("genisoimage", append(strings.Fields(options), "-quiet", "-V", "CIDATA", directory)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		got, err := seed.Read(image)
		if readable != (err == nil) || readable && !cmp.Equal(got, example) {
			t.Errorf("%s: Read = %q, %v", options, got, err)
		}
	}
}

func TestReadNamesWhatIsWrong(t *testing.T) {
	image := seed.Build(example)
	for want, bad := range map[string][]byte{
		"not an ISO9660 image":    []byte("#cloud-config\n"),
		`labelled "ubuntu"`:       bytes.ReplaceAll(image, []byte("cidata"), []byte("ubuntu")),
		"damaged or cut short":    image[:26*sector],
		"no file named user-data": bytes.ReplaceAll(views["Rock Ridge alone"](image), []byte("user-data"), []byte("user_data")),
	} {
		if _, err := seed.Read(bad); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one with %q", err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	// The system area is left out, so that mutations land where they matter.
	const systemArea = 16 * sector
	for _, view := range views {
		f.Add(view(seed.Build(example))[systemArea : 29*sector])
	}
	f.Fuzz(func(t *testing.T, rest []byte) {
		documents, err := seed.Read(append(make([]byte, systemArea), rest...))
		if err != nil {
			return
		}
		again, err := seed.Read(seed.Build(documents))
		if err != nil || !cmp.Equal(again, documents, cmpopts.EquateEmpty()) {
			t.Errorf("what Read accepted did not survive Build: %v", err)
		}
	})
}

func BenchmarkBuild(b *testing.B) {
	for b.Loop() {
		seed.Build(example)
	}
}
