package pvelab

import (
	"bufio"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

// console opens VM 100's serial port. It asks for the terminal on one node, and connects on another.
func console(asked, connected *lab) (io.ReadWriteCloser, error) {
	t := asked.t
	session := asked.ok("POST "+vm100+"/termproxy", "serial", "serial0").(object)
	address := fmt.Sprintf("%s%s/vncwebsocket?port=%v&vncticket=%s", connected.url,
		vm100, session["port"], url.QueryEscape(session["ticket"].(string)))
	options := &websocket.DialOptions{HTTPClient: connected.client, HTTPHeader: connected.header, Subprotocols: []string{"binary"}}
	socket, _, err := websocket.Dial(t.Context(), address, options) //nolint:bodyclose // the library closes it
	if err != nil {
		return nil, err
	}
	stream := websocket.NetConn(t.Context(), socket, websocket.MessageBinary)
	_, err = fmt.Fprintf(stream, "%s:%s\n", session["user"], session["ticket"])
	return stream, err
}

func TestSerialConsole(t *testing.T) {
	l := startLab(t)
	l.clone()
	everything := func(l *lab) string {
		text, _ := io.ReadAll(must(console(l, l))(t))
		return string(text)
	}
	equal(t, "output while off", everything(l), "OKVM 100 not running\r\n")

	l.boot()
	l.guestFile(result)
	stream := must(console(l, l))(t)
	output := bufio.NewReader(stream)
	equal(t, "banner", must(output.ReadString('\n'))(t), "OKstarting serial terminal on interface serial0\r\n")
	l.ok("POST "+vm100+"/agent/exec", "command", "sh", "command", "-c", "command", "echo hello > /dev/ttyS0")
	for !strings.Contains(must(output.ReadString('\n'))(t), "hello") {
		t.Log("skipped a line of the boot")
	}
	l.ok("POST " + vm100 + "/status/stop")
	_, _ = io.Copy(io.Discard, output) // returns only because the session ends with the guest

	_, err := console(l, l.via("n2"))
	contains(t, fmt.Sprint(err), "401")

	old := startLab(t, version("8.2"))
	old.clone()
	equal(t, "output for a token on 8.2", everything(old), "")
}

func TestConsoleInput(t *testing.T) {
	var typed strings.Builder
	forwardInput(bufio.NewReader(strings.NewReader("1:80:24:20:3:a:\n20:1:2")), &typed)
	equal(t, "typed", typed.String(), "a:\n2")
}
