package userdata_test

import (
	"strings"
	"testing"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
)

func TestLocate(t *testing.T) {
	multi := func(parts ...string) string {
		return "Content-Type: multipart/mixed; boundary=B\nMIME-Version: 1.0\n\n--B\n" + strings.Join(parts, "\n--B\n") + "\n--B--\n"
	}
	const (
		config  = "Content-Type: text/cloud-config\n\n"
		shell   = "Content-Type: text/x-shellscript\n"
		script  = "#!/bin/sh\none\ntwo\n"
		jinja   = "## template: jinja\n"
		one     = "#cloud-config\nruncmd:\n  - one\n"
		two     = "#cloud-config\n\nruncmd:\n  - one\n  - two\n"
		entries = `#cloud-config
bootcmd: [early]
runcmd:
  - one
  -
  - |
    two

    three
  - [four, "and\nfive"]
  - >-
    six
    goes on

    seven
  - eight
`
	)
	for _, c := range []struct {
		name, user, vendor, script string
		line                       int
		want                       string
	}{
		{"the first entry", entries, "", "runcmd", 2, "runcmd entry 1 (user-data, line 4)"},
		{"a block after an empty entry", entries, "", "runcmd", 3, "runcmd entry 3 (user-data, line 7)"},
		{"later in a block", entries, "", "runcmd", 5, "runcmd entry 3 (user-data, line 9)"},
		{"a list of two lines", entries, "", "runcmd", 8, "runcmd entry 4 (user-data, line 10)"},
		{"a folded block", entries, "", "runcmd", 10, "runcmd entry 5 (user-data, line 15)"},
		{"the last entry", entries, "", "runcmd", 11, "runcmd entry 6 (user-data, line 16)"},
		{"past the end", entries, "", "runcmd", 12, ""},
		{"the script's header", entries, "", "runcmd", 1, ""},
		{"bootcmd", entries, "", "bootcmd", 2, "bootcmd entry 1 (user-data, line 2)"},
		{"CRLF and a byte order mark", "\uFEFF" + strings.ReplaceAll(entries, "\n", "\r\n"),
			"", "runcmd", 5, "runcmd entry 3 (user-data, line 9)"},
		{"no documents", "", "", "runcmd", 2, ""},

		{"vendor-data alone", "#cloud-config\n{}\n", one, "runcmd", 2, "runcmd entry 1 (vendor-data, line 3)"},
		{"a part of vendor-data", "", multi(shell+"\n"+script, config+two), "runcmd", 2, "runcmd entry 1 (vendor-data, part 2, line 4)"},
		{"user-data outranks vendor-data", one, two, "runcmd", 3, ""},
		{"even with an empty list", "#cloud-config\nruncmd: []\n", two, "runcmd", 2, ""},
		{"the last part wins", multi(config+one, config+two), "", "runcmd", 2, "runcmd entry 1 (user-data, part 2, line 4)"},
		{"merged by a key", multi(config+one, config+two+"merge_how: list(append)+dict(recurse_list)\n"), "", "runcmd", 2, ""},
		{"merged by a header", multi(config+one, "Merge-Type: list(append)\n"+config+two), "", "runcmd", 2, ""},
		{"an include", "#include\nhttp://example.invalid/\n", one, "runcmd", 2, ""},
		{"an archive", "#cloud-config-archive\n- 'runcmd: [a]'\n", one, "runcmd", 2, ""},

		{"a host name in a template", jinja + "#cloud-config\nruncmd:\n- a {{ v1.local_hostname }}\n- b\n",
			"", "runcmd", 3, "runcmd entry 2 (user-data, line 5)"},
		{"at any other expression", jinja + "#cloud-config\nruncmd:\n- a {{ ds.x }}\n- b\n",
			"", "runcmd", 2, "runcmd entry 1 (user-data, line 4)"},
		{"after it", jinja + "#cloud-config\nruncmd:\n- a {{ ds.x }}\n- b\n", "", "runcmd", 3, ""},
		{"a control block", jinja + "#cloud-config\n{% if x %}\nruncmd: [a]\n{% endif %}\n", one, "runcmd", 2, ""},

		{"a script", script, "", "part-001", 3, "line 3 of user-data"},
		{"past its end", script, "", "part-001", 4, ""},
		{"no such script", script, "", "part-002", 2, ""},
		{"a templated script", jinja + script + "{% if x %}\nthree\n{% endif %}\n", "", "part-001", 3, "line 4 of user-data"},
		{"in its control block", jinja + script + "{% if x %}\nthree\n{% endif %}\n", "", "part-001", 4, ""},
		{"a numbered part", multi(config+one, shell+"\n"+script), "", "part-002", 2, "line 2 of user-data, part 2"},
		{"a number that the reporter may have shifted", multi(shell+"\n"+script, shell+"\n"+script), "", "part-002", 2, ""},
		{"a named part", multi(config+one, shell+"Content-Disposition: attachment; filename=\"a/set up(1).sh\"\n\n"+script),
			"", "a_setup_1_.sh", 2, "line 2 of user-data, part 2"},
		{"a part that is called runcmd",
			multi(config+one, shell+"Content-Disposition: attachment; filename=runcmd\n\n"+script), "", "runcmd", 2, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := seed.Documents{UserData: []byte(c.user), VendorData: []byte(c.vendor)}
			if got := userdata.Locate(d, c.script, c.line); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}

	t.Run("our own parts are not counted", func(t *testing.T) {
		compose := func(user, vendor string) seed.Documents {
			composed, err := userdata.Compose(seed.Documents{UserData: []byte(user), VendorData: []byte(vendor)},
				userdata.Settings{Name: "vm", Boothook: []byte("#cloud-boothook\n#!/bin/sh\n")})
			if err != nil {
				t.Fatal(err)
			}
			return composed.Documents
		}
		d := compose(multi(shell+"\n"+script, shell+"\n"+script), one)
		reporterFirst := seed.Documents{UserData: compose("", script).VendorData}
		for want, got := range map[string]string{
			"runcmd entry 1 (vendor-data, line 3)": userdata.Locate(d, "runcmd", 2),
			"line 2 of user-data, part 2":          userdata.Locate(d, "part-002", 2),
			"line 2 of user-data":                  userdata.Locate(reporterFirst, "part-003", 2),
		} {
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}
