// Package pinnedtls is the TLS between hub and node: self-signed certificates,
// clients that pin them, and a listener that limits unauthenticated connections.
package pinnedtls

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"postern/internal/durable"
	"postern/internal/wire"
)

const (
	keyFile         = "tls.key"
	certificateFile = "tls.crt"
)

// Pin is the hash by which a dialler knows this certificate.
func Pin(certificate tls.Certificate) wire.Digest {
	return sha256.Sum256(certificate.Certificate[0])
}

// pinProtocol is how a client says which certificate it pins. It is sent as an extra ALPN protocol, so that proxies
// can still route by the server name.
func pinProtocol(pin wire.Digest) string { return "postern-" + pin.String()[:16] }

// AsksFor reports whether a client has said that it pins this certificate.
func AsksFor(hello *tls.ClientHelloInfo, certificate tls.Certificate) bool {
	return slices.Contains(hello.SupportedProtos, pinProtocol(Pin(certificate)))
}

// LoadCertificate reads tls.key, which holds the certificate too, so that one
// rename replaces both. tls.crt is a copy for people and other programs.
func LoadCertificate(dir *durable.Dir) (tls.Certificate, error) {
	both, err := dir.ReadFile(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	defer clear(both)
	pair, err := tls.X509KeyPair(both, both)
	if err != nil {
		return pair, fmt.Errorf("%s is %w: %w", dir.Path(keyFile), durable.ErrDamaged, err)
	}
	return pair, nil
}

// EnsureCertificate loads the certificate, or makes one if there is none.
func EnsureCertificate(dir *durable.Dir) (tls.Certificate, error) {
	_, keyErr := dir.Stat(keyFile)
	if _, err := dir.Stat(certificateFile); errors.Is(err, fs.ErrNotExist) && errors.Is(keyErr, fs.ErrNotExist) {
		if err := createCertificate(dir); err != nil {
			return tls.Certificate{}, err
		}
	}
	return LoadCertificate(dir)
}

func createCertificate(dir *durable.Dir) error {
	both, err := NewCertificate()
	if err != nil {
		return err
	}
	if err := dir.WriteFile(keyFile, both); err != nil {
		return err
	}
	_, public := pem.Decode(both)
	return dir.WriteFile(certificateFile, public)
}

// NewCertificate returns a new key and its certificate, in PEM and in that order.
func NewCertificate() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// Clients check only the pin, so the dates do not matter.
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "postern"},
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:  x509.KeyUsageDigitalSignature,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	public := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	return append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey}), public...), nil
}
