package sequences

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
)

// A mishap is what befalls one request of a run.
type mishap string

const (
	killed     mishap = "kill -9"
	lostReply  mishap = "a closed connection"
	badGateway mishap = "a proxy's 502"
	htmlError  mishap = "a proxy's 500"
	htmlPage   mishap = "a proxy's page with 200"
	cutJSON    mishap = "cut JSON"
)

// fault strikes the request that comes a number of requests after a number of writes.
type fault struct {
	mishap         mishap
	writes, offset int
	// arrives lets the request take effect first.
	arrives bool
}

// wire is a reverse proxy between one run and the lab. It keeps Proxmox's reason phrases, which net/http's server cannot.
type wire struct {
	listener  net.Listener
	lab       *url.URL
	transport *http.Transport
	onKill    func()
	passing   sync.WaitGroup

	mu     sync.Mutex
	fault  fault
	struck string
	dead   bool
}

func (w *wire) serve() {
	for {
		conn, err := w.listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			for reader, open := bufio.NewReader(conn), true; open; {
				open = w.relay(conn, reader)
			}
		}()
	}
}

// close returns once every request that was let through has had its effect.
func (w *wire) close() {
	w.mu.Lock()
	w.dead = true
	w.mu.Unlock()
	_ = w.listener.Close()
	w.passing.Wait()
}

// admit decides the fate of a request.
func (w *wire) admit(request *http.Request) (passes bool, m mishap) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := &w.fault
	if request.Method != http.MethodGet && f.writes > 0 {
		f.writes--
	}
	switch {
	case w.dead:
		return false, killed
	case f.mishap == "" || w.struck != "" || f.writes > 0:
	case f.offset > 0:
		f.offset--
	default:
		when := map[bool]string{false: "before", true: "after"}[f.arrives]
		w.struck = fmt.Sprintf("%s %s %s %s", f.mishap, when, request.Method, strings.TrimPrefix(request.URL.Path, w.lab.Path))
		m = f.mishap
		if m == killed {
			w.dead = true
			w.onKill()
		}
		if !f.arrives {
			return false, m
		}
	}
	w.passing.Add(1)
	return true, m
}

// relay serves one request, and reports whether the connection can take another.
func (w *wire) relay(conn net.Conn, reader *bufio.Reader) bool {
	request, err := http.ReadRequest(reader)
	if err != nil {
		return false
	}
	sent, err := io.ReadAll(request.Body)
	if err != nil {
		return false
	}
	passes, m := w.admit(request)
	if !passes {
		answerOddly(conn, m, []byte(`{"data":null}`))
		return false
	}
	request.RequestURI, request.URL.Scheme, request.URL.Host = "", w.lab.Scheme, w.lab.Host
	request.Body = http.NoBody
	if len(sent) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(sent))
	}
	reply, err := w.transport.RoundTrip(request)
	w.passing.Done()
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	if socket, upgraded := reply.Body.(io.ReadWriteCloser); upgraded {
		if m == "" {
			fmt.Fprintf(conn, "HTTP/1.1 %s\r\n", reply.Status)
			_ = reply.Header.Write(conn)
			fmt.Fprint(conn, "\r\n")
			go func() { _, _ = io.Copy(conn, socket); _ = conn.Close() }()
			_, _ = io.Copy(socket, reader)
		}
		return false
	}
	if m != "" {
		body, _ := io.ReadAll(reply.Body)
		answerOddly(conn, m, body)
		return false
	}
	var whole bytes.Buffer
	if reply.Write(&whole) != nil {
		return false
	}
	_, err = whole.WriteTo(conn)
	return err == nil && !reply.Close
}

func answerOddly(conn net.Conn, m mishap, body []byte) {
	status, kind, text := "200 OK", "text/html", "<html><body>Please try again later.</body></html>"
	switch m {
	case lostReply:
		return
	case killed:
		// Nothing retries this, so what is left of a killed run ends at once.
		status, text = "401 authentication failure", ""
	case badGateway:
		status = "502 Bad Gateway"
	case htmlError:
		status = "500 Internal Server Error"
	case cutJSON:
		kind, text = "application/json", string(body[:len(body)/2])
	}
	fmt.Fprintf(conn, "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", status, kind, len(text), text)
}
