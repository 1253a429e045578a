package userdata

import (
	"bytes"
	"encoding/base64"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"

	"firstboot/internal/cloudinit/seed"
)

const boothook = "#cloud-boothook\n#!/bin/sh\ntrue\n"

func everySetting() Settings {
	return Settings{
		InstanceID: "id-1", Name: "web1", User: "ops", Password: "$6$salt$hash",
		SSHKeys:     []string{"  ssh-ed25519 AAAA one\r\n\nssh-ed25519 BBBB two\n"},
		Nameservers: []string{"192.0.2.53"}, SearchDomains: []string{"example.com"}, Upgrade: true,
		Interfaces: []Interface{
			{Index: 2, MAC: "BC:24:11:00:00:03"},
			{Index: 1, MAC: "52:54:00:12:34:00", IPv4: "dhcp", IPv6: "auto"},
			{Index: 0, MAC: "BC:24:11:00:00:01", IPv4: "192.0.2.10/24",
				Gateway4: "192.0.2.1", IPv6: "2001:db8::10/64", Gateway6: "2001:db8::1"},
		},
		KeepHostKeys: true, Rerun: true, Boothook: []byte(boothook),
	}
}

func mustCompose(t *testing.T, d seed.Documents, s Settings) Composed {
	t.Helper()
	c, err := Compose(d, s)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func userData(text string) seed.Documents { return seed.Documents{UserData: []byte(text)} }

// readParts reads vendor-data with the standard library, as a second opinion.
func readParts(t *testing.T, document []byte) (types, contents []string) {
	t.Helper()
	message, err := mail.ReadMessage(bytes.NewReader(document))
	if err != nil {
		t.Fatal(err)
	}
	_, params, _ := mime.ParseMediaType(message.Header.Get("Content-Type"))
	for reader := multipart.NewReader(message.Body, params["boundary"]); ; {
		p, err := reader.NextPart()
		if err == io.EOF {
			return types, contents
		}
		if err != nil {
			t.Fatal(err)
		}
		var body io.Reader = p
		if p.Header.Get("Content-Transfer-Encoding") == "base64" {
			body = base64.NewDecoder(base64.StdEncoding, p)
		}
		content, _ := io.ReadAll(body)
		types, contents = append(types, p.Header.Get("Content-Type")), append(contents, string(content))
	}
}

// ourSettings returns the last part of vendor-data.
func ourSettings(t *testing.T, c Composed) string {
	t.Helper()
	_, contents := readParts(t, c.VendorData)
	return contents[len(contents)-1]
}

func sameYAML(t *testing.T, got, want string) {
	t.Helper()
	var g, w any
	if err := yaml.Unmarshal([]byte(got), &g); err != nil {
		t.Fatalf("%v in\n%s", err, got)
	}
	if err := yaml.Unmarshal([]byte(want), &w); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(w, g); diff != "" {
		t.Error(diff)
	}
}

func TestComposeAppliesEverySettingBesideUserData(t *testing.T) {
	const text = "#cloud-config\r\nusers: [{name: app}]\r\nruncmd: [ls]"
	c := mustCompose(t, userData(text), everySetting())
	if string(c.UserData) != text || c.InstanceID != "id-1" || !c.RunsBoothook || c.Unapplied != nil {
		t.Errorf("composed %+v", c)
	}
	sameYAML(t, string(c.MetaData),
		`{instance-id: id-1, local-hostname: web1.example.com, public-keys: [ssh-ed25519 AAAA one, ssh-ed25519 BBBB two]}`)
	sameYAML(t, ourSettings(t, c), `
manage_etc_hosts: localhost
user: {name: ops, hashed_passwd: $6$salt$hash, lock_passwd: false}
package_upgrade: true
ssh_deletekeys: false`)
	sameYAML(t, string(c.NetworkConfig), `
version: 1
config:
- type: physical
  name: eth0
  mac_address: "bc:24:11:00:00:01"
  subnets:
  - {type: static, address: 192.0.2.10/24, gateway: 192.0.2.1, dns_nameservers: [192.0.2.53], dns_search: [example.com]}
  - {type: static6, address: "2001:db8::10/64", gateway: "2001:db8::1", dns_nameservers: [192.0.2.53], dns_search: [example.com]}
- type: physical
  name: eth1
  mac_address: "52:54:00:12:34:00"
  subnets:
  - {type: dhcp4, dns_nameservers: [192.0.2.53], dns_search: [example.com]}
  - {type: ipv6_slaac, dns_nameservers: [192.0.2.53], dns_search: [example.com]}
- {type: nameserver, address: [192.0.2.53], search: [example.com]}`)

	for kind, document := range map[Kind][]byte{VendorData: c.VendorData, MetaData: c.MetaData, NetworkConfig: c.NetworkConfig} {
		if fs := Check(kind, document); fs != nil {
			t.Errorf("our own %s: %q", kind, fs)
		}
	}
}

func TestCloudInitAcceptsWhatWeAdd(t *testing.T) {
	t.Parallel()
	var samples []sample
	for _, s := range []Settings{
		everySetting(),
		{Name: "no", User: "root", Password: "123456", Nameservers: []string{"192.0.2.53"}, Interfaces: []Interface{{}}},
		{Password: "x", SearchDomains: []string{"on"}, Interfaces: []Interface{{IPv6: "dhcp"}}},
	} {
		c := mustCompose(t, seed.Documents{}, s)
		samples = append(samples, sample{kind: UserData, text: ourSettings(t, c)},
			sample{kind: NetworkConfig, text: string(c.NetworkConfig)})
	}
	for i, judgement := range askCloudInit(t, samples) {
		if judgement != "accepts" {
			t.Errorf("cloud-init %s\n%s", judgement, samples[i].text)
		}
	}
}

func TestComposeAddsOnlyAnInstanceIDToBareDocuments(t *testing.T) {
	d := seed.Documents{UserData: []byte("no header"), VendorData: []byte("#!/bin/sh\n"), NetworkConfig: []byte("version: 2")}
	want := Composed{Documents: d, InstanceID: "id", NeedsCloudInit: true}
	want.MetaData = []byte("instance-id: \"id\"\n")
	if diff := cmp.Diff(want, mustCompose(t, d, Settings{InstanceID: "id"})); diff != "" {
		t.Error(diff)
	}
	first, again, other := mustCompose(t, d, Settings{}), mustCompose(t, d, Settings{}), mustCompose(t, userData("other"), Settings{})
	if first.InstanceID != again.InstanceID || first.InstanceID == other.InstanceID {
		t.Errorf("ids from content: %q, %q, %q", first.InstanceID, again.InstanceID, other.InstanceID)
	}
}

func TestComposeUnwrapsUserData(t *testing.T) {
	const text = "#cloud-config\nhostname: a\n"
	for given, want := range map[string]string{
		byteOrderMark + text:           text,
		encoded(text):                  text,
		encoded(byteOrderMark + text):  text,
		encoded(zipped(text)) + "\r\n": text,
		zipped(text):                   zipped(text),
		"\t\n":                         "",
	} {
		if got := mustCompose(t, userData(given), Settings{}).UserData; string(got) != want {
			t.Errorf("%q is delivered as %q", given, got)
		}
	}
}

func TestComposeMetaData(t *testing.T) {
	for _, c := range []struct {
		given    string
		force    bool
		want, id string
	}{
		{"instance-id: mine # kept\nlocal-hostname: b", false, "instance-id: mine # kept\nlocal-hostname: b", "mine"},
		{"instance-id: mine\nlocal-hostname: b", true, "instance-id: \"ours\"\nlocal-hostname: \"b\"\n", "ours"},
		{`{"instance_id": "mine"}`, false, "instance-id: \"mine\"\nlocal-hostname: \"a\"\n", "mine"},
		{"instance-id: 0123\nlocal-hostname: no", false, "instance-id: \"0123\"\nlocal-hostname: \"no\"\n", "0123"},
		{"instance-id:\nx: [yes, 'yes', {k: ~}]", false,
			"instance-id: \"ours\"\n\"x\":\n  - yes\n  - \"yes\"\n  - \"k\": null\nlocal-hostname: \"a\"\n", "ours"},
	} {
		got := mustCompose(t, seed.Documents{MetaData: []byte(c.given)}, Settings{InstanceID: "ours", ForceInstanceID: c.force, Name: "a"})
		if string(got.MetaData) != c.want || got.InstanceID != c.id {
			t.Errorf("%q gives id %q and\n%s", c.given, got.InstanceID, got.MetaData)
		}
	}
}

func TestComposeKeepsVendorDataInAnyForm(t *testing.T) {
	const config, script = "#cloud-config\nfinal_message: café\n", "#!/bin/sh\r\ntrue"
	for _, c := range []struct {
		given           string
		types, contents []string
	}{
		{config, []string{typeCloudConfig}, []string{config}},
		{byteOrderMark + script, []string{typeScript}, []string{script}},
		{zipped(config), []string{typeCloudConfig}, []string{config}},
		{"#include\nhttps://example.com/a\n", []string{typeInclude}, []string{"#include\nhttps://example.com/a\n"}},
		{"runcmd: [a]", []string{typeUnknown}, []string{"runcmd: [a]"}},
		{encoded(zipped(rendered(typePlain, config, typeScript, script))), []string{typeCloudConfig, typeScript}, []string{config, script}},
	} {
		composed := mustCompose(t, seed.Documents{VendorData: []byte(c.given)}, Settings{Upgrade: true, Boothook: []byte(boothook)})
		types, contents := readParts(t, composed.VendorData)
		if settingsLine.MatchString(contents[0]) {
			types, contents = types[1:], contents[1:]
		}
		if !slices.Equal(types, slices.Concat([]string{typeBoothook}, c.types, []string{typeCloudConfig})) ||
			!slices.Equal(contents, slices.Concat([]string{boothook}, c.contents, []string{"#cloud-config\npackage_upgrade: true\n"})) {
			t.Errorf("%q gives\n%s", c.given, composed.VendorData)
		}
	}
}

func TestTheDocumentsWin(t *testing.T) {
	const hash = "$6$salt$hash"
	for _, c := range []struct {
		config    string
		settings  Settings
		want      string
		unapplied string
	}{
		{"{}", Settings{User: "root"}, "{user: {name: root}, disable_root: false}", ""},
		{"{}", Settings{Password: hash}, "{password: " + hash + ", chpasswd: {expire: false}}", ""},
		{"password: theirs", Settings{Password: hash, Upgrade: true}, "{package_upgrade: true}", "set `password`"},
		{
			"users: [{name: ops, shell: /bin/zsh, lock-passwd: false, passwd: theirs, sudo: null, uid: 7}]",
			Settings{User: "ops", Password: hash},
			"user: {name: ops, shell: /bin/zsh, lock_passwd: false, sudo: null}", "give that user another",
		},
		{"user: {name: theirs}", Settings{User: "ops", Password: hash},
			"{password: " + hash + ", chpasswd: {expire: false}}", "name another under `user`"},
		{"users: [{name: app}]", Settings{Password: hash, Upgrade: true}, "{package_upgrade: true}", "has no `default`"},
		{"chpasswd: {list: 'a:b'}", Settings{Password: hash}, "{password: " + hash + ", chpasswd: {expire: false}}", "under `chpasswd`"},
		{"vendor_data: {enabled: no}", Settings{Upgrade: true}, "{package_upgrade: true}", "turns vendor-data off"},
	} {
		composed := mustCompose(t, userData("#cloud-config\n"+c.config), c.settings)
		sameYAML(t, ourSettings(t, composed), c.want)
		if got := strings.Join(composed.Unapplied, " "); !strings.Contains(got, c.unapplied) || (got == "") != (c.unapplied == "") {
			t.Errorf("%s: unapplied %q", c.config, got)
		}
	}
}

func TestComposeFollowsTheDocumentsHostname(t *testing.T) {
	for text, want := range map[string]string{
		"#cloud-config\nhostname: theirs":                                  "theirs.example.com",
		rendered(typeCloudConfig, "fqdn: a.example.org"):                   "a.example.org",
		jinjaHeader + "\n#cloud-config\nhostname: {{ v1.local_hostname }}": "web1.example.com",
	} {
		c := mustCompose(t, userData(text), Settings{InstanceID: "id", Name: "web1", SearchDomains: []string{"example.com"}})
		sameYAML(t, string(c.MetaData), "{instance-id: id, local-hostname: "+want+"}")
	}
}

func TestComposeAroundTheUsersOwnKeysAndNetwork(t *testing.T) {
	d := seed.Documents{MetaData: []byte("public-keys: theirs"), NetworkConfig: []byte("version: 2")}
	c := mustCompose(t, d, Settings{SSHKeys: []string{"ours"}, Interfaces: []Interface{{IPv4: "dhcp"}}})
	sameYAML(t, ourSettings(t, c), "ssh_authorized_keys: [ours]")
	if string(c.NetworkConfig) != "version: 2" || len(c.Unapplied) != 1 {
		t.Errorf("network-config %q, unapplied %q", c.NetworkConfig, c.Unapplied)
	}
	if c := mustCompose(t, seed.Documents{}, Settings{Interfaces: []Interface{{MAC: "bc:24:11:00:00:01"}}}); c.NetworkConfig != nil {
		t.Errorf("a NIC without addresses loses its DHCP:\n%s", c.NetworkConfig)
	}
}

func TestComposeKnowsWhenTheBoothookIsOff(t *testing.T) {
	for _, config := range []string{"vendor_data: {enabled: false}", "vendor_data: {disabled_handlers: [text/cloud-boothook]}"} {
		if mustCompose(t, userData("#cloud-config\n"+config), Settings{Boothook: []byte(boothook)}).RunsBoothook {
			t.Errorf("the boothook runs despite %s", config)
		}
	}
}

func TestComposeGivesOtherAgentsMetaDataAndTheNetwork(t *testing.T) {
	for _, text := range forOtherAgents {
		c := mustCompose(t, userData(text), everySetting())
		if string(c.UserData) != text || c.VendorData != nil || c.RunsBoothook || !c.ForAnotherAgent || c.NeedsCloudInit ||
			!bytes.HasPrefix(c.NetworkConfig, []byte("version: 1\n")) || !bytes.Contains(c.NetworkConfig, []byte("192.0.2.10/24")) ||
			!bytes.HasPrefix(c.MetaData, []byte("instance-id: \"id-1\"\nlocal-hostname: \"web1.example.com\"\n")) {
			t.Errorf("%q gives %+v", text, c)
		}
	}
}

func TestOnlyTheUsersOwnDocumentsNeedCloudInit(t *testing.T) {
	for _, c := range []struct {
		documents seed.Documents
		want      bool
	}{
		{seed.Documents{}, false},
		{seed.Documents{UserData: []byte("\r\n"), MetaData: []byte("a: b"), NetworkConfig: []byte("version: 2")}, false},
		{seed.Documents{UserData: []byte(talosConfig), VendorData: []byte("#!/bin/sh")}, false},
		{seed.Documents{VendorData: []byte("#!/bin/sh")}, true},
		{userData("#cloud-config"), true},
	} {
		if got := mustCompose(t, c.documents, everySetting()).NeedsCloudInit; got != c.want {
			t.Errorf("%q: NeedsCloudInit = %v", c.documents, got)
		}
	}
}

func TestComposeRefuses(t *testing.T) {
	for _, c := range []struct {
		documents seed.Documents
		settings  Settings
		want      string
	}{
		{seed.Documents{MetaData: []byte("a: b: c")}, Settings{}, "meta-data: line 1, column 5"},
		{seed.Documents{VendorData: []byte(gzipMagic)}, Settings{Name: "a"}, "vendor-data: the gzip data is damaged"},
		{seed.Documents{UserData: make([]byte, MaxSize+1)}, Settings{}, "user-data: the document is larger"},
		{seed.Documents{}, Settings{Password: "$y$j9T$salt$hash"}, "name a user too"},
		{seed.Documents{}, Settings{Password: strings.Repeat("x", 512)}, "longer than"},
	} {
		if _, err := Compose(c.documents, c.settings); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("error %v, want %q", err, c.want)
		}
	}
}

func TestPasswordIsHashed(t *testing.T) {
	// From `openssl passwd -6 -salt SALT hunter22`.
	for id, hash := range map[string]string{
		"a": "$6$Qiy8qunuSztTxS6m$Rw1ywtc.EDh1wMiWcoSorpRYxEZ7BLpgjuPn0gHsrxoiTscgN/8kwmLWJxm4fcmbWYQFsAP.I9SxpdZt8IBol.",
		"b": "$6$DR4qmpna5dKUiNeB$ed3W2uQM6doZu3hT8Hsmr8tGJlQ.AM/s9VunhUbylhcocCUfwwqV6uncXsroYCxa/FqnPC0p/XrYdv4tpylNr1",
	} {
		c := mustCompose(t, seed.Documents{}, Settings{InstanceID: id, User: "ops", Password: "hunter22"})
		sameYAML(t, ourSettings(t, c), "user: {name: ops, lock_passwd: false, hashed_passwd: "+hash+"}")
	}
}

func TestEveryValueStaysText(t *testing.T) {
	tricky := rapid.SampledFrom([]string{
		"no", "~", "0123", "12:30", "1e3", "2030-01-01", "=", "<<", "a: b", "#c", "*d", "\t", "\u0085", `\"`, "\n- x",
	})
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(tricky, rapid.StringN(1, 20, -1).Filter(func(s string) bool {
			return !strings.ContainsAny(s, tabMark+expressionMark)
		})).Draw(t, "text")
		mapping := newMapping()
		mapping.set(text, textList([]string{text}))
		read, fs := parseYAML(mapping.yaml())
		if fs != nil || read.key(text).typ != textType || read.get(text).items[0].typ != textType || read.get(text).items[0].text != text {
			t.Fatalf("%s reads back otherwise: %v", mapping.yaml(), fs)
		}
	})
}

func TestSecrets(t *testing.T) {
	got, _ := Secrets(seed.Documents{
		UserData: []byte(encoded(zipped(rendered(typeCloudConfig, `
password: "two \"words"
ssh_pwauth: true
users: [default, {name: alice, lock_passwd: false, sudo: "ALL=(ALL) NOPASSWD:ALL", plain_text_passwd: plain-one}]
chpasswd: {list: ["root:listed-one"]}
write_files:
- {path: /a, permissions: "0600", content: "private line"}
- {path: /b, content: "public line"}
runcmd: ["echo 'alice:piped-one' | chpasswd", "join --token flag-one", "git clone https://u:url-one@example.com/r"]
`, typeScript,
			"#!/bin/sh\nexport API_KEY='env one'\ncat <<E\n-----BEGIN RSA PRIVATE KEY-----\nPEMBODY\n-----END RSA PRIVATE KEY-----\nE")))),
		VendorData: []byte("#cloud-config\n: broken [\npassword: broken-one\nx $6$salt$hash"),
	})
	for _, want := range []string{
		`two "words`, "plain-one", "listed-one", "private line", "piped-one",
		"flag-one", "url-one", "env one", "PEMBODY", "broken-one", "$6$salt$hash",
	} {
		if !slices.Contains(got, want) {
			t.Errorf("%q is missing from %q", want, got)
		}
	}
	for _, secret := range got {
		if slices.Contains([]string{"alice", "public line", "true", "false,", "{list:"}, secret) {
			t.Errorf("%q is no secret", secret)
		}
	}
}

func FuzzCompose(f *testing.F) {
	f.Add([]byte("#cloud-config\nusers: [{name: ops, sudo: [a]}]"),
		[]byte(rendered(typePlain, "#!/bin/sh")), []byte("instance_id: 1\na: [{b: !!binary aGk=}]"))
	f.Fuzz(func(t *testing.T, user, vendor, meta []byte) {
		d := seed.Documents{UserData: user, VendorData: vendor, MetaData: meta}
		Secrets(d)
		c, err := Compose(d, everySetting())
		if err != nil {
			return
		}
		if root, fs := parseMetaData(string(c.MetaData)); root.get(instanceIDKey).textOr("") != c.InstanceID {
			t.Errorf("meta-data lacks the id %q: %v\n%s", c.InstanceID, fs, c.MetaData)
		}
		parts, _ := split(string(c.VendorData))
		if c.RunsBoothook &&
			(len(parts) < 3 || parts[1].content != boothook || gravest(checkContent(VendorData, parts[len(parts)-1])) == "error") {
			t.Errorf("our parts are damaged:\n%s", c.VendorData)
		}
	})
}
