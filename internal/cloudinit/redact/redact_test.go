package redact_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"firstboot/internal/cloudinit/redact"
	"firstboot/internal/cloudinit/seed"
)

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func gz(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func wrap(text, between string) string {
	var lines []string
	for line := range slices.Chunk([]byte(text), 64) {
		lines = append(lines, string(line))
	}
	return strings.Join(lines, between)
}

func runcmd(command string) string { return "#cloud-config\nruncmd:\n  - " + command + "\n" }

func file(fields string) string {
	return "#cloud-config\nwrite_files:\n  - path: /etc/app/app.conf\n    " + fields + "\n"
}

func userData(text string) seed.Documents { return seed.Documents{UserData: []byte(text)} }

func TestRepeatsAreHidden(t *testing.T) {
	for _, c := range []struct{ name, document, line, want string }{
		{"glued to an option", runcmd("mysql -pTr0ub4dor"), "bad login Tr0ub4dor here", "bad login [redacted] here"},
		{"short and glued", runcmd("mysql -pq7z"), "refused q7z", "refused [redacted]"},
		{"after a user", runcmd("curl -u a:Tr0ub4dor x"), "refused:Tr0ub4dor", "refused[redacted]"},
		{"an argument", runcmd("docker login -p hunter"), "docker: hunter is wrong", "docker: [redacted] is wrong"},
		{"a trace", runcmd("set -x; docker login -p hunter"), "+ docker login -p hunter", "+ [redacted]"},
		{"with harmless words in it", runcmd("echo not my zebra file"), "got: not my zebra file.", "got: [redacted]."},
		{"of harmless words", runcmd("login not-found!1"), "got not-found!1", "got [redacted]"},
		{"of punctuation", runcmd("login '!@#$%^&*'"), "got !@#$%^&*", "got [redacted]"},
		{"cut", runcmd("login Tr0ub4dor"), "got Tr0u...", "got [redacted]..."},
		{"joined", runcmd("login Tr0ub4dor"), "got xxTr0ub4doryy", "got xx[redacted]yy"},
		{"short and joined", runcmd("login q7zk"), "got xxq7zkyy", "got xx[redacted]yy"},
		{"percent-encoded", runcmd("login 'a@b/c#d'"), "GET ?p=a%40b%2Fc%23d", "GET ?p=[redacted]"},
		{"percent-decoded", runcmd("curl x?p=%41%42%43%44"), "got ABCD", "got [redacted]"},
		{"escaped by Python", runcmd("login größe"), `got gr\xc3\xb6\xc3\x9fe`, "got [redacted]"},
		{"encoded by the guest", runcmd("curl -u a:Tr0ub4dor"), "> Basic " + b64("a:Tr0ub4dor"), "> Basic [redacted]="},
		{"quoted for YAML", runcmd(`"login \u0054r\u0030ub"`), "got Tr0ub", "got [redacted]"},
		{"quoted for the shell", runcmd(`login q'7'"z"\k`), "got q7zk", "got [redacted]"},
		{"a piece that became a command", runcmd("mysql -pab;cdef"), "runcmd: 2: cdef: not found", "runcmd: 2: [redacted]: not found"},
		{"a piece that became a key", "#cloud-config\nx: {y: ab,cdef}\n", "got cdef", "got [redacted]"},
		{"the value of a package manager's option", runcmd("pip install --proxy hunter flask"), "hunter, flask", "[redacted], flask"},
		{"what snap is told", runcmd("snap set app hunter"), "got hunter", "got [redacted]"},
		{"the path of a URL", runcmd("curl https://h.example/var/T0K3N"), "404 /var/T0K3N", "404 [redacted]"},
		{"used in a path", runcmd("P=hunter; cat /tmp/$P"), "cat: /tmp/hunter: gone", "cat: /tmp/[redacted]: gone"},
		{"a here-document", "#!/bin/sh\ncat <<E\nhunter\nE\n", "got hunter", "got [redacted]"},
		{"a comment", "#cloud-config\n# hunter\n", "got hunter", "got [redacted]"},
		{"broken YAML", "#cloud-config\nx: [hunter\n", "got hunter", "got [redacted]"},
		{"a template", "## template: jinja\n#cloud-config\n{% set p = 'hunter' %}\n", "got hunter", "got [redacted]"},
		{"a base64 file", file("encoding: b64\n    content: " + b64("db=hunter\n")), "line 1: hunter?", "line 1: [redacted]?"},
		{"a tiny one", file("encoding: b64\n    content: " + b64("q7z")), "got q7z", "got [redacted]"},
		{"a packed file", file("encoding: gz+b64\n    content: " + b64(gz("hunter"))), "got hunter", "got [redacted]"},
		{"a binary file", file("encoding: gzip\n    content: !!binary " + b64(gz("hunter"))), "got hunter", "got [redacted]"},
		{"base64 in a command", runcmd("echo " + b64("hunter") + " | base64 -d"), "got hunter", "got [redacted]"},
		{"wrapped base64", "#!/bin/sh\nbase64 -d <<E\n" +
			wrap(b64(gz(fmt.Sprint(rand.New(rand.NewPCG(1, 1)).Perm(99), "hunter"))), "\n") + "\nE\n", "got hunter", "got [redacted]"},
		{"a packed document", b64(gz(runcmd("login hunter"))), "got hunter", "got [redacted]"},
		{"a MIME part", "Content-Type: multipart/mixed; boundary=B\nMIME-Version: 1.0\n\n--B\n" +
			"Content-Transfer-Encoding: quoted-printable\n\n#!/bin/sh\nx =68=75=6Eter\n--B--\n", "got hunter", "got [redacted]"},
		{"an archive", "#cloud-config-archive\n- content: |\n    #cloud-config\n    x: \"\\u0068\\u0075\\u006eter\"\n",
			"got hunter", "got [redacted]"},
		{"a password that looks harmless", "#cloud-config\npassword: failed\n", "it failed", "it [redacted]"},
		{"too damaged to read", gz(runcmd("login hunter"))[:20], "no such zebra", "no such [redacted]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			for i, d := range []seed.Documents{userData(c.document), {VendorData: []byte(c.document)}} {
				if got := redact.New(d).Lines([]string{c.line}); !slices.Equal(got, []string{c.want}) {
					t.Errorf("document %d: got %q, want %q", i, got, c.want)
				}
			}
		})
	}
}

func TestOtherDocumentsAndSecrets(t *testing.T) {
	d := seed.Documents{MetaData: []byte("local-hostname: web1\npin: zebra\n"), NetworkConfig: []byte("wifi: okapi\n")}
	got := redact.New(d, "", "denied", "at").Lines([]string{"web1: zebra, okapi", "access denied: fatal at once"})
	if want := []string{"web1: [redacted], [redacted]", "access [redacted]: fatal [redacted] once"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

const ordinary = `#cloud-config
hostname: web1
users: [default, {name: deploy, groups: "docker, adm"}]
packages: [htop, [libpq5, 15.1]]
write_files:
  - path: /srv/shop/README
    content: |
      This service is not found in the usual unit directory. If it failed to start, restart it with the
      commands below; 1 attempt is usually enough. Installation failures are logged, and no such file
      is ever removed. Temporary files could not be kept. Run parts of it as root when the time comes.
  - path: /etc/nginx/nginx.conf
    content: |
      user www-data;
      worker_processes 1;
      error_log /var/log/nginx/error.log;
      http { server { listen 80; location / { try_files $uri =404; } } }
runcmd:
  - systemctl restart nginx
  - [frobnicate, --now]
  - sudo -u deploy env A=1 migrate-db up
  - DEBIAN_FRONTEND=noninteractive apt-get install -y ngnix redis=7
  - cd /opt/shop/current && ./configure-shop
`

// These say the same with and without the documents.
var safeLines = []string{
	"Failed to restart nginx.service: Unit nginx.service not found.",
	"('scripts-user', RuntimeError('Runparts: 1 failures (runcmd) in 1 attempted commands'))",
	`Job for nginx.service failed because the control process exited with error code.`,
	`See "systemctl status nginx.service" and "journalctl -xeu nginx.service" for details.`,
	"E: Unable to locate package ngnix",
	"E: Package 'redis' has no installation candidate",
	"E: Sub-process /usr/bin/dpkg returned an error code (1)",
	"2026-12-25 16:35:23,713 - log_util.py[WARNING]: Failure when attempting to install packages: ['htop', 'libpq5']",
	`('package-update-upgrade-install', PackageInstallerError("Failed to install the following packages: ` +
		`{'htop'}. See associated package manager logs for more details."))`,
	"Running module ntp (<module 'cloudinit.config.cc_ntp' from '/usr/lib/python3/dist-packages/cloudinit/config/cc_ntp.py'>) failed",
	"Failed to run module scripts-user (scripts in /var/lib/cloud/instance/scripts)",
	"Failed at merging in cloud config part from part-001: empty cloud config",
	`Failed loading yaml blob. Invalid format at line 2 column 17: "while scanning for the next token`,
	"Unhandled non-multipart (text/x-not-multipart) userdata",
	"cloud-config failed schema validation! You may run 'sudo cloud-init schema --system' to check the details.",
	"device /dev/sr0 with label=cidata not a valid seed.",
	"curl: (22) The requested URL returned error: 404",
}

func TestOrdinaryErrorsStay(t *testing.T) {
	mask := redact.New(userData(ordinary))
	for _, line := range append([]string{
		"/var/lib/cloud/instance/scripts/runcmd: 3: frobnicate: not found",
		"env: ‘migrate-db’: No such file or directory",
		"/var/lib/cloud/instance/scripts/runcmd: 6: cd: can't cd to /opt/shop/current",
		"sh: 1: ./configure-shop: Permission denied",
		"mkdir: cannot create directory '/srv/shop/data': Read-only file system",
		"nginx: configuration file /etc/nginx/nginx.conf test failed",
		"usermod: group 'docker' does not exist",
		"sudo: unable to resolve host web1: Temporary failure in name resolution",
		"sudo: unknown user deploy",
		"Invalid cloud-config: write_files is wrong",
		"Temporary failure resolving 'mirror.example'",
		"größer, and nowhere in the documents: Xk29fj3",
	}, safeLines...) {
		if got := mask.Lines([]string{line}); !slices.Equal(got, []string{line}) {
			t.Errorf("got %q\nwant %q", got, line)
		}
	}
}

func TestBlind(t *testing.T) {
	cases := map[string]string{
		"+ mysql -uroot -pTr0ub4dor":                            "",
		"+ curl -u a:Tr0ub4dor https://h.example/":              "+ curl [redacted]",
		"+ docker login -p hunter":                              "+ [redacted] login [redacted]",
		"db=hunter":                                             "",
		"error: 1234 12:34:56 not-found!1 fAiLeD !@#$%^":        "error: [redacted]",
		"/var/lib/cloud/instance/scripts/runcmd: 2: cdef: gone": "/var/lib/cloud/instance/scripts/runcmd: 2: [redacted]",
		"sh: 2: mirror: not found":                              "sh: 2: [redacted] not found",
		"ls: cannot access '/etc/hunter': Permission denied":    "ls: cannot access [redacted] Permission denied",
		"Unit nginx.service:hunter not found":                   "Unit [redacted] not found",
		"/var/lib/cloud/instance/scripts/hunter failed":         "[redacted] failed",
	}
	for _, line := range safeLines {
		cases[line] = line
	}
	var blind *redact.Mask
	for line, want := range cases {
		if got := blind.Lines([]string{line}); strings.Join(got, "") != want || want == "" && len(got) > 0 {
			t.Errorf("%q:\ngot %q\nwant %q", line, got, want)
		}
	}
}

func TestNoSecretSurvives(t *testing.T) {
	places := []func(string) string{
		func(s string) string { return ordinary + "  - mysql -p" + s + "\n" },
		func(s string) string { return ordinary + "  - curl -u 'a:" + s + "' x\n" },
		func(s string) string { return ordinary + "  - [docker, login, -p, \"" + s + "\"]\n" },
		func(s string) string { return ordinary + "  - echo " + b64(s) + " | base64 -d\n" },
		func(s string) string { return ordinary + "# " + s + "\n" },
		func(s string) string { return ordinary + "x: [" + s + "\n" },
		func(s string) string { return file("encoding: gz+b64\n    content: " + b64(gz("x="+s))) },
		func(s string) string { return gz("#!/bin/sh\nX=" + s + " app\n") },
	}
	echoes := []func(string) string{
		func(s string) string { return s },
		func(s string) string { return "sh: 2: " + s + ": not found" },
		func(s string) string { return "+ app --key='" + s + "' failed" },
		func(s string) string { return "error" + s + "denied" },
		func(s string) string { return "GET /?k=" + url.QueryEscape(s) },
		func(s string) string { return "refused " + s[:len(s)*2/3] },
		func(s string) string { return s[len(s)/3:] + " is wrong" },
	}
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	const otherWords = "[redacted] error denied refused wrong found failed"
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		alphabet := []string{letters, letters[:26], letters + "!@#$%^&*()-_=+;:,./?"}[random.IntN(3)]
		chosen := make([]byte, 8+random.IntN(24))
		for i := range chosen {
			chosen[i] = alphabet[random.IntN(len(alphabet))]
		}
		secret := string(chosen)
		document, line := places[random.IntN(len(places))](secret), echoes[random.IntN(len(echoes))](secret)
		for _, mask := range []*redact.Mask{redact.New(userData(document)), nil} {
			shown := strings.Join(mask.Lines([]string{line}), "")
			for i := range len(secret) - 3 {
				if piece := secret[i : i+4]; strings.Contains(shown, piece) && !strings.Contains(otherWords, piece) {
					t.Errorf("%q survives in %q, from %q (blind: %t)", secret, shown, line, mask == nil)
					break
				}
			}
		}
	}
}

func TestAnyTextGivesValidLines(t *testing.T) {
	bits := strings.Fields(`a ab failed 1 / /etc . - : ' " \ \x4 %41 %c3 % ‘ ’ é İ [ ] { $( ; = aGVsbG8h H4sIAAAA sudo -u`)
	bits = append(bits, " ", " ")
	random := rand.New(rand.NewPCG(3, 4))
	text := func() string {
		var b strings.Builder
		for range random.IntN(12) {
			b.WriteString(bits[random.IntN(len(bits))])
		}
		return b.String()
	}
	for range 3000 {
		document := []string{"#!/bin/sh\n", "#cloud-config\nruncmd:\n- ", "## template: jinja\n"}[random.IntN(3)] + text() + "\n" + text()
		lines := []string{text(), text()}
		for _, mask := range []*redact.Mask{redact.New(userData(document), text()), nil} {
			if got := mask.Lines(lines); mask != nil && len(got) != len(lines) || !utf8.ValidString(strings.Join(got, "\n")) {
				t.Fatalf("got %q from %q with %q", got, lines, document)
			}
		}
	}
}

func BenchmarkMebibyte(b *testing.B) {
	var document strings.Builder
	document.WriteString(ordinary)
	for i := 0; document.Len() < 1<<20; i++ {
		fmt.Fprintf(&document, "  - echo 'the service %d could not start' %s >> /var/log/app\n", i, b64(fmt.Sprint("value ", i)))
	}
	d := userData(document.String())
	b.SetBytes(int64(len(d.UserData)))
	for b.Loop() {
		redact.New(d).Lines(safeLines)
	}
}
