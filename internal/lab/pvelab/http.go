package pvelab

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"firstboot/internal/lab/pvelab/schema"
)

// Proxmox closes a connection that is idle or well used.
const (
	idleLimit             = 5 * time.Second
	requestsPerConnection = 100
)

type requestCount struct{}

// listen gives a node its address. It speaks HTTP/1.1 alone, which has reason phrases.
func (s *Server) listen(n *node) error {
	listener, err := listenOnLoopback()
	if err != nil {
		return err
	}
	n.address = listener.Addr().String()
	server := &http.Server{
		Handler:     http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serve(n, w, r) }),
		IdleTimeout: idleLimit,
		ErrorLog:    log.New(unlessHandshake{log.Writer()}, "pvelab: ", 0),
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, requestCount{}, new(int))
		},
	}
	s.listeners = append(s.listeners, server)
	secure := tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{s.authority.certificate}})
	s.goroutines.Go(func() { _ = server.Serve(secure) })
	return nil
}

// unlessHandshake drops the server's complaints about clients that do not trust it.
type unlessHandshake struct{ io.Writer }

func (w unlessHandshake) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "TLS handshake error") {
		return len(line), nil
	}
	return w.Writer.Write(line)
}

func (s *Server) serve(n *node, w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/api2/json/firstboot-lab" {
		// This is how a client under the lab's command knows the lab behind a proxy.
		fmt.Fprint(w, "firstboot-lab ", n.address)
		return
	}
	in := s.read(r)
	data, err := s.dispatch(n, in)
	// A close with bytes unread would reset the connection, and lose the answer.
	_, _ = io.Copy(io.Discard, r.Body)

	w.Header().Set("Server", "pve-api-daemon/3.0")
	w.Header().Set("Cache-Control", "max-age=0")
	count := r.Context().Value(requestCount{}).(*int)
	*count++
	if *count >= requestsPerConnection {
		w.Header().Set("Connection", "close")
	}
	switch session, isSession := data.(http.HandlerFunc); {
	case errors.Is(err, errDropped):
		panic(http.ErrAbortHandler)
	case err != nil && in.extJS && asRefusal(err).body <= jsonText:
		body := asRefusal(err).envelope()
		body["success"], body["status"] = 0, asRefusal(err).status
		writeJSON(w, body)
	case err != nil:
		s.writeRefusal(w, asRefusal(err))
	case isSession:
		session(w, r)
	default:
		body := object{"data": data}
		if p, isPage := data.(page); isPage {
			body = object{"data": p.items, "total": p.total}
		}
		if in.extJS {
			body["success"] = 1
		}
		writeJSON(w, body)
	}
}

const jsonType = "application/json;charset=UTF-8"

func writeJSON(w http.ResponseWriter, body object) {
	text := encodeJSON(body)
	w.Header().Set("Content-Type", jsonType)
	w.Header().Set("Content-Length", fmt.Sprint(len(text)))
	_, _ = w.Write(text)
}

// encodeJSON takes what handlers answer: maps, lists and scalars.
func encodeJSON(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

func (r *refusal) reason() string {
	line, _, _ := strings.Cut(r.message, "\n")
	return strings.TrimRight(line, "\r")
}

func (r *refusal) envelope() object {
	body := object{"data": nil, "message": r.message}
	if r.body == jsonLine {
		body["message"] = r.message + "\n"
	}
	if len(r.fields) > 0 {
		body["errors"] = r.fields
	}
	return body
}

// writeRefusal writes the answer by hand, because net/http chooses reason phrases
// itself. Proxmox closes the connection after an error too.
func (s *Server) writeRefusal(w http.ResponseWriter, r *refusal) {
	var body []byte
	switch r.body {
	case jsonLine, jsonText:
		envelope := r.envelope()
		if !s.since(schema.V84) {
			delete(envelope, "message")
		}
		body = encodeJSON(envelope)
		w.Header().Set("Content-Type", jsonType)
	case plainText:
		body = []byte(r.message)
	}
	w.Header().Set("Connection", "close")
	w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	header := w.Header().Clone()
	conn, buffer, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	fmt.Fprintf(buffer, "HTTP/1.1 %d %s\r\n", r.status, r.reason())
	_ = header.Write(buffer)
	fmt.Fprintf(buffer, "\r\n%s", body)
	_ = buffer.Flush()
}
