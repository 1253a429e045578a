package xoapi

import (
	"context"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/sourcegraph/jsonrpc2"
)

const (
	// A call such as a full copy is silent for many minutes. Pings keep proxies
	// from closing the socket meanwhile, and tell slow from dead.
	pingInterval = 20 * time.Second
	// largestMessage allows for the event that lists a whole pool as it connects.
	largestMessage = 512 << 20
)

func (c *Client) signIn(ctx context.Context) (*jsonrpc2.Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, readLimit, fmt.Errorf("no answer in %s", readLimit))
	defer cancel()
	//nolint:bodyclose // the library closes it
	socket, _, err := websocket.Dial(ctx, c.base.String()+"/api/", &websocket.DialOptions{HTTPClient: c.http})
	if err != nil {
		return nil, err
	}
	socket.SetReadLimit(largestMessage)
	conn := jsonrpc2.NewConn(context.Background(), stream{socket}, eventHandler{c}, jsonrpc2.SetLogger(log.New(io.Discard, "", 0)))
	go func() {
		keepAlive(conn, socket)
		c.notify(nil)
	}()
	if err := call(ctx, conn, "session.signIn", c.credentials, nil); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// keepAlive returns once the connection is closed.
func keepAlive(conn *jsonrpc2.Conn, socket *websocket.Conn) {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-conn.DisconnectNotify():
			return
		case <-ticker.C:
			ctx, cancel := context.WithTimeout(context.Background(), readLimit)
			if socket.Ping(ctx) != nil {
				conn.Close()
			}
			cancel()
		}
	}
}

func isClosed(conn *jsonrpc2.Conn) bool {
	select {
	case <-conn.DisconnectNotify():
		return true
	default:
		return false
	}
}

// stream carries one JSON-RPC message in each WebSocket message.
type stream struct{ socket *websocket.Conn }

func (s stream) WriteObject(message any) error {
	ctx, cancel := context.WithTimeout(context.Background(), readLimit)
	defer cancel()
	return wsjson.Write(ctx, s.socket, message)
}

func (s stream) ReadObject(message any) error {
	return wsjson.Read(context.Background(), s.socket, message)
}

func (s stream) Close() error { return s.socket.CloseNow() }
