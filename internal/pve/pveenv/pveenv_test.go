package pveenv

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func read(env map[string]string) (Settings, error) {
	return Read(func(name string) string { return env[name] })
}

func TestValuesAreParsed(t *testing.T) {
	got, err := read(map[string]string{
		"PM_API_URL": "https://pve", "PM_PASS": "secret", "PM_TLS_INSECURE": " yes ", "PM_DEBUG": "T",
		"PM_TIMEOUT": "60", "PM_HTTP_HEADERS": "X-Team,ops",
	})
	api := got.API
	if err != nil || api.URL != "https://pve" || api.Password != "secret" || !api.Insecure || api.Headers.Get("X-Team") != "ops" {
		t.Errorf("got %+v, %v", api, err)
	}
	if !got.Debug || got.TaskTimeout != time.Minute {
		t.Errorf("got %+v", got)
	}
}

func TestAMalformedVariableIsNamed(t *testing.T) {
	for _, name := range []string{"PM_TLS_INSECURE", "PM_DEBUG", "PM_TIMEOUT", "PM_HTTP_HEADERS"} {
		if _, err := read(map[string]string{name: "perhaps"}); err == nil || !strings.HasPrefix(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func lookup(pairs string) Lookup {
	values := map[string]string{}
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}

func TestOneDialectSignsIn(t *testing.T) {
	const (
		telmate = " PM_API_URL=https://t PM_API_TOKEN_ID=t@pve!t PM_API_TOKEN_SECRET=t "
		bpg     = " PROXMOX_VE_ENDPOINT=https://b PROXMOX_VE_API_TOKEN=b=b@pve!b=s "
	)
	for _, c := range []struct{ arguments, variables, want string }{
		{"", telmate + "PROXMOX_VE_INSECURE=1 PROXMOX_VE_MIN_TLS=1.3", "https://t t@pve!t t insecure=false tls=0 notes=0"},
		{"", bpg + "PM_TLS_INSECURE=1", "https://b b=b@pve!b s insecure=false tls=304 notes=0"},
		{"", "PM_VE_ENDPOINT=https://b PM_VE_INSECURE=1 PM_VE_MIN_TLS=1.2", "https://b   insecure=true tls=303 notes=0"},
		{"", telmate + bpg, "https://t t@pve!t t insecure=false tls=0 notes=1"},
		{"PROXMOX_VE_ENDPOINT=https://a", telmate + bpg, "https://a b=b@pve!b s insecure=false tls=304 notes=0"},
		{"PROXMOX_VE_ENDPOINT=https://a", telmate, "https://a   insecure=false tls=304 notes=0"},
		{"PM_API_URL=https://a", bpg, "https://a   insecure=false tls=0 notes=0"},
		{"PROXMOX_VE_INSECURE=true PROXMOX_VE_MIN_TLS=1.3", telmate, "https://t t@pve!t t insecure=true tls=304 notes=0"},
		{"PM_TLS_INSECURE=false", bpg + "PROXMOX_VE_INSECURE=1", "https://b b=b@pve!b s insecure=false tls=304 notes=0"},
		{"PM_USER=a PROXMOX_VE_ENDPOINT=https://a", "", "keep to one"},
		{"", "PROXMOX_VE_API_TOKEN=secret", "must have the form"},
		{"", bpg + "PROXMOX_VE_MIN_TLS=2", "PROXMOX_VE_MIN_TLS is"},
	} {
		s, err := ReadWith(lookup(c.arguments), lookup(c.variables))
		api := s.API
		got := fmt.Sprintf("%s %s %s insecure=%t tls=%x notes=%d",
			api.URL, api.TokenID, api.TokenSecret, api.Insecure, api.MinTLS, len(s.Notes))
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, "secret") {
			t.Errorf("%s with %s: got %s, want %s", c.arguments, c.variables, got, c.want)
		}
	}
}
