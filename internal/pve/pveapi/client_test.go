package pveapi_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/pveapi"
)

func connect(t *testing.T, lab *harness.Proxmox, config pveapi.Config) *pveapi.Client {
	t.Helper()
	config.URL, config.CAFile = lab.URL(), lab.CAFile()
	if config.User == "" {
		config.TokenID, config.TokenSecret = lab.Token().TokenID, lab.Token().Secret
	}
	client, err := pveapi.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func says(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want %q", err, phrase)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	const url = "https://pve.example.com:8006"
	for phrase, config := range map[string]pveapi.Config{
		"no Proxmox API URL":     {},
		"not an https address":   {URL: "pve.example.com:8006"},
		"holds credentials":      {URL: "https://a:b@pve.example.com"},
		"no Proxmox credentials": {URL: url},
		"user@realm!name":        {URL: url, TokenID: "ci", TokenSecret: "s"},
		"has no secret":          {URL: url, TokenID: "ci@pve!ci"},
		"has no realm":           {URL: url, User: "root", Password: "p"},
		"no PEM certificate":     {URL: url, User: "root@pam", Password: "p", CAFile: "client_test.go"},
		"proxy is not a URL":     {URL: url, User: "root@pam", Password: "p", Proxy: "proxy"},
	} {
		_, err := pveapi.New(config)
		says(t, err, phrase)
	}
}

func TestEverySpellingOfTheURLIsTheSame(t *testing.T) {
	for _, ending := range []string{"", "/", "/api2/json", "/api2/json/", "/#v1:0:18"} {
		client, err := pveapi.New(pveapi.Config{URL: "https://pve.example.com:8006" + ending, User: "root@pam", Password: "p"})
		if err != nil || client.URL() != "https://pve.example.com:8006/api2/json" {
			t.Errorf("%q gives %v, %v", ending, client, err)
		}
	}
}

func TestAPasswordSessionOutlivesItsTicket(t *testing.T) {
	const secret = "JBSWY3DPEHPK3PXP"
	everything := []pvelab.Grant{{Path: "/", Roles: []string{"Administrator"}}}
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
		c.Users = []pvelab.User{{
			ID: "ops@pve", Password: "a&b=c; d", Grants: everything,
		}, {ID: "two@pve", Password: "password", TOTP: secret, Grants: everything}}
	})
	write := func(client *pveapi.Client, pool string) error {
		return client.Do(t.Context(), http.MethodPost, "/pools", pveapi.Params{"poolid": pool}, nil)
	}
	client := connect(t, lab, pveapi.Config{User: "ops@pve", Password: "a&b=c; d"})
	before := write(client, "a")
	lab.ExpireTickets()
	withCode := connect(t, lab, pveapi.Config{User: "two@pve", Password: "password", OTP: pvelab.TOTP(secret, time.Now())})
	if err := errors.Join(before, write(client, "b"), write(withCode, "c")); err != nil {
		t.Fatal(err)
	}
	says(t, write(connect(t, lab, pveapi.Config{User: "two@pve", Password: "password"}), "d"), "two-factor")

	lab.ClearLog()
	wrong := connect(t, lab, pveapi.Config{User: "ops@pve", Password: "wrong"})
	says(t, errors.Join(write(wrong, "e"), write(wrong, "e")), "was refused")
	if requests := lab.Requests(); len(requests) != 1 {
		t.Errorf("a wrong password was tried again: %v", requests)
	}
}

func TestErrorsKeepTheirReasonAndFields(t *testing.T) {
	// 8.2 explains itself in the reason phrase alone.
	for _, version := range []string{"8.2", "9.2"} {
		lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
			c.Version, c.Files, c.Storages[2].Content = version, nil, []string{"iso"}
		})
		client := connect(t, lab, pveapi.Config{})
		if err := client.Get(t.Context(), "/nodes/n1/qemu/777/config", nil, nil); !pveapi.Says(err, pveapi.NoSuchGuest) {
			t.Errorf("%s: a missing VM gives %v", version, err)
		}
		err := client.Get(t.Context(), "/cluster/nextid", pveapi.Params{"vmid": "9000"}, nil)
		if refusal, ok := errors.AsType[*pveapi.Error](err); !ok || refusal.Status != http.StatusBadRequest ||
			!strings.Contains(string(refusal.Fields["vmid"]), "already exists") {
			t.Errorf("%s: a taken id gives %#v", version, err)
		}
		err = client.Run(t.Context(), http.MethodPost, "/nodes/n1/qemu/9000/status/start", nil)
		if _, ok := errors.AsType[*pveapi.TaskError](err); !ok || !strings.Contains(err.Error(), "it's a template") {
			t.Errorf("%s: a failed task gives %v", version, err)
		}
	}
}

func TestOnlyReadsAreSentAgain(t *testing.T) {
	lab := harness.StartProxmox(t)
	client := connect(t, lab, pveapi.Config{})
	for _, kind := range []pvelab.FaultKind{pvelab.DropAfter, pvelab.TimeoutAfter} {
		if err := errors.Join(lab.Inject(pvelab.Fault{Kind: kind, Path: "/version", Times: 2}),
			lab.Inject(pvelab.Fault{Kind: kind, Path: "/pools", Times: 1})); err != nil {
			t.Fatal(err)
		}
		lab.ClearLog()
		readErr := client.Get(t.Context(), "/version", nil, nil)
		writeErr := client.Do(t.Context(), http.MethodPost, "/pools", pveapi.Params{"poolid": "p" + string(kind)}, nil)
		if readErr != nil || !pveapi.Unanswered(writeErr) || len(lab.Writes()) != 1 {
			t.Errorf("%s: the read gives %v, the write %v, after %v", kind, readErr, writeErr, lab.Writes())
		}
	}
}

func TestCredentialsFollowNoRedirect(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			t.Error("the redirect was followed")
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	defer server.Close()
	client, err := pveapi.New(pveapi.Config{URL: server.URL, TokenID: "ci@pve!ci", TokenSecret: "s"})
	if err != nil {
		t.Fatal(err)
	}
	says(t, client.Get(t.Context(), "/version", nil, nil), "redirects to /elsewhere")
}

func TestRepliesAreReadLoosely(t *testing.T) {
	var reply struct {
		Texts []pveapi.Text
		Ints  []pveapi.Int
		Bools []pveapi.Bool
	}
	err := json.Unmarshal([]byte(`{"texts": ["a", 512, 0.5, true, null], "ints": [100, "100", 1e3, "", null],
		"bools": [1, "1", true, 0, "", null]}`), &reply)
	if got, want := fmt.Sprint(reply), "{[a 512 0.5 1 ] [100 100 1000 0 0] [true true true false false false]}"; err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestPropertyStringsKeepUnknownFields(t *testing.T) {
	props := pveapi.ParseProps("local:32, ssd=1,from-the-future=a=b", "file")
	props["cache"] = "none"
	if got := props.Format("file"); got != "local:32,cache=none,from-the-future=a=b,ssd=1" {
		t.Errorf("got %s", got)
	}
}

func TestSizesSurviveTheRoundTrip(t *testing.T) {
	for text, want := range map[string]int64{"10G": 10 << 30, "2252m": 2252 << 20, "0.5T": 1 << 39, "368K": 368 << 10, "1000": 1000} {
		if got, err := pveapi.ParseSize(text); got != want || err != nil {
			t.Errorf("%s is %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "G", "-1G", "10GB", "99999999999T"} {
		if got, err := pveapi.ParseSize(text); err == nil {
			t.Errorf("%q is %d", text, got)
		}
	}
	sizes := rapid.Custom(func(t *rapid.T) int64 {
		return rapid.Int64Range(0, 1<<12).Draw(t, "count") << rapid.IntRange(0, 40).Draw(t, "shift")
	})
	for seed := range 500 {
		size := sizes.Example(seed)
		if got, err := pveapi.ParseSize(pveapi.FormatSize(size)); got != size || err != nil {
			t.Errorf("%d is written as %s", size, pveapi.FormatSize(size))
		}
	}
}
