package pveenv

import (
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
