package userdata

import (
	"strings"
	"testing"
)

func TestLineEndsAreAnEditOnlyWhereTheyMatter(t *testing.T) {
	for document, matter := range map[string]bool{
		"#cloud-config\nruncmd: [date]\n":                                      false,
		"#cloud-config\nwrite_files:\n- content: |\n    #!/bin/sh\n    date\n": false,
		"## template: jinja\n#cloud-config\nhostname: a\n":                     false,
		"version: 2\nethernets: {}\n":                                          false,
		"#!/bin/sh\ndate\n":                                                    true,
		"## template: jinja\n#!/bin/sh\ndate\n":                                true,
		"#cloud-boothook\ndate\n":                                              true,
		"MIME-Version: 1.0\nContent-Type: text/x-shellscript\n\n#!/bin/sh\n":   true,
	} {
		if Canonical(byteOrderMark+document) != document {
			t.Errorf("a byte order mark changes %q", document)
		}
		if differs := Canonical(strings.ReplaceAll(document, "\n", "\r\n")) != document; differs != matter {
			t.Errorf("CRLF is an edit of %q: %t", document, differs)
		}
	}
}
