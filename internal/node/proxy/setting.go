// Package proxy takes a node's connections to its hub through a proxy. The
// proxy only carries a tunnel, inside which TLS is pinned as it is without one.
// Start at [Setting.ProxyTo].
package proxy

import (
	"errors"
	"fmt"
	"net/url"

	"golang.org/x/net/http/httpproxy"

	"postern/internal/secret"
)

// None is the value of the proxy key that ignores the environment.
const None = "none"

// Setting is the keys of node.toml that choose a proxy. With neither, HTTPS_PROXY and NO_PROXY do.
type Setting struct {
	Proxy             string `toml:"proxy,omitempty"`
	ProxyPasswordFile string `toml:"proxy_password_file,omitempty"`
}

// CheckProxy says what is wrong with s. It does not read the file, which may come later.
func (s Setting) CheckProxy() error {
	_, err := s.parse()
	return err
}

// parse returns nil if s names no proxy.
func (s Setting) parse() (*url.URL, error) {
	address := new(url.URL)
	if s.Proxy != "" && s.Proxy != None {
		var err error
		if address, err = parseURL(s.Proxy); err != nil {
			return nil, err
		}
	}
	if _, has := address.User.Password(); has {
		return nil, errors.New("others can read a password here: " +
			"write http://USER@HOST:PORT, and set proxy_password_file")
	}
	if s.ProxyPasswordFile != "" && address.User == nil {
		return nil, errors.New(`proxy_password_file needs a user, as in proxy = "http://USER@HOST:PORT"`)
	}
	if address.Host == "" {
		return nil, nil
	}
	return address, nil
}

// ProxyTo returns the proxy that leads to hubURL, or nil for a direct connection.
func (s Setting) ProxyTo(hubURL string) (*Proxy, error) {
	if s.Proxy == "" {
		return fromEnvironment(hubURL)
	}
	address, err := s.parse()
	if address == nil {
		return nil, err
	}
	return &Proxy{address: *address, passwordFile: s.ProxyPasswordFile}, nil
}

func fromEnvironment(hubURL string) (*Proxy, error) {
	environment := httpproxy.FromEnvironment()
	text := environment.HTTPSProxy
	if text == "" || hubURL == "" {
		return nil, nil
	}
	hub, err := url.Parse(hubURL)
	if err != nil {
		return nil, err
	}
	// Ask the library only about NO_PROXY. It ignores a malformed proxy, and would then connect directly.
	environment.HTTPSProxy = "proxy.invalid"
	if applies, err := environment.ProxyFunc()(hub); applies == nil {
		return nil, err
	}
	address, err := parseURL(text)
	if err != nil {
		return nil, fmt.Errorf("HTTPS_PROXY: %w", err)
	}
	p := &Proxy{address: *address}
	if password, has := address.User.Password(); has {
		p.address.User, p.password = url.User(address.User.Username()), secret.New([]byte(password))
	}
	return p, nil
}
