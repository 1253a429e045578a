package tfkit

import (
	"strings"
	"testing"
)

func TestWhichCommandsDestroy(t *testing.T) {
	for _, c := range []struct {
		command, variable string
		want              bool
	}{
		{"tofu destroy -auto-approve", "", true},
		{"terraform -chdir=prod destroy", "", true},
		{"tofu plan -out=p -destroy", "", true},
		{"tofu apply --destroy=true", "", true},
		{"tofu plan", "TF_CLI_ARGS_plan", true},
		{"tofu apply", "TF_CLI_ARGS", true},
		{"tofu apply", "TF_CLI_ARGS_plan", false},
		{"tofu plan -destroy=false", "TF_CLI_ARGS", false},
		{"tofu apply destroy", "", false},
		{"tofu -chdir=destroy plan -out destroy", "", false},
		{"tofu test", "TF_CLI_ARGS", false},
		{"destroy", "", false},
		{"", "", false},
	} {
		getenv := func(name string) string { return map[string]string{c.variable: "-no-color -destroy"}[name] }
		if got := destroys(strings.Fields(c.command), getenv); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
