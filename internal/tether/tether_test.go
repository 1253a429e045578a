//go:build unix

package tether_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"firstboot/internal/poll"
	"firstboot/internal/tether"
)

// TestMain doubles as a program that is about to be killed. Its child and
// grandchild share its standard output.
func TestMain(m *testing.M) {
	if os.Getenv("TETHER_TEST_VICTIM") == "" {
		os.Exit(m.Run())
	}
	dir, remove, err := tether.Scratch()
	if err != nil {
		panic(err)
	}
	defer remove()
	child := exec.Command("sh", "-c", `trap '' TERM; sleep 600 & echo "$0"; wait`, dir)
	child.Stdout = os.Stdout
	cut, err := tether.Start(child, tether.Kill)
	if err != nil {
		panic(err)
	}
	defer cut()
	fmt.Println(child.Wait())
}

func TestNothingOutlivesAKilledProgram(t *testing.T) {
	victim := exec.Command(os.Args[0])
	victim.Env = append(os.Environ(), "TETHER_TEST_VICTIM=1")
	output, err := victim.StdoutPipe()
	err = errors.Join(err, victim.Start())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = victim.Wait() }()
	dir, _ := bufio.NewReader(output).ReadString('\n')
	dir = strings.TrimSpace(dir)
	if _, err := os.Stat(dir); err != nil {
		t.Fatal(err)
	}

	_ = victim.Process.Kill()
	_ = output.(*os.File).SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := io.ReadAll(output); err != nil {
		t.Errorf("a descendant still holds the output open: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if poll.Until(ctx, func() (bool, error) {
		_, err := os.Stat(dir)
		return errors.Is(err, fs.ErrNotExist), nil
	}) != nil {
		t.Errorf("%s is still there", dir)
	}
}

func TestRunEndsWithItsContext(t *testing.T) {
	cause := errors.New("no longer wanted")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	if err := tether.Run(ctx, exec.Command("sleep", "600")); !errors.Is(err, cause) {
		t.Errorf("got %v, want %v", err, cause)
	}
}
