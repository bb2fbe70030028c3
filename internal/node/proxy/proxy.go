package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"

	"postern/internal/pinnedtls"
	"postern/internal/secret"
	"postern/internal/textline"
	"postern/internal/wire"
)

// Proxy opens connections through one proxy. A nil Proxy connects directly.
type Proxy struct {
	// address may have a user, and never has a password.
	address      url.URL
	password     secret.Value
	passwordFile string
	logins       logins
}

// String names the proxy, without its user. It is empty for a direct connection.
func (p *Proxy) String() string {
	if p == nil {
		return ""
	}
	return p.address.Scheme + "://" + p.address.Host
}

// Written returns p as a config stores it: the value of the proxy key, and the content of its password file.
func (p *Proxy) Written() (address string, password secret.Value) {
	return p.address.String(), p.password
}

// Error is a failure to connect through a proxy.
type Error struct{ error }

func (e Error) Unwrap() error { return e.error }

// Dial is [pinnedtls.Dial] through p. It never falls back to a direct connection.
func (p *Proxy) Dial(
	ctx context.Context, hubURL string, pin wire.Digest, protocol pinnedtls.Protocol,
) (*pinnedtls.Conn, error) {
	if p == nil {
		return pinnedtls.Dial(ctx, hubURL, pin, protocol)
	}
	address, err := p.withPassword()
	if err != nil {
		return nil, Error{fmt.Errorf("the password of the proxy %s: %w", p, err)}
	}
	var conn *pinnedtls.Conn
	err = p.logins.try(address.User, func() (err error) {
		conn, err = pinnedtls.DialOver(ctx, tunnel(address), hubURL, pin, protocol)
		return err
	})
	if err != nil {
		return nil, Error{p.explain(err)}
	}
	return conn, nil
}

// withPassword reads the file each time, so that a new password needs no restart.
func (p *Proxy) withPassword() (*url.URL, error) {
	address, password := p.address, p.password.Expose()
	if p.passwordFile != "" {
		content, err := os.ReadFile(p.passwordFile)
		if err != nil {
			return nil, err
		}
		defer clear(content)
		var isUTF16 bool
		password, isUTF16 = textline.FromUTF16(content)
		if !isUTF16 {
			password = textline.Trim(content)
		}
		if len(password) == 0 {
			return nil, fmt.Errorf("%s is empty", p.passwordFile)
		}
	}
	if len(password) > 0 {
		address.User = url.UserPassword(address.User.Username(), string(password))
	}
	return &address, nil
}

func tunnel(address *url.URL) *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyURL(address),
		// This is for the hop to an https proxy, which has an ordinary certificate and not the hub's.
		DialTLSContext: new(tls.Dialer).DialContext,
		OnProxyConnectResponse: func(_ context.Context, _ *url.URL, _ *http.Request, response *http.Response) error {
			if response.StatusCode != http.StatusOK {
				return refusal(response.StatusCode)
			}
			return nil
		},
	}
}

// refusal is the status with which a proxy refused a tunnel. Its text is left out, since it may quote the login.
type refusal int

// isAboutLogin reports whether the login was refused. tinyproxy answers a wrong password with 401.
func (r refusal) isAboutLogin() bool {
	return r == http.StatusProxyAuthRequired || r == http.StatusUnauthorized
}

func (r refusal) Error() string { return fmt.Sprintf("HTTP status %d", int(r)) }

func (p *Proxy) explain(err error) error {
	status, refused := errors.AsType[refusal](err)
	failure, _ := errors.AsType[*net.OpError](err)
	switch {
	case failure != nil && failure.Op == "proxyconnect":
		return fmt.Errorf("cannot reach the proxy %s: %w", p, failure.Err)
	case refusesLogin(err) && p.passwordFile != "":
		return fmt.Errorf("the proxy %s refused the user or password (%w); the password is that in %s",
			p, err, p.passwordFile)
	case refusesLogin(err) && p.address.User != nil:
		return fmt.Errorf("the proxy %s refused the user or password (%w)", p, err)
	case status.isAboutLogin():
		return fmt.Errorf("the proxy %s wants a user and password (%w)", p, err)
	case status >= http.StatusInternalServerError:
		return fmt.Errorf("the proxy %s cannot reach the hub (%w)", p, err)
	case refused:
		return fmt.Errorf("the proxy %s allows no tunnel from here to that host and port (%w); "+
			"many allow only port 443", p, err)
	case errors.Is(err, pinnedtls.ErrWrongPin):
		return fmt.Errorf("%w: the proxy %s may be inspecting TLS, and must leave the hub's alone", err, p)
	}
	return fmt.Errorf("no connection through the proxy %s: %w", p, err)
}
