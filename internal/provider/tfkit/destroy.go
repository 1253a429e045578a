package tfkit

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

// LetDestroy keeps a refused edit from blocking a destroy.
//
// To refresh state, a destroy first makes an ordinary plan, and throws it away unless it
// has an error. No request says so, but the command line of the CLI that started the provider
// does. Where that cannot be read, the errors stand.
func LetDestroy(server tfprotov6.ProviderServer) tfprotov6.ProviderServer {
	if destroys(commandLine(os.Getppid()), os.Getenv) {
		return destroying{server}
	}
	return server
}

// destroys reports a command that can create and update nothing.
func destroys(command []string, getenv func(string) string) bool {
	if len(command) == 0 {
		return false
	}
	args := command[1:]
	at := slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	if at < 0 {
		return false
	}
	verb := args[at]
	if verb != "plan" && verb != "apply" {
		return verb == "destroy"
	}
	var destroy bool
	for _, arg := range slices.Concat(strings.Fields(getenv("TF_CLI_ARGS_"+verb)), strings.Fields(getenv("TF_CLI_ARGS")), args[at+1:]) {
		if name, value, hasValue := strings.Cut(arg, "="); name == "-destroy" || name == "--destroy" {
			on, _ := strconv.ParseBool(value) // the CLI has refused anything else
			destroy = on || !hasValue
		}
	}
	return destroy
}

type destroying struct{ tfprotov6.ProviderServer }

// PlanResourceChange lets only the plan of a deletion fail.
func (s destroying) PlanResourceChange(
	ctx context.Context, req *tfprotov6.PlanResourceChangeRequest,
) (*tfprotov6.PlanResourceChangeResponse, error) {
	resp, err := s.ProviderServer.PlanResourceChange(ctx, req)
	if err != nil || resp.PlannedState == nil {
		return resp, err
	}
	deletes, err := resp.PlannedState.IsNull()
	if err == nil && !deletes {
		for _, diagnostic := range resp.Diagnostics {
			diagnostic.Severity = tfprotov6.DiagnosticSeverityWarning
		}
	}
	return resp, err
}
