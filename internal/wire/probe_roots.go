package wire

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"sync"
)

// parsedRoots remembers pools by their PEM, since every attempt carries its
// CA anew and parsing one costs more than a Redis check does.
var parsedRoots struct {
	sync.Mutex
	pools map[string]*x509.CertPool
	bytes int
}

const maxParsedRoots = 1 << 20 // bytes of PEM remembered

// Roots returns the certificates in p.CA, or nil, which stands for the
// system's. The pool is shared and must not be changed.
func (p Probe) Roots() (*x509.CertPool, error) {
	if p.CA == "" {
		return nil, nil
	}
	parsedRoots.Lock()
	defer parsedRoots.Unlock()
	if pool, ok := parsedRoots.pools[p.CA]; ok {
		return pool, nil
	}
	pool, err := parseRoots([]byte(p.CA))
	if err != nil {
		return nil, err
	}
	if parsedRoots.pools == nil || parsedRoots.bytes+len(p.CA) > maxParsedRoots {
		parsedRoots.pools, parsedRoots.bytes = map[string]*x509.CertPool{}, 0
	}
	parsedRoots.pools[p.CA] = pool
	parsedRoots.bytes += len(p.CA)
	return pool, nil
}

func parseRoots(text []byte) (*x509.CertPool, error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			return nil, errors.New("ca_file must hold only certificates, since it is sent to nodes unsealed: " +
				"remove any key from it")
		}
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, errors.New("ca_file must hold a certificate in PEM, which starts with -----BEGIN CERTIFICATE-----")
	}
	return pool, nil
}
