package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"firstboot/internal/install"
	"firstboot/internal/migrate"
	"firstboot/internal/version"
)

func installCommand() *cobra.Command {
	var o installOptions
	cmd := &cobra.Command{
		Use:   "install [providers|collection]",
		Short: "Install the providers and the Ansible collection for this user",
		Long: `Copy the providers to where plain "tofu init" and "terraform init" find them, and
the collection to where Ansible does. They are taken from beside this program,
as in an unpacked archive. Nothing is downloaded.`,
		Example: `  ./firstboot install
  ./firstboot install providers --plugin-dir ./plugins && tofu init -plugin-dir=./plugins`,
		ValidArgs: []string{"providers", "collection"},
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		RunE:      o.run,
	}
	cmd.Flags().StringVar(&o.from, "from", "", "take them from this `directory` (default: this program's)")
	cmd.Flags().StringVar(&o.pluginDir, "plugin-dir", "", "put the providers in this `directory` (default: ~/.terraform.d/plugins)")
	cmd.Flags().StringVar(&o.collectionsDir, "collections-dir", "",
		"put the collection in this `directory` (default: the first of Ansible's)")
	for _, flag := range []string{"from", "plugin-dir", "collections-dir"} {
		_ = cmd.MarkFlagDirname(flag)
	}
	return cmd
}

type installOptions struct{ from, pluginDir, collectionsDir string }

func (o *installOptions) run(cmd *cobra.Command, args []string) error {
	wantProviders, wantCollection := !slices.Contains(args, "collection"), !slices.Contains(args, "providers")
	if !wantProviders && o.pluginDir != "" || !wantCollection && o.collectionsDir != "" {
		return fmt.Errorf("`install %s` does not use that directory: leave out the word or the flag", args[0])
	}
	if o.from == "" {
		program, err := os.Executable()
		if err == nil {
			program, err = filepath.EvalSymlinks(program)
		}
		if err != nil {
			return err
		}
		o.from = filepath.Dir(program)
	}

	out := newPrinter(cmd.OutOrStdout())
	var providers []install.Provider
	var collection string
	var err error
	if wantProviders {
		providers, err = o.installProviders(out)
		if err != nil {
			return err
		}
	}
	if wantCollection {
		collection, err = o.installCollection(out)
		if err != nil {
			return err
		}
	}
	if providers == nil && collection == "" {
		return fmt.Errorf(
			"%s holds nothing to install: run the firstboot of an unpacked archive or of bin/, or name that directory with --from", o.from)
	}
	o.advise(out, providers)
	return nil
}

func (o *installOptions) installProviders(out printer) (installed []install.Provider, err error) {
	dir := o.pluginDir
	if dir == "" {
		dir, err = install.DefaultPluginDir()
		if err != nil {
			return nil, fmt.Errorf("%w: name a directory with --plugin-dir", err)
		}
	}
	for _, name := range []string{"proxmox", "xenorchestra"} {
		p, err := install.CopyProvider(name, o.from, dir)
		if errors.Is(err, install.ErrAbsent) {
			out.linef("Skipped the %s provider: it is not in %s", name, o.from)
			continue
		}
		if err != nil {
			return nil, err
		}
		out.linef("Installed the %s provider %s in %s", name, version.Version, p.Dir)
		installed = append(installed, p)
	}
	return installed, nil
}

func (o *installOptions) installCollection(out printer) (installed string, err error) {
	dir := o.collectionsDir
	if dir == "" {
		dir, err = install.DefaultCollectionsDir()
		if err != nil {
			return "", fmt.Errorf("%w: name a directory with --collections-dir", err)
		}
	}
	installed, err = install.CopyCollection(o.from, dir)
	switch {
	case errors.Is(err, install.ErrAbsent):
		out.linef("Skipped the Ansible collection: it is not in %s", o.from)
		return "", nil
	case err == nil:
		out.linef("Installed the Ansible collection firstboot.vm in %s", installed)
	}
	return installed, err
}

func (o *installOptions) advise(out printer, providers []install.Provider) {
	if providers == nil {
		return
	}
	var names []string
	for _, p := range providers {
		names = append(names, p.Name)
	}
	out.linef("\nDeclare the providers that you use, in every module that uses them:\n\n%s", migrate.RequiredProviders(names...))

	if o.pluginDir != "" {
		out.linef("Then run `tofu init -plugin-dir=%s`, or the same with terraform.", shellWord(providers[0].PluginDir))
	} else {
		out.linef("Then run `tofu init` or `terraform init`.")
	}
	if config := install.ExplicitInstallation(); config != "" && o.pluginDir == "" {
		out.linef(`
%s %s has a provider_installation block, which turns off the
search for local providers. Add this to it, and exclude = ["localhost/*/*"] to its direct block:

  filesystem_mirror {
    path    = %q
    include = ["localhost/firstboot/*"]
  }`, out.paint(yellow, "warning:"), config, providers[0].PluginDir)
	}

	if slices.ContainsFunc(providers, func(p install.Provider) bool { return p.ReplacedAnotherBuild }) {
		out.linef("\n%s this replaced another build of %s, whose checksum is in your lock files.",
			out.paint(yellow, "warning:"), version.Version)
		out.linef(`Delete the "localhost/firstboot/..." blocks from each .terraform.lock.hcl, and run init again.`)
	} else {
		out.linef("Where a .terraform.lock.hcl holds an older release, add -upgrade.")
	}
}
