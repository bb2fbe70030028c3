package probe

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync"

	"postern/internal/wire"
)

// tlsUse is whether an attempt uses TLS, and why.
type tlsUse int

const (
	tlsNone    tlsUse = iota
	tlsAsked          // by the rule
	tlsImplied        // only because a credential is leaving the host
)

var (
	errNoTLS         = errors.New("the server does not offer TLS")
	errNoCertificate = unmeasured(wire.NoClientCertificate + ": set client_cert_secret")
	errNoSharedTLS   = unmeasured("the server shares no TLS version or cipher with checks, " +
		"which need TLS 1.2 or later, with ECDHE or RSA key exchange")
)

func (a *attempt) chooseTLS(local bool) tlsUse {
	switch {
	case a.AsksForTLS(), a.Kind == wire.HTTP && a.endpoint.url.Scheme == "https":
		return tlsAsked
	case a.TLS == wire.TLSOff, local, a.credential.Len() == 0:
		return tlsNone
	default:
		return tlsImplied
	}
}

func (a *attempt) serverName() string {
	if a.Kind == wire.HTTP {
		return cmp.Or(a.ServerName, a.endpoint.url.Hostname())
	}
	return cmp.Or(a.ServerName, a.endpoint.host)
}

// cipherSuites is Go's own for TLS 1.2, and those with RSA key exchange, which are all
// that some appliances have. Go offers them last, and nobody in between can force them.
var cipherSuites = sync.OnceValue(func() (ids []uint16) {
	for _, suite := range tls.CipherSuites() {
		ids = append(ids, suite.ID)
	}
	return append(ids, tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA)
})

// tlsConfig is nil for an attempt without TLS.
func (a *attempt) tlsConfig() *tls.Config {
	if a.tls == tlsNone {
		return nil
	}
	return &tls.Config{
		MinVersion:    tls.VersionTLS12,
		CipherSuites:  cipherSuites(),
		Renegotiation: tls.RenegotiateOnceAsClient, // to ask for a certificate on some paths only
		ServerName:    a.serverName(),

		InsecureSkipVerify: true, // VerifyConnection does all of it
		VerifyConnection:   func(state tls.ConnectionState) error { return a.verifyServer(state.PeerCertificates) },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			a.clientAsked.Store(true)
			return &a.client, nil
		},
	}
}

// stream is the connection for a protocol whose TLS, if any, comes first.
func (a *attempt) stream() (net.Conn, error) {
	if a.tls == tlsNone {
		return a.conn, nil
	}
	conn := tls.Client(a.conn, a.tlsConfig())
	return conn, conn.Handshake()
}

// explainTLS recognises the failures that belong to TLS.
func (a *attempt) explainTLS(err error) (finding, bool) {
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, errNoTLS) {
		return a.unusableTLS(`the server does not offer TLS: enable it there, or set tls = "off"`), true
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return a.explainAlert(op.Err), true
	}
	// crypto/tls has no types for the rest.
	switch text := err.Error(); {
	case strings.Contains(text, "tls: server selected unsupported protocol version"):
		return errNoSharedTLS, true
	case strings.Contains(text, "tls: failed to parse certificate"):
		return unmeasured("the certificate is in a form that checks cannot read"), true
	default:
		return finding{}, false
	}
}

// The alerts of RFC 8446 that say what the two sides lack.
const (
	handshakeFailure     = tls.AlertError(40)
	protocolVersion      = tls.AlertError(70)
	insufficientSecurity = tls.AlertError(71)
	internalError        = tls.AlertError(80)
)

func (a *attempt) explainAlert(alert error) finding {
	// The type of a received alert is private, but prints as AlertError does.
	is := func(known tls.AlertError) bool { return alert.Error() == known.Error() }
	switch {
	case a.clientAsked.Load() && !is(internalError):
		return a.clientRefused()
	case is(handshakeFailure), is(protocolVersion), is(insufficientSecurity):
		return errNoSharedTLS
	default:
		return a.unusableTLS("the server refused the TLS handshake")
	}
}

// unusableTLS is an outage if the rule asks for TLS. Otherwise the service may be
// working for everyone else, and it is the rule that must be corrected.
func (a *attempt) unusableTLS(reason string) finding {
	if a.tls == tlsImplied {
		return unmeasured(reason)
	}
	return down(reason)
}
