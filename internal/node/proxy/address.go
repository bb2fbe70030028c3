package proxy

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"

	"postern/internal/wire"
)

// defaultPorts has the schemes that net/http can tunnel through.
var defaultPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

var errMalformed = errors.New("a proxy is written as http://HOST:PORT or http://USER@HOST:PORT; " +
	"in a user or password, write / ? # % and spaces as %2F %3F %23 %25 and %20")

// parseURL reads a proxy's URL, and gives it a scheme and a port. Its errors
// quote nothing, since any part of a malformed URL may be part of the password.
func parseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || wire.Printable(u.Host) != u.Host {
		return nil, errMalformed
	}
	// In "http://user:12/34@host" the host would be "user:12".
	if u.RequestURI() != "/" || strings.Contains(text, "#") {
		return nil, errMalformed
	}
	if defaultPorts[u.Scheme] == "" {
		return nil, errors.New("a proxy's URL starts with http://, https://, socks5:// or socks5h://")
	}
	port := cmp.Or(u.Port(), defaultPorts[u.Scheme])
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return nil, errors.New("a proxy's port is from 1 to 65535")
	}
	return &url.URL{Scheme: u.Scheme, User: u.User, Host: net.JoinHostPort(u.Hostname(), port)}, nil
}
