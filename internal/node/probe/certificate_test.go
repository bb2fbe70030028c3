package probe

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"postern/internal/test/testserver"
	"postern/internal/wire"
)

// selfSigned is a server, and its certificate as a ca_file.
func selfSigned(template x509.Certificate, public, private any) (*tls.Config, string) {
	template.NotAfter = time.Now().Add(time.Hour)
	der := sure(x509.CreateCertificate(rand.Reader, &template, &template, public, private))
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
	return config, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func TestCommonNameCountsAsInLibpq(t *testing.T) {
	key := sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	address := []net.IP{net.IPv4(192, 0, 2, 1)}
	for _, c := range []struct {
		common, sought string
		rest           x509.Certificate
		want           wire.Verdict
		reason         string
	}{
		{common: "db", sought: "DB", want: wire.Up},
		{common: "*.example.test", sought: "db.example.test", want: wire.Up},
		{common: "127.0.0.1", want: wire.Up},
		{common: "db", sought: "db", rest: x509.Certificate{IPAddresses: address}, want: wire.Up},
		{common: "db", want: wire.Down, reason: "set server_name"},
		{common: "db", sought: "other", want: wire.Down, reason: "than server_name"},
		{common: "", sought: "db", want: wire.Down, reason: "another name"},
		{common: "*.example.test", sought: "a.db.example.test", want: wire.Down, reason: "another name"},
		{common: "db", sought: "db", rest: x509.Certificate{DNSNames: []string{"web"}}, want: wire.Down, reason: "another name"},
		{common: "127.0.0.1", rest: x509.Certificate{IPAddresses: address}, want: wire.Down, reason: "another name"},
		{common: "db", sought: "db", rest: x509.Certificate{PermittedDNSDomains: []string{"web"}}, want: wire.Unmeasured, reason: "name constraints"},
	} {
		c.rest.Subject = pkix.Name{CommonName: c.common}
		config, ca := selfSigned(c.rest, key.Public(), key)
		p := withTLS(rule(wire.TCP, ""), tlsMock(t, config), ca)
		p.ServerName = c.sought
		t.Run(c.common+" as "+c.sought, func(t *testing.T) { expect(t, try(t, p, Credential{}), c.want, c.reason) })
	}
}

func TestOldServersAreUpOrUnmeasured(t *testing.T) {
	key := sure(rsa.GenerateKey(rand.Reader, 2048))
	check := func(version, suite uint16) wire.Outcome {
		config, ca := selfSigned(x509.Certificate{Subject: pkix.Name{CommonName: "127.0.0.1"}}, key.Public(), key)
		config.MinVersion, config.MaxVersion, config.CipherSuites = version, version, []uint16{suite}
		return try(t, withTLS(rule(wire.Redis, ""), tlsMock(t, config), ca), Credential{})
	}
	expect(t, check(tls.VersionTLS12, tls.TLS_RSA_WITH_AES_128_GCM_SHA256), wire.Up, "")
	expect(t, check(tls.VersionTLS12, tls.TLS_RSA_WITH_3DES_EDE_CBC_SHA), wire.Unmeasured, "no TLS version or cipher")
	expect(t, check(tls.VersionTLS10, tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA), wire.Unmeasured, "no TLS version or cipher")
}

func TestClientCertificate(t *testing.T) {
	server := testserver.NewCertificate(t, time.Now().Add(time.Hour))
	good := testserver.NewCertificate(t, time.Now().Add(time.Hour))
	expired := testserver.NewCertificate(t, time.Now().Add(-time.Hour))
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		config := server.Config(t)
		config.MaxVersion, config.ClientAuth, config.ClientCAs = version, tls.RequireAndVerifyClientCert, x509.NewCertPool()
		config.ClientCAs.AppendCertsFromPEM([]byte(good.CA + expired.CA))
		p := withTLS(rule(wire.Redis, ""), tlsMock(t, config), server.CA)
		check := func(certificate, key string) wire.Outcome {
			return try(t, p, withCertificate(Credential{}, certificate, key))
		}
		expect(t, check(good.Leaf, good.Key), wire.Up, "")
		expect(t, check(good.Key+good.Leaf, ""), wire.Up, "")
		expect(t, check("", ""), wire.Unmeasured, "set client_cert_secret")
		expect(t, check(good.Leaf, server.Key), wire.Unmeasured, "must be a pair")
		expect(t, check(server.Leaf, server.Key), wire.Rejected, "refused the client certificate")
		expect(t, check(expired.Leaf, expired.Key), wire.Rejected, "expired")
		if got := check(expired.Leaf, expired.Key); got.ClientCertExpiry == 0 || got.ClientCertExpiry >= got.CertExpiry {
			t.Errorf("the client certificate's expiry is not reported: %+v", got)
		}
	}
}
