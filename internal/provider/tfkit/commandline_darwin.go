package tfkit

import (
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"
)

// commandLine returns a process's program and arguments, or nil.
func commandLine(pid int) []string {
	// The answer is the number of arguments, the program's path, padding, the arguments and the environment.
	data, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(data) < 4 {
		return nil
	}
	_, rest, _ := strings.Cut(string(data[4:]), "\x00")
	words := strings.Split(strings.TrimLeft(rest, "\x00"), "\x00")
	return words[:min(int(binary.NativeEndian.Uint32(data)), len(words))]
}
