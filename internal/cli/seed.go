package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
)

func seedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "seed",
		Short: "Write or read the image from which cloud-init takes its documents",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(seedBuildCommand(), seedShowCommand())
	return cmd
}

func seedBuildCommand() *cobra.Command {
	var o seedOptions
	var output string
	cmd := &cobra.Command{
		Use:   "build [USER-DATA] --output IMAGE",
		Short: "Check documents, and write them as a seed image",
		Long: `Check documents, and write them as an ISO9660 image labelled cidata. Attach it to
a VM as a CD-ROM or a disk. The same documents always give the same bytes.`,
		Example: `  firstboot seed build web.yaml --output seed.iso
  firstboot seed build --name web1 --user ops --ssh-keys ~/.ssh/id_ed25519.pub -o seed.iso`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.settings.ForceInstanceID = o.settings.InstanceID != ""
			return buildSeed(cmd, &o, strings.Join(args, ""), output)
		},
	}
	o.register(cmd)
	cmd.Flags().StringVar(&o.settings.InstanceID, "instance-id", "",
		"the `id` by which cloud-init knows a first boot (default: that of meta-data, or a hash of the documents)")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write the image to this `file`, or to standard output for -")
	_ = cmd.MarkFlagRequired("output")
	return cmd
}

func buildSeed(cmd *cobra.Command, o *seedOptions, userData, output string) error {
	if output == "-" && isTerminal(cmd.OutOrStdout()) {
		return errors.New("an image is not for a terminal: redirect it, or name a file")
	}
	composed, err := o.compose(cmd, userData)
	if err != nil {
		return err
	}
	image := seed.Build(composed.Documents)
	if output == "-" {
		_, err = cmd.OutOrStdout().Write(image)
		return err
	}
	if slices.ContainsFunc(slices.Concat(o.paths[:], o.keyFiles), func(input string) bool { return sameFile(input, output) }) {
		return fmt.Errorf("%s is one of the documents: name another output", output)
	}
	if err := writePrivately(output, image); err != nil {
		return err
	}
	newPrinter(cmd.OutOrStdout()).linef("Wrote %s: %d KiB, instance id %s", output, len(image)>>10, composed.InstanceID)
	return nil
}

// writePrivately writes a file that only its owner can read, since a seed holds secrets.
// A device or a pipe keeps its mode, which is the system's business.
func writePrivately(path string, content []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err == nil && info.Mode().IsRegular() {
		// In this order, a file that cannot be made private is left as it was.
		err = f.Chmod(0o600)
		if err == nil {
			err = f.Truncate(0)
		}
	}
	if err == nil {
		_, err = f.Write(content)
	}
	return errors.Join(err, f.Close())
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func seedShowCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "show IMAGE [DOCUMENT]",
		Short: "Print the documents in a seed image",
		Long: `Print the documents in an ISO9660 seed image, whichever program wrote it. With a
DOCUMENT, such as user-data, print exactly its bytes. Secrets are not hidden.`,
		Example: `  firstboot seed show seed.iso
  firstboot seed show seed.iso user-data | firstboot check`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			// A seed on a disk is followed by padding, which need not be read.
			image, err := readAtMost(cmd, args[0], 5*userdata.MaxSize)
			if err != nil {
				return err
			}
			documents, err := seed.Read(image)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			if len(args) == 1 {
				return showSeed(newPrinter(cmd.OutOrStdout()), documents, asJSON)
			}
			if asJSON {
				return errors.New("--json shows every document: leave out " + args[1])
			}
			kind, err := parseKind(args[1])
			if err == nil {
				_, err = cmd.OutOrStdout().Write(*kind.In(&documents))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

type jsonDocument struct {
	Text   string `json:"text,omitempty"`
	Base64 []byte `json:"base64,omitempty"`
}

func showSeed(out printer, documents seed.Documents, asJSON bool) error {
	byName := map[string]jsonDocument{}
	for _, kind := range userdata.Kinds {
		content := kind.In(&documents)
		name, text := kind.String(), string(*content)
		if text == "" {
			continue
		}
		byName[name] = jsonDocument{Text: text}
		if !utf8.ValidString(text) {
			byName[name] = jsonDocument{Base64: *content}
			text = fmt.Sprintf("(%s, compressed or not UTF-8: name the document to get them)", plural(len(text), "byte"))
		}
		if !asJSON {
			out.linef("%s\n%s\n", out.paint(bold, "==> "+name+" <=="), strings.TrimRight(text, "\r\n"))
		}
	}
	if asJSON {
		return writeJSON(out, byName)
	}
	return nil
}
