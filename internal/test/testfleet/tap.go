package testfleet

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

// Exchange is one request as it was inside TLS. Status is 0 until it is answered.
type Exchange struct {
	Path                          string
	RequestHeader, ResponseHeader http.Header
	Request, Response             []byte
	Status                        int
}

// Tap records all that passes between one node and its hub, whichever of them
// dials. It ends TLS with their own keys, so their pins hold.
type Tap struct {
	mu        sync.Mutex
	exchanges []*Exchange
	lose      func(Exchange) bool
}

// Tap puts a tap on both sides of a node that has yet to enrol. It takes effect at the next Configure.
func (n *Node) Tap() *Tap {
	tap := new(Tap)
	n.HubURL = tap.front(n.t, n.Hub.Listen, n.Hub.StateDir)
	n.Advertise = tap.front(n.t, n.Listen, n.IdentityDir())
	return tap
}

// AddTappedNode is AddNode with a Tap, which sees the enrolment too.
func (h *Hub) AddTappedNode(name string, mode config.Mode, more string, invite ...string) (*Node, *Tap) {
	h.t.Helper()
	n := h.NewNode(name, mode, more)
	tap := n.Tap()
	n.Configure(more)
	n.Enroll(invite...)
	n.Start()
	h.AwaitNode(name, api.Online)
	return n, tap
}

// Exchanges returns the requests so far to any of the paths, or all if none is given.
func (tap *Tap) Exchanges(paths ...string) (found []Exchange) {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	for _, e := range tap.exchanges {
		if len(paths) == 0 || slices.Contains(paths, e.Path) {
			found = append(found, *e)
		}
	}
	return found
}

// Count is how many Exchanges there are.
func (tap *Tap) Count(paths ...string) int { return len(tap.Exchanges(paths...)) }

// Transcript is every header and body so far, for a leak hunt.
func (tap *Tap) Transcript() string {
	var all strings.Builder
	for _, e := range tap.Exchanges() {
		fmt.Fprintf(&all, "%s %v\n%s\n%d %v\n%s\n", e.Path, e.RequestHeader, e.Request, e.Status, e.ResponseHeader, e.Response)
	}
	return all.String()
}

// Lose has the tap drop each response that matches, after its request has had
// its effect. matches runs under the tap's lock. Nil drops none.
func (tap *Tap) Lose(matches func(Exchange) bool) {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	tap.lose = matches
}

// Pose serves handler with the TLS key in dir, which is read at each
// handshake, until the test ends. It returns the URL.
func Pose(t testing.TB, dir string, handler http.Handler) string {
	return pose(t, dir, &http.Server{Handler: handler})
}

func pose(t testing.TB, dir string, server *http.Server) string {
	t.Helper()
	listener, err := net.Listen("tcp", Address())
	if err != nil {
		t.Fatal(err)
	}
	server.ErrorLog = log.New(io.Discard, "", 0)
	server.TLSConfig = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := KeyPair(dir)
		return &pair, err
	}}
	go func() { _ = server.ServeTLS(listener, "", "") }() // until Close
	t.Cleanup(func() { _ = server.Close() })
	return "https://" + listener.Addr().String()
}

// onward is the tap's own connection for one that it accepted. They pair up
// because both ends treat a connection's first request apart.
type onward struct {
	once sync.Once
	conn *pinnedtls.Conn
}

type onwardKey struct{}

// front stands before the server at address, whose TLS key is in dir.
func (tap *Tap) front(t testing.TB, address, dir string) string {
	var paired sync.Map
	return pose(t, dir, &http.Server{
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			next, _ := paired.LoadOrStore(conn, new(onward))
			return context.WithValue(ctx, onwardKey{}, next)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				next, _ := paired.LoadAndDelete(conn)
				next.(*onward).close()
			}
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next := r.Context().Value(onwardKey{}).(*onward)
			next.once.Do(func() { next.dial(r, address, dir) })
			if next.conn == nil || !tap.relay(w, r, next.conn) {
				panic(http.ErrAbortHandler)
			}
		}),
	})
}

// dial leaves conn nil if the server is away.
func (o *onward) dial(r *http.Request, address, dir string) {
	protocol := pinnedtls.HTTP1
	if r.ProtoMajor == 2 {
		protocol = pinnedtls.HTTP2
	}
	if pair, err := KeyPair(dir); err == nil {
		o.conn, _ = pinnedtls.Dial(context.Background(), "https://"+address, pinnedtls.Pin(pair), protocol)
	}
}

func (o *onward) close() {
	if o.once.Do(func() {}); o.conn != nil {
		_ = o.conn.Close()
	}
}

func (tap *Tap) relay(w http.ResponseWriter, r *http.Request, conn *pinnedtls.Conn) (answered bool) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return false
	}
	e := &Exchange{Path: r.URL.Path, RequestHeader: r.Header, Request: body}
	tap.mu.Lock()
	tap.exchanges = append(tap.exchanges, e)
	tap.mu.Unlock()

	var signed *wire.Claim
	if claim, err := wire.ParseClaim(r.Header); err == nil {
		signed = &claim
	}
	response, err := conn.Post(r.Context(), e.Path, signed, body)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return false
	}
	tap.mu.Lock()
	e.Status, e.ResponseHeader, e.Response = response.StatusCode, response.Header, body
	lost := tap.lose != nil && tap.lose(*e)
	tap.mu.Unlock()
	if !lost {
		maps.Copy(w.Header(), response.Header)
		w.WriteHeader(response.StatusCode)
		_, _ = w.Write(body) // the peer asks again
	}
	return !lost
}
