package userdata

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func zipped(text string) string {
	var b bytes.Buffer
	w, _ := gzip.NewWriterLevel(&b, gzip.BestSpeed)
	_, _ = w.Write([]byte(text))
	w.Close()
	return b.String()
}

// rendered lays out parts as Terraform's cloudinit_config does. It takes each
// part's content type and content in turn.
func rendered(typesAndContents ...string) string {
	var text strings.Builder
	text.WriteString("Content-Type: multipart/mixed; boundary=\"MIMEBOUNDARY\"\nMIME-Version: 1.0\r\n\r\n")
	for i := 0; i < len(typesAndContents); i += 2 {
		fmt.Fprintf(&text, "--MIMEBOUNDARY\r\nContent-Disposition: attachment; filename=\"%c.yml\"\r\nContent-Transfer-Encoding: 7bit\r\n"+
			"Content-Type: %s\r\nMime-Version: 1.0\r\n\r\n%s\r\n", 'a'+i/2, typesAndContents[i], typesAndContents[i+1])
	}
	return text.String() + "--MIMEBOUNDARY--\r\n"
}

func TestWrappedDocuments(t *testing.T) {
	const envelope = "Content-Type: multipart/mixed; boundary=B\nMIME-Version: 1.0\n\n"
	good := rendered(typeCloudConfig, "hostname: a\n", typePlain, "#cloud-config\ntimezone: UTC\n", typeScript, "#!/bin/sh\ntrue\n")
	broken := rendered(typeScript, "#!/bin/sh\n", typeCloudConfig, "hostname: a\nb: c: d\n")
	for _, s := range []sample{
		{UserData, "", "ok", ""},
		{UserData, good, "ok", ""},
		{VendorData, zipped(good), "ok", ""},
		{UserData, encoded(zipped(good)) + "\n", "ok", ""},
		{UserData, encoded(zipped(broken)), "error", "part 2 (b.yml), line 2, column 5: the YAML is broken"},
		{UserData, rendered(typePlain, "hostname: a\n"), "error", "part 1 (a.yml), line 1, column 1: the first line is not a header"},
		{UserData, rendered(typePlain, byteOrderMark+"#cloud-config\n{}"), "error", "without a byte order mark"},
		{UserData, rendered(typeScript, "apt-get update\n"), "error", "does not begin with `#!`"},
		{UserData, rendered(typeScript, "#cloud-config\nhostnme: a\n"), "warning", "Did you mean"},
		{UserData, rendered("text/x-custom", "x"), "warning", "ignores this content type"},
		{UserData, rendered(typeCloudConfig, "final_message: café\n"), "error", "line 1, column 19: cloud-init garbles"},
		{UserData, rendered(typeCloudConfig, "final_message: 你好\n"), "warning", "with an escape"},
		{UserData, "\n" + good, "error", "no blank line before them"},
		{UserData, envelope + "--other\n", "error", "has no part"},
		{UserData, envelope + "--B\nContent-Type: text/cloud-config\n#cloud-config\nhostnme: a\n", "warning", "part 1, line 2, column 1"},
		{UserData, envelope + "--B\nContent-Transfer-Encoding: base64\n\n" + encoded("#cloud-config\nfinal_message: café\n") + "\n--B--\n",
			"ok", ""},
		{UserData, envelope + "--B\nContent-Transfer-Encoding: base64\n\n#cloud-config\n--B--\n", "error", "not in the encoding"},
		{UserData, envelope + "--B\nContent-Transfer-Encoding: quoted-printable\n\n#cloud-config\nfinal_message: caf=C3=A9\n--B--\n",
			"ok", ""},
		{UserData, envelope + "--B\nContent-Type: application/x-gzip\nContent-Transfer-Encoding: base64\n\n" +
			encoded(zipped("#cloud-config\n- a\n")), "error", "not a mapping"},
		{UserData, envelope + "--B\n" + broken + "\n--B--\n", "error", "part 2 (b.yml), line 2"},
		{UserData, zipped(good)[:40], "error", "damaged or cut short"},
		{UserData, "\xff\xfe#\x00c\x00l\x00", "error", "Save it as UTF-8"},
		{UserData, "#cloud-config\nfinal_message: caf\xe9\n", "error", "line 2, column 19: the text is not UTF-8"},
		{UserData, "#cloud-config\nfinal_message: \x1b[1m\n", "error",
			"line 2, column 16: the YAML is broken, so cloud-init ignores the whole document: this is a control character"},
	} {
		s.check(t)
	}
}

func TestMetaData(t *testing.T) {
	for _, s := range []sample{
		{MetaData, "instance-id: a\nlocal-hostname: b\nrack: 7\n", "ok", ""},
		{MetaData, `{"instance-id": "a", "hostname": "b"}`, "ok", ""},
		{MetaData, "# nothing\n", "ok", ""},
		{MetaData, "\"instance_id\": \"a\"\n", "warning", "line 1, column 1: cloud-init reads `instance-id`, not `instance_id`"},
		{MetaData, "local-hostname: 0123\n", "warning", "is a whole number, not text"},
		{MetaData, "runcmd: [a]\n", "warning", "Move it to user-data"},
		{MetaData, "instance-id=a\n", "error", "not a mapping"},
		{MetaData, "instance-id: a: b\n", "error", "the YAML is broken"},
	} {
		s.check(t)
	}
}

var forOtherAgents = []string{
	"version: v1alpha1\nmachine:\n  type: worker\ncluster: {}\n---\napiVersion: v1alpha1\nkind: HostnameConfig\n",
	"\"cluster\": {}\n\"machine\": {}\n\"version\": \"v1alpha1\"\n",
	`{"ignition": {"version": "3.4.0"}}`,
	"#ps1_sysnative\r\nSet-TimeZone UTC\r\n",
	"rem cmd\r\necho hello\r\n",
	"<powershell>Set-TimeZone UTC</powershell>",
	rendered(typeCloudConfig, "set_timezone: UTC\n", typeScript, "#ps1\nSet-TimeZone UTC\n"),
}

func TestOtherAgents(t *testing.T) {
	for _, text := range forOtherAgents {
		sample{UserData, text, "ok", ""}.check(t)
		if !ForAnotherAgent([]byte(text)) || !ForAnotherAgent([]byte(encoded(text))) {
			t.Errorf("taken for cloud-init's: %q", text)
		}
	}
	ours := append(corpus(t), sample{text: "write_files:\n- content: |\n    apiVersion: v1alpha1\n"}, sample{})
	for _, s := range ours {
		if ForAnotherAgent([]byte(s.text)) {
			t.Errorf("taken for another agent's: %q", s.text)
		}
	}
}

func TestLimits(t *testing.T) {
	const header = "#cloud-config\n"
	// levels repeats a format with each level's number, and the one before it.
	levels := func(format string) string {
		var text strings.Builder
		for i := range 150 {
			fmt.Fprintf(&text, format, i+1, i)
		}
		return text.String()
	}
	aliasBomb := header + "a0: &a0 x\n" + levels("a%[1]d: &a%[1]d ["+strings.Repeat("*a%[2]d, ", 9)+"]\n")
	aliasChain := header + "a0: &a0 x\n" + levels("a%[1]d: &a%[1]d [*a%[2]d]\n")
	nestedParts := levels("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=B%[2]d.\n\n--B%[2]d.\n")
	largest := "#!/bin/sh\n" + strings.Repeat("#", MaxSize-10)
	halfPacked := "--B\nContent-Type: application/gzip\nContent-Transfer-Encoding: base64\n\n" +
		encoded(zipped(largest[:MaxSize/2+1])) + "\n"
	const envelope = "Content-Type: multipart/mixed; boundary=B\nMIME-Version: 1.0\n\n"
	for _, s := range []sample{
		{UserData, largest, "ok", ""},
		{UserData, largest + "#", "error", "larger than 16 MiB"},
		{UserData, encoded(zipped(largest + "#")), "error", "larger than 16 MiB"},
		{UserData, envelope + halfPacked + halfPacked, "error", "larger than 16 MiB"},
		{UserData, envelope + strings.Repeat("--B\n\n#!/bin/sh\n", maxParts+1), "error", "more than 1000 parts"},
		{UserData, nestedParts, "error", "more than 8 levels"},
		{UserData, aliasBomb, "error", "limit of 64 MiB"},
		{UserData, aliasChain, "error", "nested more than 100"},
		{UserData, header + "a: &a [*a]\n", "error", "inside the value that it refers to"},
		{UserData, header + "a: " + strings.Repeat("[", 101) + strings.Repeat("]", 101), "error", "nested more than 100"},
		{UserData, header + "a: " + strings.Repeat("[", 1<<16), "error", "nested more than 100"},
		{UserData, header + strings.Repeat("- ", 1<<16), "error", "nested more than 100"},
		{UserData, header + "runcmd:\n" + strings.Repeat("- [1]\n", 500) + "- a: b\n", "error", "make this command a mapping"},
		{UserData, header + "runcmd:\n" + strings.Repeat("- [1]\n", 500), "warning", "450 more findings"},
	} {
		s.check(t)
	}
}

func TestSourceIsThePartThatAFindingIsIn(t *testing.T) {
	document := []byte(encoded(zipped(rendered(typeScript, "#!/bin/sh\n", typeCloudConfig, "hostnme: a\n"))))
	if got := Sources(document)[Check(UserData, document)[0].Part]; got != "hostnme: a\n" {
		t.Errorf("source = %q", got)
	}
}

func FuzzCheck(f *testing.F) {
	for _, s := range corpus(f) {
		f.Add(uint8(s.kind), []byte(s.text))
	}
	f.Add(uint8(VendorData), []byte(rendered(typeCloudConfig, "a: 1", typePlain, "#!/bin/sh")))
	f.Add(uint8(MetaData), []byte("instance_id: 1\n"))
	f.Fuzz(func(t *testing.T, kind uint8, document []byte) {
		for _, finding := range Check(Kind(kind%4), document) {
			if finding.Problem == "" || finding.Fix == "" || finding.Line < 0 || !utf8.ValidString(finding.String()) {
				t.Errorf("incomplete finding %#v", finding)
			}
		}
	})
}

func BenchmarkCheck1MiB(b *testing.B) {
	for name, entry := range map[string]string{
		"4KiB files": "  - path: /etc/app/a.conf\n    permissions: '0644'\n    content: |\n" +
			strings.Repeat("      listen = 127.0.0.1:8080 # where it listens\n", 84),
		"tiny files": "  - path: /etc/app/a.conf\n    permissions: '0644'\n" +
			"    content: |\n      listen = 127.0.0.1:8080\n      workers = 4\n",
	} {
		document := []byte("#cloud-config\nwrite_files:\n" + strings.Repeat(entry, 1<<20/len(entry)))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(document)))
			for b.Loop() {
				if fs := Check(UserData, document); fs != nil {
					b.Fatal(fs)
				}
			}
		})
	}
}
