package pveapi_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"firstboot/internal/testenv"
)

func TestEachPhraseSaysWhetherItWasRecorded(t *testing.T) {
	var recordings strings.Builder
	err := filepath.WalkDir(testenv.Shared(t, "proxmox"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".jsonl" {
			return err
		}
		data, err := os.ReadFile(path)
		recordings.Write(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile("phrases.go")
	if err != nil {
		t.Fatal(err)
	}
	rows := regexp.MustCompile(`\b(recorded|read)\("([^"]+)"\)`).FindAllStringSubmatch(string(source), -1)
	if len(rows) == 0 {
		t.Fatal("phrases.go has no phrases")
	}
	for _, row := range rows {
		if found := strings.Contains(recordings.String(), row[2]); found != (row[1] == "recorded") {
			t.Errorf("%q is marked as %s, but is in the recordings: %t", row[2], row[1], found)
		}
	}
}
