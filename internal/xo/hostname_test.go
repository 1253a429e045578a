package xo

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"
)

func TestExpandHostname(t *testing.T) {
	const header = "#cloud-config\n"
	part := func(mediaType, content string) string {
		return "--B\r\nContent-Type: " + mediaType + "\r\n\r\n" + content + "\r\n"
	}
	multipart := func(hostname string) string {
		return "Content-Type: multipart/mixed; boundary=\"B\"\nMIME-Version: 1.0\r\n\r\n" +
			part("text/x-shellscript", "#!/bin/sh\ncat <<E\nhostname: {name}\nE\n") +
			part("text/cloud-config", "hostname: "+hostname) + "--B--\r\n"
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write([]byte(header + "hostname: {name}\n"))
	packer.Close()
	for name, c := range map[string][2]string{
		"percent":         {header + "hostname: {name}%\n", header + "hostname: \"web0\"\n"},
		"fqdn":            {header + "fqdn: {name}-{index}.example.com # {name}\n", header + "fqdn: \"web-0.example.com\" # {name}\n"},
		"quoted":          {header + "\"hostname\": '{name}'", header + "\"hostname\": \"web\""},
		"CRLF and a BOM":  {"\uFEFF#cloud-config\r\nhostname :  {name}% \r\n", "#cloud-config\r\nhostname :  \"web0\" \r\n"},
		"indented":        {"  #cloud-config\n  ---\n  hostname: {name}\n", "  #cloud-config\n  ---\n  hostname: \"web\"\n"},
		"JSON":            {header + `{"a":{"fqdn":"{name}"},"hostname":"{name}%"}`, header + `{"a":{"fqdn":"{name}"},"hostname":"web0"}`},
		"multipart":       {multipart("{name}%"), multipart(`"web0"`)},
		"gzip and base64": {base64.StdEncoding.EncodeToString(packed.Bytes()), header + "hostname: \"web\"\n"},

		"a lone percent":   {header + "hostname: web%\n"},
		"other settings":   {header + "runcmd: ['date +%s {name}']\nwrite_files:\n- content: |\n    hostname: {name}%\n"},
		"a script":         {"#!/bin/sh\nhostname: {name}\n"},
		"a jinja variable": {"## template: jinja\n" + header + "hostname: {{name}}\n"},
		"a cut multipart":  {strings.TrimSuffix(multipart("a"), "--B--\r\n")},
	} {
		want := c[1]
		if want == "" {
			want = c[0]
		}
		if got := string(ExpandHostname([]byte(c[0]), "web")); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestHostLabel(t *testing.T) {
	for label, want := range map[string]string{
		"krolda - novější2": "krolda-novejsi2", "Web_1 (prod)": "web-1-prod",
		"db1.example.com": "db1.example.com", "数据库": "vm", "-a-.-b-": "a.b",
	} {
		if got := hostLabel(label); got != want {
			t.Errorf("%q gives %q, want %q", label, got, want)
		}
	}
}

func TestAnyLabelGivesAValidHostName(t *testing.T) {
	valid := regexp.MustCompile(`\A[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*\z`)
	check(t, 500, func(t *rapid.T) {
		label := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a-z0-9 .:#'"\n-]{0,90}`), rapid.StringMatching(`[a-z]{60,70}`)).
			Draw(t, "label")
		template := rapid.SampledFrom([]string{"{name}", "{name}%", "vm-{name}-{index}", "{name}.example.com"}).Draw(t, "template")
		var settings map[string]any
		document := ExpandHostname([]byte("#cloud-config\nhostname: "+template+"\n"), label)
		if err := yaml.Unmarshal(document, &settings); err != nil {
			t.Fatal(err)
		}
		if name, _ := settings["hostname"].(string); !valid.MatchString(name) || len(settings) != 1 {
			t.Fatalf("got %q", document)
		}
	})
}
