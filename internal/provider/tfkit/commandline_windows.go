package tfkit

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// commandLine returns a process's program and arguments, or nil.
func commandLine(pid int) []string {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
	if err != nil {
		return nil
	}
	defer windows.CloseHandle(process)
	answer := new(struct {
		line windows.NTUnicodeString
		text [1 << 15]uint16
	})
	size := uint32(unsafe.Sizeof(*answer))
	if windows.NtQueryInformationProcess(process, windows.ProcessCommandLineInformation, unsafe.Pointer(answer), size, nil) != nil {
		return nil
	}
	words, _ := windows.DecomposeCommandLine(answer.line.String()) // nil with an error
	return words
}
