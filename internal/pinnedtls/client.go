package pinnedtls

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"syscall"
	"time"

	"postern/internal/wire"
)

// ErrWrongPin is a peer with another certificate. No request was sent to it.
var ErrWrongPin = errors.New("its TLS certificate is not the pinned one")

// ErrTurnedAway is a peer that is up, and has refused or cut the handshake. A hub does so when too many come at once.
var ErrTurnedAway = errors.New("it turned the connection away")

// PinnedTLS is a client config that trusts these certificates alone.
func PinnedTLS(pins ...wire.Digest) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		InsecureSkipVerify: true, // VerifyConnection is stricter than a CA
		VerifyConnection: func(state tls.ConnectionState) error {
			if !slices.Contains(pins, sha256.Sum256(state.PeerCertificates[0].Raw)) {
				return ErrWrongPin
			}
			return nil
		},
	}
}

// Protocol is the HTTP version of a Conn.
type Protocol int

// A listening node speaks HTTP/1.1, and the hub HTTP/2.
const (
	HTTP1 Protocol = iota
	HTTP2
)

// Conn is one connection to a pinned peer. It follows no redirect, and never
// sends a request twice.
type Conn struct {
	// Header goes with every request, unsigned.
	Header http.Header

	base string
	http *http.ClientConn
}

// Dial connects directly to base, which is https://host:port. A peer that is
// changing its certificate may show the next one.
func Dial(ctx context.Context, base string, pin wire.Digest, protocol Protocol, next ...wire.Digest) (*Conn, error) {
	return DialOver(ctx, new(http.Transport), base, pin, protocol, next...)
}

// DialOver is Dial with a new transport, in which the caller has configured a proxy.
func DialOver(
	ctx context.Context, transport *http.Transport, base string, pin wire.Digest, protocol Protocol, next ...wire.Digest,
) (*Conn, error) {
	u, err := url.Parse(base)
	if err != nil {
		return nil, err
	}
	address := u.Host
	if u.Port() == "" {
		address = net.JoinHostPort(u.Hostname(), "443")
	}
	transport.DisableCompression, transport.MaxResponseHeaderBytes = true, maxHeaders
	transport.HTTP2 = &http.HTTP2Config{
		// Longer than a long poll, so that a healthy idle link carries no pings.
		SendPingTimeout:           wire.MaxBeatWait + 2*time.Second,
		PingTimeout:               8 * time.Second,
		MaxEncoderHeaderTableSize: noHeaderTable,
	}
	transport.TLSClientConfig, transport.Protocols = PinnedTLS(append(next, pin)...), new(http.Protocols)
	alpn := map[Protocol]string{HTTP1: "http/1.1", HTTP2: "h2"}[protocol]
	transport.TLSClientConfig.NextProtos = []string{alpn, pinProtocol(pin)}
	transport.Protocols.SetHTTP1(protocol == HTTP1)
	transport.Protocols.SetHTTP2(protocol == HTTP2)
	ctx, cancel := context.WithTimeout(ctx, strangerTime)
	defer cancel()
	conn, err := transport.NewClientConn(ctx, "https", address)
	if isTurnedAway(err) {
		return nil, fmt.Errorf("%w (%w)", ErrTurnedAway, err)
	}
	if err != nil {
		return nil, err
	}
	return &Conn{base: base, http: conn}, nil
}

// isTurnedAway reports whether a handshake ended with an alert, or because the peer hung up, as a full Guard does.
func isTurnedAway(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "remote error" || errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// Close ends the connection and any request on it.
func (c *Conn) Close() error { return c.http.Close() }

// Post sends body, signed if claim is not nil. The caller closes the response's body.
func (c *Conn) Post(ctx context.Context, path string, claim *wire.Claim, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, c.Header)
	request.Header.Set("User-Agent", "")
	if claim != nil {
		claim.SetHeaders(request.Header)
	}
	return c.http.RoundTrip(request)
}

// ErrNoActiveHub is a member that can neither answer a request nor pass it on.
var ErrNoActiveHub = errors.New("it is not the active hub, and is in touch with none")

// Refusal explains a response that is not a success. A 401 says nothing
// itself, but its Date shows whether the clocks are to blame.
func Refusal(response *http.Response, now time.Time) error {
	if response.StatusCode == http.StatusMisdirectedRequest {
		return ErrNoActiveHub
	}
	if response.StatusCode >= http.StatusInternalServerError {
		return fmt.Errorf("it answered with HTTP status %d, and its log says why", response.StatusCode)
	}
	if response.StatusCode != http.StatusUnauthorized {
		return fmt.Errorf("it answered with HTTP status %d", response.StatusCode)
	}
	date, err := http.ParseTime(response.Header.Get("Date"))
	if ahead := date.Sub(now); err == nil && ahead.Abs() > wire.MaxSkew-2*time.Second {
		return wire.SkewError(ahead)
	}
	return errors.New("it refused the request, and its log says why")
}
