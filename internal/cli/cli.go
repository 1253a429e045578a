// Package cli is the firstboot command: a file for each subcommand.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"firstboot/internal/version"
)

// An exitStatus ends a command that has already said why.
type exitStatus int

const (
	// exitFaults means that the command did its job, and the news is bad.
	exitFaults exitStatus = 1
	// exitTrouble means that it could not do its job.
	exitTrouble exitStatus = 2
	// exitUnverified means that a guest gave no verdict.
	exitUnverified exitStatus = 3
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Run runs the command, and returns its exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "firstboot",
		Short: "Check, build and try cloud-init documents, and set up firstboot's providers",
		Long: `Check, build and try cloud-init documents, and set up firstboot's providers.

The exit status is 0 if all is well, 1 if the command found a fault, and 2 if
it could not do its job.`,
		Version:       version.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(checkCommand(), doctorCommand(), tryCommand(), seedCommand(), migrateCommand(), installCommand())
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintf(stderr, "%s: %s\n", cmd.CommandPath(), spelling.Text(err.Error()))
	if !started {
		fmt.Fprintf(stderr, "Run `%s --help` for examples.\n", cmd.CommandPath())
	}
	return int(exitTrouble)
}
