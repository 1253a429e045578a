package qemuguest

import (
	"encoding/binary"
	"io"
	"strings"

	"firstboot/internal/qemu"
)

// QEMU has no xenstore. A virtio port stands for the xenbus device, and takes
// requests in xenstore's wire protocol. It sends no replies.
const (
	xenstorePort   = "firstboot.xenstore"
	xenstoreDevice = "/dev/virtio-ports/" + xenstorePort

	xsWrite = 11
	// What xenstored lets a guest put in one key.
	maxValueSize = 2048
)

// Today's Xen guests have the device and no xenstore-write, and so has the reporter here.
// The command is for tests that call it from user-data.
var xenstoreFiles = []qemu.File{
	{Path: "/etc/systemd/system/firstboot-reporter.service.d/xen.conf", Mode: 0o644, Content: `[Service]
Environment=PATH=/usr/local/bin:/usr/sbin:/usr/bin
ExecStartPre=/bin/sh -c 'mkdir -p /dev/xen && ln -sf ` + xenstoreDevice + ` /dev/xen/xenbus'
`},
	{Path: "/usr/local/sbin/xenstore-write", Mode: 0o755, Content: `#!/usr/bin/python3
import errno, os, struct, sys, time

words = [os.fsencode(word) for word in sys.argv[1:]]
if not words or len(words) % 2:
    sys.exit("Usage: xenstore-write key value [...]")
while True:
    try:
        port = open("` + xenstoreDevice + `", "r+b", buffering=0)
        break
    except OSError as error:  # a port takes one writer at a time
        if error.errno != errno.EBUSY:
            raise
        time.sleep(0.1)
for key, value in zip(words[::2], words[1::2]):
    port.write(struct.pack("<4I", 11, 0, 0, len(key) + 1 + len(value)) + key + b"\0" + value)
`},
}

// xenstore returns the host's end of the port.
func xenstore(store func(key, value string)) io.WriteCloser {
	received, port := io.Pipe()
	go func() {
		for {
			var header struct{ Type, Request, Transaction, Length uint32 }
			if binary.Read(received, binary.LittleEndian, &header) != nil {
				return
			}
			var payload strings.Builder
			if _, err := io.CopyN(&payload, received, int64(header.Length)); err != nil {
				return
			}
			key, value, wellFormed := strings.Cut(payload.String(), "\x00")
			if header.Type == xsWrite && header.Transaction == 0 && wellFormed && len(value) <= maxValueSize {
				store(key, value)
			}
		}
	}()
	return port
}
