package pveapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"

	"firstboot/internal/poll"

	"github.com/coder/websocket"
)

const consoleKeepAlive = 30 * time.Second

// ErrConsoleRefused means that the terminal proxy did not accept the caller,
// as it does with every API token before qemu-server 8.4.7 and 9.1.7.
var ErrConsoleRefused = errors.New("the serial console refused the sign-in")

// Console reads a serial port of a running VM, such as "serial0", until it is
// closed or ctx ends. Nothing is ever typed into the guest.
func (c *Client) Console(ctx context.Context, node string, vmid int, port string) (io.ReadCloser, error) {
	vm := Path("nodes", node, "qemu", vmid)
	var proxy struct{ User, Ticket, Port Text }
	if err := c.Do(ctx, http.MethodPost, vm+"/termproxy", Params{"serial": port}, &proxy); err != nil {
		return nil, err
	}
	credentials, err := c.session.credentials(ctx, c)
	if err != nil {
		return nil, err
	}
	headers := http.Header{}
	maps.Copy(headers, c.headers)
	maps.Copy(headers, credentials)
	query := url.Values{"port": {string(proxy.Port)}, "vncticket": {string(proxy.Ticket)}}
	//nolint:bodyclose // the library closes it
	socket, _, err := websocket.Dial(ctx, c.base+vm+"/vncwebsocket?"+query.Encode(),
		&websocket.DialOptions{HTTPClient: c.http, HTTPHeader: headers, Subprotocols: []string{"binary"}})
	if err != nil {
		return nil, c.connectionError(err)
	}

	ctx, cancel := context.WithCancel(ctx)
	stream := websocket.NetConn(ctx, socket, websocket.MessageBinary)
	console := &console{Reader: stream, close: func() error { cancel(); return socket.CloseNow() }}
	greeting := make([]byte, len("OK"))
	_, err = fmt.Fprintf(stream, "%s:%s\n", proxy.User, proxy.Ticket)
	if err == nil {
		_, err = io.ReadFull(stream, greeting)
	}
	if err != nil || string(greeting) != "OK" {
		_ = console.Close()
		return nil, ErrConsoleRefused
	}
	go keepAlive(ctx, stream)
	return console, nil
}

type console struct {
	io.Reader
	close func() error
}

func (c *console) Close() error { return c.close() }

func keepAlive(ctx context.Context, stream io.Writer) {
	for pace := (poll.Backoff{Min: consoleKeepAlive, Max: consoleKeepAlive}); pace.Pause(ctx) == nil; {
		if _, err := io.WriteString(stream, "2"); err != nil {
			return
		}
	}
}
