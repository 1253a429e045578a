package cli

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/qemu"
	"firstboot/internal/trial"
)

func tryCommand() *cobra.Command {
	var o tryOptions
	cmd := &cobra.Command{
		Use:   "try USER-DATA",
		Short: "Boot documents in a local guest, and give the verdict",
		Long: `Check documents, boot them in a throwaway QEMU guest, and say whether cloud-init
applied them. The guest has no route out unless you give it one.

The exit status is 0 for done and degraded, 1 for failed, and 3 for unverified.`,
		Example: `  firstboot try web.yaml
  firstboot try web.yaml --network --image debian-13-genericcloud-amd64.qcow2
  firstboot try web.yaml --keep`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) },
	}
	o.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.image, "image", "", "boot this x86-64 cloud image, a `path or URL` (default: a small Debian, built once)")
	flags.BoolVar(&o.guest.Network, "network", false, "let the guest reach what this machine reaches")
	flags.IntVar(&o.guest.MemoryMiB, "memory", 1024, "the guest's memory, in `MiB`")
	flags.DurationVar(&o.timeout, "timeout", verdict.DefaultTimeout, "give up on a verdict after this long")
	flags.BoolVar(&o.keep, "keep", false, "after the verdict, open a root shell on the guest's console")
	flags.BoolVar(&o.json, "json", false, "print the verdict as JSON")
	cmd.MarkFlagsMutuallyExclusive("keep", "json")
	return cmd
}

type tryOptions struct {
	seedOptions
	guest      trial.Options
	image      string
	timeout    time.Duration
	keep, json bool
}

func (o *tryOptions) run(cmd *cobra.Command, path string) error {
	switch {
	case o.timeout <= 0 || o.guest.MemoryMiB <= 0:
		return errors.New("--timeout and --memory must be above zero")
	case o.keep && path == "-":
		return errors.New("--keep needs standard input for the console: name a file")
	}
	o.settings.InstanceID = "try-" + strings.ToLower(rand.Text()[:12])
	o.settings.Boothook, o.guest.Seal = trial.Boothook(o.keep)
	composed, err := o.compose(cmd, path)
	if err != nil {
		return err
	}
	if composed.ForAnotherAgent {
		return errors.New("the user-data is for Talos, Ignition or cloudbase-init, and only cloud-init gives a verdict")
	}

	ctx, log, began := cmd.Context(), newPrinter(cmd.ErrOrStderr()), time.Now()
	progress := func(line string) { log.linef("%4.0fs  %s", time.Since(began).Seconds(), line) }
	o.guest.Image, err = qemu.Image(ctx, o.image, progress)
	if err != nil {
		return err
	}
	guest, err := trial.Start(ctx, composed, o.guest)
	if err != nil {
		return err
	}
	defer guest.Discard()
	if qemu.Accelerated() {
		progress("booting")
	} else {
		progress("booting, without KVM: this takes a minute or more")
	}

	v := guest.Await(ctx, o.documents, o.timeout, progress)
	v.Detail = diag.Spelling{diag.BootTimeout: "--timeout"}.Text(v.Detail)
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if err := o.report(newPrinter(cmd.OutOrStdout()), v); err != nil {
		return err
	}
	if o.keep {
		log.linef("\nThis is the guest's console. Ctrl-] or `poweroff` discards the guest.")
		attach(cmd, guest.Shell())
	}
	return map[verdict.Status]error{verdict.Failed: exitFaults, verdict.Unverified: exitUnverified}[v.Status]
}

func (o *tryOptions) report(out printer, v verdict.Verdict) error {
	if o.json {
		return writeJSON(out, map[string]any{"status": v.Status, "detail": v.Detail, "quotes": list(v.Quotes)})
	}
	colours := map[verdict.Status]style{verdict.Done: green, verdict.Degraded: yellow, verdict.Unverified: yellow, verdict.Failed: red}
	out.linef("%s: %s", out.paint(colours[v.Status], string(v.Status)), v.Message())
	if v.Status == verdict.Failed && !o.guest.Network {
		out.linef("The guest had no route out. If the documents download anything, add --network.")
	}
	return nil
}

// attach joins the user's terminal to a console, until the user or the guest leaves.
func attach(cmd *cobra.Command, console io.ReadWriteCloser) {
	defer context.AfterFunc(cmd.Context(), func() { console.Close() })()
	if in, ok := cmd.InOrStdin().(*os.File); ok {
		if before, err := term.MakeRaw(int(in.Fd())); err == nil {
			defer func() { _ = term.Restore(int(in.Fd()), before) }()
		}
	}
	go forwardKeys(cmd.InOrStdin(), console)
	_, _ = io.Copy(cmd.OutOrStdout(), console)
}

// forwardKeys closes the console at Ctrl-]. The end of piped input leaves it
// open, so that the output of piped commands still shows.
func forwardKeys(in io.Reader, console io.WriteCloser) {
	buffer := make([]byte, 256)
	for {
		n, readErr := in.Read(buffer)
		typed, _, leaving := bytes.Cut(buffer[:n], []byte{0x1d})
		if _, err := console.Write(typed); err != nil || leaving {
			console.Close()
			return
		}
		if readErr != nil {
			return
		}
	}
}
