//go:build !darwin && !windows

package tfkit

import (
	"fmt"
	"os"
	"strings"
)

// commandLine returns a process's program and arguments, or nil.
func commandLine(pid int) []string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if err != nil {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
}
