// Package hublink is a connection between two hubs: TLS on the node port, in which each end shows a key of its own.
package hublink

import (
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"postern/internal/wire"
)

// Protocol tells hubs from nodes, in ALPN.
const Protocol = "postern-hub/1"

// Identity is a hub's own key.
type Identity struct {
	Key         wire.VerifyKey
	certificate tls.Certificate
}

// NewIdentity makes a certificate for key. Only the key is pinned, so the rest is a formality.
func NewIdentity(key wire.SigningKey) (*Identity, error) {
	private := ed25519.NewKeyFromSeed(key.Seed())
	template := &x509.Certificate{NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	return &Identity{key.Public(), tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: private}}, err
}

// ServerConfig takes any key. The caller of Accept decides what that may do.
func (id *Identity) ServerConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{id.certificate}, NextProtos: []string{Protocol},
		ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
	}
}

// ErrWrongKey is an address at which something else answers than the hub that was meant.
var ErrWrongKey = errors.New("the machine at that address does not have that hub's key")

func peerKey(state tls.ConnectionState) (wire.VerifyKey, error) {
	if len(state.PeerCertificates) > 0 && state.NegotiatedProtocol == Protocol {
		if key, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey); ok {
			return wire.VerifyKey(key), nil
		}
	}
	return wire.VerifyKey{}, ErrWrongKey
}

// Connect shakes hands over raw with the hub that has key. If that fails, it closes raw.
func (id *Identity) Connect(ctx context.Context, raw net.Conn, key wire.VerifyKey) (*Conn, error) {
	conn := tls.Client(raw, &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{id.certificate},
		NextProtos:         []string{Protocol, "h2"}, // so that a port without hubs shows a wrong key, and gives no obscure alert
		InsecureSkipVerify: true,                     // VerifyConnection is stricter than a CA
		VerifyConnection: func(state tls.ConnectionState) error {
			if shown, err := peerKey(state); err != nil || shown != key {
				return ErrWrongKey
			}
			return nil
		},
	})
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	return wrap(conn, true)
}

// Accept takes a connection that has shaken hands under ServerConfig.
func Accept(conn *tls.Conn) (*Conn, error) { return wrap(conn, false) }

// Conn is a stream to the hub that has Key.
type Conn struct {
	net.Conn
	Key wire.VerifyKey

	raw     net.Conn
	dialled bool
	binding []byte
	closing sync.Once
	closed  chan struct{}
}

func wrap(conn *tls.Conn, dialled bool) (*Conn, error) {
	state := conn.ConnectionState()
	key, keyErr := peerKey(state)
	binding, err := state.ExportKeyingMaterial("EXPORTER-postern-hub-v1", nil, 32)
	if err := errors.Join(keyErr, err); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &Conn{Conn: conn, Key: key, raw: conn.NetConn(), dialled: dialled, binding: binding, closed: make(chan struct{})}, nil
}

// Close does not say goodbye in TLS, which can wait seconds for a silent peer.
func (c *Conn) Close() (err error) {
	c.closing.Do(func() {
		err = c.raw.Close()
		close(c.closed)
	})
	return err
}

// Closed is closed by Close.
func (c *Conn) Closed() <-chan struct{} { return c.closed }

// ProofLabel is for the MACs that Prove and Check take.
const ProofLabel = "postern-hub-proof-v1"

func (c *Conn) proof(mac hash.Hash, byDialler bool) []byte {
	role := "accepted"
	if byDialler {
		role = "dialled"
	}
	mac.Write(wire.Frame([]byte(role), c.binding))
	return mac.Sum(nil)
}

// Prove shows the key of the first MAC, for this end of this connection alone. Without one it is nil.
func (c *Conn) Prove(macs []hash.Hash) []byte {
	if len(macs) == 0 {
		return nil
	}
	return c.proof(macs[0], c.dialled)
}

// Check reports whether the other end made proof with the key of one of the MACs.
func (c *Conn) Check(macs []hash.Hash, proof []byte) bool {
	return slices.ContainsFunc(macs, func(mac hash.Hash) bool { return hmac.Equal(c.proof(mac, !c.dialled), proof) })
}

const maxMessage = 64 << 10

// Send writes one message as JSON, after its length.
func (c *Conn) Send(message any) error {
	data, err := json.Marshal(message)
	if err == nil {
		_, err = c.Write(wire.Frame(data))
	}
	return err
}

// Receive undoes Send, and reads no further.
func (c *Conn) Receive(into any) error {
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return err
	}
	if size > maxMessage {
		return errors.New("the other hub's message is too long")
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(c, data); err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
