package wire

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"strings"
)

// ProbeKind is the protocol that a check speaks.
type ProbeKind string

// The kinds of check.
const (
	Postgres ProbeKind = "postgres"
	MySQL    ProbeKind = "mysql"
	Redis    ProbeKind = "redis"
	HTTP     ProbeKind = "http"
	TCP      ProbeKind = "tcp"
)

// TLSMode is whether a check uses TLS. TLS is always verified.
type TLSMode string

const (
	// TLSAuto uses TLS when a credential would otherwise leave the host in the
	// clear, or when the check names a CA or a server name.
	TLSAuto TLSMode = ""
	// TLSOn always uses TLS.
	TLSOn TLSMode = "on"
	// TLSOff never does, and lets a credential cross the network without it.
	TLSOff TLSMode = "off"
)

// HTTPAuth is how an http check presents its credential.
type HTTPAuth string

// The ways to present a credential.
const (
	AuthBasic  HTTPAuth = "basic"
	AuthBearer HTTPAuth = "bearer"
	AuthHeader HTTPAuth = "header"
)

// Probe is the part of a check that is not secret: where to connect, and what to expect.
type Probe struct {
	Kind ProbeKind `json:"kind"`
	// Address is host:port or a Unix socket's absolute path. For http it is
	// optional, and overrides where the URL's host would connect.
	Address    string  `json:"address,omitempty"`
	TimeoutMS  int64   `json:"timeout_ms"`
	TLS        TLSMode `json:"tls,omitempty"`
	CA         string  `json:"ca,omitempty"` // PEM; the system's roots if empty
	ServerName string  `json:"server_name,omitempty"`
	Database   string  `json:"database,omitempty"`

	URL          string   `json:"url,omitempty"`
	Auth         HTTPAuth `json:"auth,omitempty"`
	Header       string   `json:"header,omitempty"`        // the header's name, for AuthHeader
	ExpectStatus []int    `json:"expect_status,omitempty"` // any 2xx if empty
	ExpectBody   string   `json:"expect_body,omitempty"`   // text that the body must hold
	// Headers are those that are not secret. They need ChecksWithExtras.
	Headers map[string]string `json:"headers,omitempty"`

	// Inspect asks a MySQL server, after the login, whether it might have let the user in without
	// the password. If so, Up comes with a reason. It needs ChecksWithExtras.
	Inspect bool `json:"inspect,omitempty"`
}

// Service is the host and port, or the socket, that p connects to.
func (p Probe) Service() string {
	u, err := url.Parse(p.URL)
	if p.Address != "" || err != nil {
		return p.Address
	}
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}

// IsLocal reports whether p connects to a socket or to loopback, so that each node reaches its own server.
func (p Probe) IsLocal() bool {
	host, _, err := net.SplitHostPort(p.Service())
	ip, _ := netip.ParseAddr(host)
	return err != nil || ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// OnlyConnects reports whether p only opens a connection, and sends nothing.
func (p Probe) OnlyConnects() bool { return p.Kind == TCP && !p.AsksForTLS() }

// CheckLevel says which features of checks a node supports. A node ignores fields that it does not know, so the hub
// must not send it an attempt that depends on one.
type CheckLevel int

// ChecksWithExtras adds request headers, client certificates and Probe.Inspect to level 0.
const ChecksWithExtras CheckLevel = 1

// Penalty is how a service may punish a failed attempt. Repeating such an attempt does harm.
type Penalty string

// The penalties.
const (
	// PenaltyAccount is a wrong password, which counts towards locking its user.
	PenaltyAccount Penalty = "account"
	// PenaltyHost is any other refusal, for which the node may be banned for a time.
	PenaltyHost Penalty = "host"
	// PenaltyHandshake is a MySQL login that was not finished. MySQL's count of these does not expire.
	PenaltyHandshake Penalty = "handshake"
)

// Verdict is one of a check's four results.
type Verdict string

// The four results.
const (
	Up         Verdict = "up"         // logged in, and the query answered
	Down       Verdict = "down"       // the service did not answer, or is not serving
	Rejected   Verdict = "rejected"   // the service refused the credential or the permission
	Unmeasured Verdict = "unmeasured" // no verdict
)

// NoClientCertificate is the start of the reason, if a server asks for a client certificate and gets none.
const NoClientCertificate = "the server wants a client certificate"

// NoAnswer is the start of the reason, if a server accepted the connection and then timed out.
const NoAnswer = "no answer in time"

// Outcome is what one attempt found. Reason never quotes the service.
type Outcome struct {
	Verdict    Verdict `json:"verdict"`
	Reason     string  `json:"reason,omitempty"`
	LatencyUS  int64   `json:"latency_us,omitempty"`
	CertExpiry Millis  `json:"cert_expiry,omitempty"`
	// CertStart is when the certificate that ends at CertExpiry became valid, if that is known.
	CertStart Millis `json:"cert_start,omitempty"`
	// ClientCertStart and ClientCertExpiry are those of the check's own certificate.
	ClientCertStart  Millis `json:"client_cert_start,omitempty"`
	ClientCertExpiry Millis `json:"client_cert_expiry,omitempty"`
	// Unanswered says that the credential was sent, and that the server neither accepted nor refused it.
	Unanswered bool `json:"unanswered,omitempty"`
	// Penalty may be left out with Rejected, and is then taken to be PenaltyAccount.
	Penalty Penalty `json:"penalty,omitempty"`
	// RetryAfter is how many seconds the service asked to be left alone.
	RetryAfter uint32 `json:"retry_after,omitempty"`
}
