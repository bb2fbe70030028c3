package probe

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"postern/internal/wire"
)

// verifyServer replaces crypto/tls's own check, which ignores common names. Its error is a finding.
func (a *attempt) verifyServer(presented []*x509.Certificate) error {
	roots, _ := a.Roots() // Check has already returned any error
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range presented[1:] {
		options.Intermediates.AddCert(certificate)
	}
	leaf := presented[0]
	chains, err := leaf.Verify(options)
	if err != nil {
		return a.explainChain(presented, err)
	}
	a.noteValidity(chains...)

	name := a.serverName()
	switch {
	case leaf.VerifyHostname(name) == nil:
		return nil
	case !hasCommonName(leaf, name) && a.ServerName == "":
		return a.unusableTLS("the certificate is for another name: set server_name")
	case !hasCommonName(leaf, name):
		return a.unusableTLS("the certificate is for another name than server_name")
	case a.CA == "":
		return a.unusableTLS("the certificate has only a common name, which counts only with ca_file")
	case !slices.ContainsFunc(chains, allowsAnyName):
		return unmeasured("the certificate has only a common name, " +
			"which checks cannot test against its authority's name constraints")
	default:
		return nil
	}
}

// hasCommonName follows libpq: the common name counts unless the certificate
// has an alternative name of the kind that is sought, a host name or an address.
func hasCommonName(leaf *x509.Certificate, name string) bool {
	common := leaf.Subject.CommonName
	if _, err := netip.ParseAddr(name); err == nil {
		return len(leaf.IPAddresses) == 0 && (strings.EqualFold(common, name) || slices.Contains(leaf.DNSNames, name))
	}
	asAlternative := &x509.Certificate{DNSNames: []string{common}}
	return len(leaf.DNSNames) == 0 && asAlternative.VerifyHostname(name) == nil
}

// allowsAnyName is false for a chain with name constraints, since crypto/x509 does not apply them to a common name.
func allowsAnyName(chain []*x509.Certificate) bool {
	return !slices.ContainsFunc(chain, func(c *x509.Certificate) bool {
		domains := len(c.PermittedDNSDomains) + len(c.ExcludedDNSDomains)
		addresses := len(c.PermittedIPRanges) + len(c.ExcludedIPRanges)
		return domains+addresses > 0
	})
}

func (a *attempt) explainChain(presented []*x509.Certificate, err error) finding {
	expiry, now := a.noteValidity(presented), time.Now()
	_, noRoots := errors.AsType[x509.SystemRootsError](err)
	switch algorithm := presented[0].SignatureAlgorithm; {
	case noRoots:
		return unmeasured("the node cannot read the system's certificates: set ca_file")
	case expiry.Time().Before(now):
		return down("the certificate has expired")
	case presented[0].NotBefore.After(now):
		return down("the certificate is not yet valid")
	case algorithm == x509.SHA1WithRSA, algorithm == x509.ECDSAWithSHA1, algorithm == x509.MD5WithRSA:
		return unmeasured("the certificate is signed with SHA-1 or MD5, which checks cannot verify")
	default:
		return a.unusableTLS("the certificate is not trusted: set ca_file to its authority")
	}
}

// noteValidity records the dates of the chain's certificate that expires first, and returns
// that expiry. With several chains, as for a cross-signed certificate, the longest-lived counts.
func (a *attempt) noteValidity(chains ...[]*x509.Certificate) (expiry wire.Millis) {
	for _, chain := range chains {
		first := slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		if end := wire.MillisOf(first.NotAfter); end > expiry {
			expiry = end
			a.certStart.Store(max(1, first.NotBefore.UnixMilli())) // 0 would be unknown, and some start in 1970
		}
	}
	a.certExpiry.Store(int64(expiry))
	return expiry
}

// loadClientCertificate sets a.client, which is empty if the credential has no certificate.
func (a *attempt) loadClientCertificate() (err error) {
	certificate, key := a.credential.Certificate.Expose(), a.credential.Key.Expose()
	if len(certificate)+len(key) == 0 {
		return nil
	}
	if len(key) == 0 {
		key = certificate
	}
	if a.client, err = tls.X509KeyPair(certificate, key); err != nil {
		return unmeasured("the client certificate and its key must be a pair, in PEM, with no passphrase")
	}
	a.clientLeaf = a.client.Leaf
	return nil
}

// clientRefused is the finding for a server that asked for a client certificate, and then refused to go on.
func (a *attempt) clientRefused() finding {
	switch {
	case a.client.Leaf == nil:
		return errNoCertificate
	case a.client.Leaf.NotAfter.Before(time.Now()):
		return rejected("the client certificate has expired")
	default:
		return rejected("the server refused the client certificate")
	}
}
