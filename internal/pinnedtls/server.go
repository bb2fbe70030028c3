package pinnedtls

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"postern/internal/wire"
)

const (
	maxHeaders = 16 << 10
	// noHeaderTable is too small for any header, where 0 would mean the default. Signatures
	// never repeat, so HTTP/2's tables would only hold kilobytes for each connection.
	noHeaderTable = 1
	// readTime is for the handshake, and then for a request.
	readTime = 5 * time.Second
	// strangerTime is the life of a connection that has not been given longer.
	strangerTime = 10 * time.Second
)

// Server serves one port.
type Server struct {
	// Certificate is shown unless Choose is set.
	Certificate tls.Certificate
	Choose      func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	Hubs        Hubs
	// Protocol is the newest that is offered.
	Protocol Protocol
	Handler  http.Handler
	// Refused is told why net/http dropped a connection.
	Refused func(error)
}

type peerKey struct{}

// PeerOf returns the connection that carried r.
func PeerOf(r *http.Request) *Peer { return r.Context().Value(peerKey{}).(*Peer) }

// Serve runs until ctx ends. Requests see that end too, and get a moment to answer.
func (s Server) Serve(ctx context.Context, guard *Guard) error {
	server := &http.Server{
		Handler: s.Handler,
		TLSConfig: &tls.Config{
			MinVersion:             tls.VersionTLS13,
			Certificates:           []tls.Certificate{s.Certificate},
			SessionTicketsDisabled: true,
			NextProtos:             map[Protocol][]string{HTTP1: {"http/1.1"}, HTTP2: {"h2", "http/1.1"}}[s.Protocol],
		},
		Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          4,
			MaxReadFrameSize:              16 << 10,
			MaxReceiveBufferPerConnection: 128 << 10,
			MaxReceiveBufferPerStream:     64 << 10,
			WriteByteTimeout:              strangerTime,
			MaxDecoderHeaderTableSize:     noHeaderTable,
			MaxEncoderHeaderTableSize:     noHeaderTable,
		},
		ReadTimeout:                  readTime,
		IdleTimeout:                  strangerTime,
		MaxHeaderBytes:               maxHeaders - 4096, // net/http adds that much
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(reporter(s.Refused), "", 0),
		BaseContext:                  func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, peerKey{}, conn.(*tls.Conn).NetConn())
		},
	}
	if s.Choose != nil {
		server.TLSConfig.Certificates, server.TLSConfig.GetCertificate = nil, s.Choose
	}
	s.Hubs.attach(server)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(s.Protocol == HTTP2)
	listener, failed := greet(ctx, guard, server.TLSConfig.Clone()), make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 200*time.Millisecond)
	defer cancel()
	_ = server.Shutdown(grace)
	_ = server.Close()
	return nil
}

type reporter func(error)

func (report reporter) Write(line []byte) (int, error) {
	report(errors.New(wire.Printable(strings.TrimSpace(string(line)))))
	return len(line), nil
}

// AllowBody gives a request whose signature has been verified the time to send its body.
func AllowBody(w http.ResponseWriter, r *http.Request) {
	allowed := readTime + wire.TransferTime(min(r.ContentLength, wire.MaxBody))
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(allowed))
}

// Refuse is the one answer to every failure to authenticate or route.
func Refuse(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 {
		w.Header().Set("Connection", "close")
	}
	w.WriteHeader(http.StatusUnauthorized)
}

// Respond sends body with its length.
func Respond(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // the peer asks again for what it did not get
}
