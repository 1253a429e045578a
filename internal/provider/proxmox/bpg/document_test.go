package bpg

import (
	"strings"
	"testing"
)

func TestADocumentSurvivesItsEncoding(t *testing.T) {
	for _, want := range []Document{
		{ID: "local:snippets/a.yaml", Text: "#cloud-config\n"},
		{ID: "ceph-fs:snippets/a+node+b.yaml", Text: "\ufeffa\r\n\x00\xff", IsOnNode: true},
		{ID: "local:snippets/empty"},
		{ID: "local:snippets/deleted.yaml", Text: "#cloud-config\n", WasOnNode: true},
	} {
		got, err := ParseDocument(want.Encode())
		if got != want || err != nil || !IsDocument(want.Encode()) || IsDocument(want.ID) || !strings.HasSuffix(want.ID, "/"+got.Name()) {
			t.Errorf("%+v came back as %+v, %v", want, got, err)
		}
	}
}

func TestADocumentThatCannotBeReadIsNotQuoted(t *testing.T) {
	for value, want := range map[string]string{
		"fb2+secret":                            "upgrade the provider",
		"fb1+local:snippets/secret":             "not a whole document",
		"fb1+local:snippets/secret+state+abcde": "not a whole document",
	} {
		_, err := ParseDocument(value)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", value, err)
		}
	}
}
