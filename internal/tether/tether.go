// Package tether starts processes and makes directories that do not outlive
// the program, even when it is killed.
package tether

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"sync"
)

// Signal is how a process is ended. On Windows it is always killed.
type Signal string

// The signals.
const (
	Kill      Signal = "KILL"
	Terminate Signal = "TERM"
)

// Start starts a command in a process group of its own, which gets the signal
// when cut is called or this program ends. The caller must call cut, and may
// do so more than once.
func Start(command *exec.Cmd, signal Signal) (cut func(), err error) {
	cut, err = start(command, signal)
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(cut), nil
}

// Run runs a command to its end, and terminates it if ctx ends first.
func Run(ctx context.Context, command *exec.Cmd) error {
	cut, err := Start(command, Terminate)
	if err != nil {
		return err
	}
	defer cut()
	defer context.AfterFunc(ctx, cut)()
	if err := command.Wait(); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

// Scratch makes a private directory that goes when remove is called or, outside
// Windows, when this program ends.
func Scratch() (dir string, remove func(), err error) {
	dir, err = os.MkdirTemp("", "firstboot-")
	if err != nil {
		return "", nil, err
	}
	remove, err = removeAfterUs(dir)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, sync.OnceFunc(remove), nil
}
