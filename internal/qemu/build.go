package qemu

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"firstboot/internal/tether"
)

//go:embed build-image.sh
var buildScript string

// buildTools are the programs that the script runs, with their Debian packages.
var buildTools = [][2]string{
	{"mmdebstrap", "mmdebstrap"}, {"mkfs.vfat", "dosfstools"}, {"mcopy", "mtools"}, {"mke2fs", "e2fsprogs"}, {"xz", "xz-utils"},
}

// build makes the Debian image from the distribution's packages.
func build(ctx context.Context, release Release, path string, progress Progress) error {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return errors.New("it can be built only on x86-64 Linux; name a cloud image with --image")
	}
	if missing := missingPackages(); missing != nil {
		return fmt.Errorf("building it needs more programs; run `sudo apt-get install %s`, or name a cloud image with --image",
			strings.Join(missing, " "))
	}
	// The script stays, so that a user who cannot run it can ask root to.
	finished := strings.TrimSuffix(path, unfinishedSuffix)
	script := finished + ".sh"
	if err := os.WriteFile(script, []byte(buildScript), 0o644); err != nil {
		return err
	}
	asRoot, err := rootCommand(ctx)
	if err != nil {
		return fmt.Errorf("building it needs root, or a user namespace with subordinate ids (%w); "+
			"run `sudo bash '%s' '%s' %s` once, or name a cloud image with --image", err, script, finished, release.version())
	}
	progress.Printf("building the guest image from Debian's packages; this takes a few minutes, once")
	words := slices.Concat(asRoot, []string{"bash", script, path, release.version()})
	return runReporting(ctx, exec.Command(words[0], words[1:]...), progress)
}

func missingPackages() []string {
	var missing []string
	for _, tool := range buildTools {
		if _, err := exec.LookPath(tool[0]); err != nil && !exists("/sbin/"+tool[0]) {
			missing = append(missing, tool[1])
		}
	}
	if !exists("/usr/share/keyrings/debian-archive-keyring.gpg") {
		missing = append(missing, "debian-archive-keyring")
	}
	if _, err := exec.LookPath("newuidmap"); err != nil && os.Geteuid() != 0 {
		missing = append(missing, "uidmap")
	}
	return missing
}

// rootCommand returns the words that run a command as root, with mounts of its
// own: those vanish with it, however it ends.
func rootCommand(ctx context.Context) ([]string, error) {
	options := []string{"--mount"}
	if os.Geteuid() != 0 {
		options = append(options, "--map-auto", "--map-root-user")
	}
	complaint, err := exec.CommandContext(ctx, "unshare", append(options, "true")...).CombinedOutput()
	switch {
	case err == nil:
		return append([]string{"unshare"}, options...), nil
	case os.Geteuid() == 0:
		return nil, nil // a container that forbids mounts, which mmdebstrap then does without
	}
	return nil, fmt.Errorf("%w: %s", err, strings.TrimSpace(string(complaint)))
}

// runReporting runs the build, and reports the steps that it announces.
func runReporting(ctx context.Context, command *exec.Cmd, progress Progress) error {
	output, writer := io.Pipe()
	defer output.Close()
	command.Stdout, command.Stderr = writer, writer
	ended := make(chan error, 1)
	go func() {
		ended <- tether.Run(ctx, command)
		_ = writer.Close()
	}()
	const keptLines = 15
	var last []string
	started := time.Now()
	for lines := bufio.NewScanner(output); lines.Scan(); {
		last = append(last[max(0, len(last)-keptLines):], lines.Text())
		if step, ok := strings.CutPrefix(lines.Text(), "I: "); ok && strings.HasSuffix(step, "...") {
			progress.Printf("%4.0fs %s", time.Since(started).Seconds(), step)
		}
	}
	_, _ = io.Copy(io.Discard, output)
	if err := <-ended; err != nil {
		return fmt.Errorf("its build failed (%w); the last lines were:\n  %s", err, strings.Join(last, "\n  "))
	}
	return nil
}
