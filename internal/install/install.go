// Package install copies the providers and the Ansible collection to where
// their tools look for them.
package install

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"firstboot/internal/version"
)

// ErrAbsent means that the directory to install from lacks the thing.
var ErrAbsent = errors.New("nothing to install")

// A Provider is an installed provider.
type Provider struct {
	Name      string
	PluginDir string // absolute
	Dir       string // that holds the program
	// ReplacedAnotherBuild means that lock files hold a checksum which this version no longer has.
	ReplacedAnotherBuild bool
}

// DefaultPluginDir returns the directory that OpenTofu and Terraform both search.
func DefaultPluginDir() (string, error) {
	if runtime.GOOS == "windows" {
		dir, err := os.UserConfigDir()
		return filepath.Join(dir, "terraform.d", "plugins"), err
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".terraform.d", "plugins"), err
}

// CopyProvider installs a provider in the layout of an unpacked mirror.
func CopyProvider(name, from, pluginDir string) (Provider, error) {
	program, extension := "terraform-provider-"+name, ""
	if runtime.GOOS == "windows" {
		extension = ".exe"
	}
	content, err := os.ReadFile(filepath.Join(from, program+extension))
	if errors.Is(err, fs.ErrNotExist) {
		return Provider{}, ErrAbsent
	}
	if err != nil {
		return Provider{}, err
	}
	pluginDir, err = filepath.Abs(pluginDir)
	if err != nil {
		return Provider{}, err
	}

	p := Provider{Name: name, PluginDir: pluginDir}
	p.Dir = filepath.Join(pluginDir, "localhost", "firstboot", name, version.Version, runtime.GOOS+"_"+runtime.GOARCH)
	program += "_v" + version.Version + extension
	if old, err := os.ReadFile(filepath.Join(p.Dir, program)); err == nil {
		p.ReplacedAnotherBuild = !bytes.Equal(old, content)
	}
	return p, replaceDir(p.Dir, func(dir string) error { return os.WriteFile(filepath.Join(dir, program), content, 0o755) })
}

// DefaultCollectionsDir returns the first directory that Ansible searches, as
// far as the environment says.
func DefaultCollectionsDir() (string, error) {
	dir := filepath.Join(cmp.Or(os.Getenv("ANSIBLE_HOME"), "~/.ansible"), "collections")
	if paths := filepath.SplitList(os.Getenv("ANSIBLE_COLLECTIONS_PATH")); len(paths) > 0 && paths[0] != "" {
		dir = paths[0]
	}
	if rest, inHome := strings.CutPrefix(dir, "~"); inHome {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	return dir, nil
}

// CopyCollection installs the collection, and returns where.
func CopyCollection(from, collectionsDir string) (string, error) {
	const root = "ansible_collections"
	source := filepath.Join(from, root, "firstboot", "vm")
	if _, err := os.Stat(source); errors.Is(err, fs.ErrNotExist) {
		return "", ErrAbsent
	}
	// Ansible takes a path with or without this last directory.
	if filepath.Base(collectionsDir) != root {
		collectionsDir = filepath.Join(collectionsDir, root)
	}
	target := filepath.Join(collectionsDir, "firstboot", "vm")
	return target, replaceDir(target, func(dir string) error { return os.CopyFS(dir, os.DirFS(source)) })
}

// replaceDir fills a new directory before it removes the old one. That leaves
// no stale file, and does not write into a program that is running.
func replaceDir(target string, fill func(dir string) error) error {
	fresh := filepath.Join(filepath.Dir(target), "."+filepath.Base(target)+".new")
	if err := os.RemoveAll(fresh); err != nil {
		return err
	}
	if err := os.MkdirAll(fresh, 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(fresh)
	if err := fill(fresh); err != nil {
		return err
	}
	if err := os.RemoveAll(target); err != nil {
		return err
	}
	return os.Rename(fresh, target)
}

var installationBlock = regexp.MustCompile(`(?m)^\s*provider_installation\s*\{`)

// ExplicitInstallation returns the user's CLI configuration file, if it stops
// `init` from searching the default plugin directory.
func ExplicitInstallation() string {
	home, _ := os.UserHomeDir()
	configDir, _ := os.UserConfigDir()
	candidates := []string{
		filepath.Join(home, ".tofurc"), filepath.Join(home, ".terraformrc"), filepath.Join(configDir, "opentofu", "tofurc"),
		filepath.Join(configDir, "tofu.rc"), filepath.Join(configDir, "terraform.rc"),
	}
	if named := os.Getenv("TF_CLI_CONFIG_FILE"); named != "" {
		candidates = []string{named}
	}
	for _, path := range candidates {
		if text, _ := os.ReadFile(path); installationBlock.Match(text) && !bytes.Contains(text, []byte("localhost/firstboot/*")) {
			return path
		}
	}
	return ""
}
