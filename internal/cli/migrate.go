package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"firstboot/internal/migrate"
)

func migrateCommand() *cobra.Command {
	var write, asJSON bool
	cmd := &cobra.Command{
		Use:   "migrate [DIR]",
		Short: "Switch Terraform configurations and Ansible playbooks to firstboot",
		Long: `Switch what is below DIR, and the local modules that it calls, from Telmate's
and bpg's Proxmox providers, the Xen Orchestra provider, and Ansible's
proxmox_kvm and proxmox. What firstboot does not serve keeps its old provider,
under a second local name.

Without --write it only shows the changes. It never touches state: it prints the
commands for that. If a file cannot be rewritten, it changes nothing and
exits with 1.`,
		Example: `  firstboot migrate infra/
  firstboot migrate infra/ --write`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(cmd *cobra.Command, args []string) error {
			plan, err := migrate.Prepare(cmp.Or(strings.Join(args, ""), "."))
			if err == nil && write {
				err = plan.Write()
			}
			if err != nil {
				return err
			}
			if out := newPrinter(cmd.OutOrStdout()); asJSON {
				err = writeJSON(out, migrationJSON(plan, write))
			} else {
				printMigration(out, plan, write)
			}
			if err == nil && plan.Obstacles != nil {
				return exitFaults
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&write, "write", "w", false, "change the files")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func migrationJSON(plan *migrate.Plan, written bool) any {
	changes := []map[string]string{}
	for _, c := range plan.Changes {
		changes = append(changes, map[string]string{"path": c.Path, "diff": c.Diff()})
	}
	return map[string]any{
		"written": written && len(changes) > 0, "changes": changes,
		"obstacles": list(plan.Obstacles), "notes": list(plan.Notes), "moves": list(plan.Moves),
		"mixed": list(plan.Mixed), "ways_back": list(plan.WaysBack),
	}
}

func printMigration(out printer, plan *migrate.Plan, written bool) {
	for _, c := range plan.Changes {
		printDiff(out, c.Diff())
	}
	for _, r := range plan.Obstacles {
		out.linef("%s:%d: %s: %s", r.Path, r.Line, out.paint(red, "error"), r.Text)
	}
	for _, r := range plan.Notes {
		out.linef("%s:%d: %s: %s", r.Path, r.Line, out.paint(yellow, "note"), r.Text)
	}

	files := plural(len(plan.Changes), "file")
	switch {
	case plan.Obstacles != nil:
		out.linef("Nothing was changed.")
	case plan.Changes == nil:
		out.linef("Nothing to change: nothing here is left for firstboot to take over.")
	case written:
		out.linef("Changed %s. Run `firstboot install` on each machine that uses them.", files)
	default:
		out.linef("This would change %s. To do so, run it again with --write.", files)
	}
	printMoves(out, plan.Moves)
	printMixed(out, plan.Mixed)
	for _, way := range plan.WaysBack {
		out.linef("\n%s", way)
	}
}

func printDiff(out printer, diff string) {
	for line := range strings.Lines(diff) {
		line = strings.TrimSuffix(line, "\n")
		switch {
		case strings.HasPrefix(line, "--- "), strings.HasPrefix(line, "+++ "):
			line = out.paint(bold, line)
		case strings.HasPrefix(line, "-"):
			line = out.paint(red, line)
		case strings.HasPrefix(line, "+"):
			line = out.paint(green, line)
		}
		out.linef("%s", line)
	}
	out.linef("")
}

func programIn(program, dir string) string {
	if dir == "." {
		return program
	}
	return program + " -chdir=" + shellWord(dir)
}

func printMixed(out printer, dirs []string) {
	if dirs == nil {
		return
	}
	out.linef("\nWhere the old provider stays beside firstboot's, the next apply hands the state over. Run, with `tofu` or `terraform`:\n")
	for _, dir := range dirs {
		out.linef("  %s init", programIn("tofu", dir))
	}
}

func printMoves(out printer, moves []migrate.Move) {
	if moves == nil {
		return
	}
	out.linef("\nThen hand the state over, in each workspace that has some, before any other command:\n")
	for i, move := range moves {
		program := programIn(cmp.Or(move.Program, "tofu"), move.Dir)
		out.linef("  %s %s", program, move.Arguments())
		if i+1 == len(moves) || moves[i+1].Dir != move.Dir {
			out.linef("  %s init\n", program)
		}
	}
	if slices.ContainsFunc(moves, func(m migrate.Move) bool { return m.Program == "" }) {
		out.linef("With Terraform, write `terraform` for `tofu`. With no state yet, `init` is enough.")
	}
}
