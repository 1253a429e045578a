package pvelab

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/pvelab/schema"
)

const (
	firstConsolePort = 5900
	lastConsolePort  = 5999
	consoleWait      = 10 * time.Second // for the client to connect, and again to sign in
)

func consoleEndpoints() []*endpoint {
	console := onVM("VM.Console")
	return []*endpoint{
		api("POST"+vmRoot+"/termproxy", console, (*call).openTerminal,
			schema.Object{"serial": schema.Enum("serial0 serial1 serial2 serial3")}).unproxied().readOnly(),
		api("GET"+vmRoot+"/vncwebsocket", console, (*call).connectTerminal, schema.Object{
			"port":      schema.Integer.Between(firstConsolePort, lastConsolePort).Required(),
			"vncticket": schema.String.Length(512).Required(),
		}).unproxied(),
	}
}

// terminal is a termproxy process. It waits on a port of the node that was asked for it.
type terminal struct {
	vm           *instance
	user, ticket string
	serial       string
	client       *frames
	done         chan struct{}
}

func (c *call) openTerminal() (any, error) {
	c.node = cmp.Or(c.findNode(c.text("node")), c.entry)
	v, err := c.instance()
	c.node = c.entry
	if err != nil {
		return nil, err
	}
	port := firstConsolePort
	for c.node.terminals[port] != nil {
		port++
		if port > lastConsolePort {
			return nil, refuse("unable to find free port (%d-%d)", firstConsolePort, lastConsolePort)
		}
	}
	t := &terminal{vm: v, user: c.user, serial: c.text("serial"), done: make(chan struct{})}
	t.ticket = fmt.Sprintf("PVEVNC:%08X::%s", time.Now().Unix(), c.sign(newUUID()))
	c.node.terminals[port] = t
	closePort := func() {
		if c.node.terminals[port] == t {
			delete(c.node.terminals, port)
		}
	}
	upid, err := c.forkOrUndo("vncproxy", closePort, func(c *call) error {
		defer close(t.done)
		if c.await(consoleWait, func() bool { return t.client != nil }) != nil {
			return refuse("command '/usr/bin/termproxy %d --path %s --perm VM.Console' failed: exit code 1", port, vmPath(v.id))
		}
		return c.runTerminal(t)
	})
	if err != nil {
		return nil, err
	}
	return object{"user": c.user, "ticket": t.ticket, "port": port, "upid": upid}, nil
}

func (c *call) connectTerminal() (any, error) {
	port := c.number("port")
	t := c.entry.terminals[port]
	if t == nil || t.ticket != c.text("vncticket") || t.user != c.user || t.vm.id != c.vmid() {
		return nil, &refusal{status: http.StatusUnauthorized, message: "permission denied - invalid PVEVNC ticket"}
	}
	delete(c.entry.terminals, port)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"binary"}, InsecureSkipVerify: true})
		if err != nil {
			return
		}
		defer func() { _ = socket.CloseNow() }()
		c.mu.Lock()
		t.client = &frames{socket: socket, ctx: c.life}
		socket.SetReadLimit(128 << 10)
		c.announce()
		c.mu.Unlock()
		select {
		case <-t.done:
		case <-c.life.Done():
		}
	}), nil
}

func (c *call) runTerminal(t *terminal) error {
	input := bufio.NewReader(t.client)
	defer context.AfterFunc(c.ctx, t.client.hangUp)()
	var line string
	_ = c.unlocked(func() (err error) {
		defer time.AfterFunc(consoleWait, t.client.hangUp).Stop()
		line, err = input.ReadString('\n')
		return err
	})
	// Before 8.4 the terminal signs in as a user would, which a token cannot.
	if line != t.user+":"+t.ticket+"\n" || strings.Contains(t.user, "!") && !c.since(schema.V84) {
		return refuse("authentication request failed")
	}
	port, banner := c.serialPort(t)
	return c.unlocked(func() error {
		_, _ = io.WriteString(t.client, "OK")
		_, _ = io.WriteString(t.client, banner+"\r\n")
		if port == nil {
			return nil
		}
		go func() {
			defer port.Close()
			forwardInput(input, port)
		}()
		_, _ = io.Copy(t.client, port)
		return nil
	})
}

// serialPort connects to the guest, and returns the first line of the session: a banner or an error.
func (c *call) serialPort(t *terminal) (port io.ReadWriteCloser, line string) {
	v := t.vm
	name := cmp.Or(t.serial, "serial0")
	switch {
	case !v.config.has(name) && t.serial == "":
		return nil, "unable to find a serial interface"
	case !v.config.has(name):
		return nil, fmt.Sprintf("serial interface '%s' is not configured", name)
	case name != "serial0":
		return nil, notModelled("serial ports after the first").Error()
	}
	if err := c.withGuest(v, func(g guest.Guest) (err error) {
		port, err = g.Console()
		return err
	}); err != nil {
		return nil, err.Error()
	}
	return port, "starting serial terminal on interface " + name
}

// forwardInput passes on "0:LENGTH:DATA", and skips "1:COLUMNS:ROWS:" and the keepalive "2".
func forwardInput(input *bufio.Reader, port io.Writer) {
	for {
		var length, rows int64
		kind, err := input.ReadByte()
		switch {
		case err != nil:
		case kind == '0':
			_, err = fmt.Fscanf(input, ":%d:", &length)
			if err == nil {
				_, err = io.CopyN(port, input, length)
			}
		case kind == '1':
			_, err = fmt.Fscanf(input, ":%d:%d:", &length, &rows)
		}
		if err != nil {
			return
		}
	}
}

// frames is a websocket as a stream. Like Proxmox, it reads text and binary frames alike.
type frames struct {
	socket *websocket.Conn
	ctx    context.Context
	unread []byte
}

func (f *frames) Read(p []byte) (n int, err error) {
	for len(f.unread) == 0 && err == nil {
		_, f.unread, err = f.socket.Read(f.ctx)
	}
	n = copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, err
}

func (f *frames) Write(p []byte) (int, error) {
	return len(p), f.socket.Write(f.ctx, websocket.MessageBinary, p)
}

func (f *frames) hangUp() { _ = f.socket.CloseNow() }
