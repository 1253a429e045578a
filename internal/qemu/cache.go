package qemu

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Progress receives a line about each long step. It may be nil.
type Progress func(line string)

// Printf formats a line, and reports it.
func (p Progress) Printf(format string, arguments ...any) {
	if p != nil {
		p(fmt.Sprintf(format, arguments...))
	}
}

// Cached returns the path of a file in the user's cache, which create writes
// if it is missing. recipe is all that the content depends on. Of several
// processes that ask together one creates the file, and the others wait.
func Cached(ctx context.Context, name, recipe string, progress Progress, create func(path string) error) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "firstboot", "images", fmt.Sprintf("%s-%.6x.img", name, sha256.Sum256([]byte(recipe))))
	if exists(path) {
		return path, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	defer lock.Close()
	locked, err := lock.TryLock()
	if err == nil && !locked {
		progress.Printf("waiting for another process that is making %s", path)
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return "", err
	}
	if exists(path) {
		return path, nil
	}
	unfinished := path + unfinishedSuffix
	defer os.Remove(unfinished)
	if err := create(unfinished); err != nil {
		return "", err
	}
	return path, os.Rename(unfinished, path)
}

const unfinishedSuffix = ".new"

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
