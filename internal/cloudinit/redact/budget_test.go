package redact

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"strings"
	"testing"

	"firstboot/internal/cloudinit/seed"
)

func TestPastTheBudgetNothingUnknownIsShown(t *testing.T) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(strings.Repeat("'\n", 2<<20)))
	w.Close()
	for name, test := range map[string]struct {
		document string
		shown    bool
	}{
		"within it":       {"#cloud-config\nruncmd: [a]\n", true},
		"a long list":     {"#cloud-config\nruncmd: [" + strings.Repeat("a,", 1<<20) + "]\n", false},
		"many names":      {"#cloud-config\npackages: [\"" + strings.Repeat(`a\x2c`, 1<<20) + "\"]\n", false},
		"a packed file":   {"#!/bin/sh\necho " + base64.StdEncoding.EncodeToString(packed.Bytes()) + "\n", false},
		"a line of hints": {"#!/bin/sh\n" + strings.Repeat("token=a ", 1<<19), false},
	} {
		lines := New(seed.Documents{UserData: []byte(test.document)}).Lines([]string{"cannot open zqxjvkw"})
		if shown := strings.Contains(strings.Join(lines, ""), "zqxjvkw"); shown != test.shown {
			t.Errorf("%s: %q", name, lines)
		}
	}
}
