package cli

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/diag"
)

func checkCommand() *cobra.Command {
	var o checkOptions
	cmd := &cobra.Command{
		Use:   "check [FILE...]",
		Short: "Find what cloud-init would drop, choke on or ignore",
		Long: `Run the checks of a plan on cloud-init documents. With no FILE, or with -, read
standard input.

A file is taken for user-data, unless its name has meta-data, vendor-data or
network-config in it. The exit status is 1 if any has an error.`,
		Example: `  firstboot check web.yaml
  firstboot check --kind network-config lan.yaml
  tofu output -raw user_data | firstboot check --strict`,
		RunE: o.run,
	}
	cmd.Flags().StringVar(&o.kind, "kind", "", "take every file for this `kind`: "+strings.Join(kindNames(), ", "))
	cmd.Flags().BoolVar(&o.strict, "strict", false, "exit with 1 for warnings too")
	cmd.Flags().BoolVar(&o.json, "json", false, "print JSON")
	_ = cmd.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions(kindNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

type checkOptions struct {
	kind         string
	strict, json bool
}

func (o *checkOptions) run(cmd *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		if isTerminal(cmd.InOrStdin()) {
			return errors.New("name a file, or pipe a document in")
		}
		paths = []string{"-"}
	}
	kindOf := kindByFileName
	if o.kind != "" {
		kind, err := parseKind(o.kind)
		if err != nil {
			return err
		}
		kindOf = func(string) userdata.Kind { return kind }
	}

	var status exitStatus
	var reports []jsonReport
	out := newPrinter(cmd.OutOrStdout())
	for _, path := range paths {
		content, err := readDocument(cmd, path)
		if err != nil {
			cmd.PrintErrf("%s: %v\n", cmd.CommandPath(), err)
			status = exitTrouble
			continue
		}
		r := newReport(path, kindOf(path), content)
		if r.count(diag.Error) > 0 || o.strict && len(r.findings) > 0 {
			status = max(status, exitFaults)
		}
		if o.json {
			reports = append(reports, r.json())
			continue
		}
		r.print(out)
		out.linef("%s: %s", r.name, r.summary())
	}
	if o.json {
		if err := writeJSON(out, map[string]any{"files": list(reports)}); err != nil {
			return err
		}
	}
	if status != 0 {
		return status
	}
	return nil
}

func kindByFileName(path string) userdata.Kind {
	for _, kind := range userdata.Kinds {
		if strings.Contains(squeeze(filepath.Base(path)), squeeze(kind.String())) {
			return kind
		}
	}
	return userdata.UserData
}
