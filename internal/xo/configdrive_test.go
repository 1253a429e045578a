package xo

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/lab/xolab"
)

// longDocument takes several clusters.
var longDocument = "#cloud-config\n" + strings.Repeat("# a comment\n", 1000)

func driveFromXO(t *testing.T, viridian bool) []byte {
	b := newBench(t, func(c *xolab.Cluster) { c.Templates[0].Viridian = viridian })
	must(b.lab.Call("vm.create",
		filter{"template": b.id("VM-template", "tpl"), "name_label": "a", "cloudConfig": longDocument, "networkConfig": "version: 2"}))
	return must(b.lab.DiskContent(b.id("VDI", SeedName)))
}

func TestEveryKindOfConfigDriveIsRead(t *testing.T) {
	for kind, image := range map[string][]byte{
		"FAT16": driveFromXO(t, false), "partitioned": driveFromXO(t, true),
		"ISO9660": seed.Build(seed.Documents{UserData: []byte(longDocument), NetworkConfig: []byte("version: 2")}),
	} {
		if d, err := readConfigDrive(image); err != nil || string(d.UserData) != longDocument || string(d.NetworkConfig) != "version: 2" {
			t.Errorf("%s gives %d bytes, %q and %v", kind, len(d.UserData), d.NetworkConfig, err)
		}
	}
}

func TestASpoiltConfigDriveIsAnError(t *testing.T) {
	if _, err := readConfigDrive(make([]byte, 4096)); !errors.Is(err, errBlankDrive) {
		t.Errorf("a blank drive gives %v", err)
	}
	image := driveFromXO(t, false)
	lastByte := bytes.LastIndex(image, []byte("comment"))
	image = image[:lastByte+1<<14]
	_, err := readConfigDrive(slices.Concat(image[:43], []byte("NO NAME    "), image[54:]))
	wantError(t, err, `labelled "NO NAME"`)

	table, root, clusters, _ := fat16(image).layout()
	_, err = readConfigDrive(image[:clusters])
	wantError(t, err, "cut short")
	check(t, 300, func(t *rapid.T) {
		spoilt := slices.Clone(image)
		for range 8 {
			at := rapid.OneOf(rapid.IntRange(11, 23), rapid.IntRange(table, table+64), rapid.IntRange(root, root+512)).Draw(t, "at")
			spoilt[at] = rapid.Byte().Draw(t, "byte")
		}
		if d, err := readConfigDrive(spoilt); err == nil && len(d.UserData) > len(spoilt) {
			t.Fatalf("%d bytes of user-data", len(d.UserData))
		}
	})
}

func TestTheVersionsThatLoseUploads(t *testing.T) {
	for version, want := range map[string]bool{
		"5.109.1": false, "5.109.2": true, "5.111.0": true, "5.114.1": true, "5.114.2": false, "6.110.0": false, "": false,
	} {
		if losesRedirectedUploads(version) != want {
			t.Errorf("%q: want %v", version, want)
		}
	}
}
