package wire

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

func (p Probe) checkHTTP() error {
	if err := p.checkURL(); err != nil {
		return err
	}
	switch {
	case !slices.Contains([]HTTPAuth{"", AuthBasic, AuthBearer, AuthHeader}, p.Auth):
		return errors.New("auth must be basic, bearer or header, or left out")
	case p.Auth != AuthHeader && p.Header != "":
		return errors.New(`header needs auth = "header"`)
	case p.Auth == AuthHeader && !isHeaderName(p.Header):
		return errors.New(`header must be a header's name alone, such as "X-Api-Key": its value comes from "secret"`)
	case isFramingHeader(p.Header), strings.EqualFold(p.Header, "host"):
		return errors.New("header must not be one that HTTP itself sets: choose another")
	case slices.ContainsFunc(p.ExpectStatus, func(status int) bool { return status < 200 || status > 599 }):
		return errors.New("expect_status must hold statuses from 200 to 599")
	case len(p.ExpectBody) > MaxText:
		return fmt.Errorf("expect_body must be at most %d bytes: choose a part of it", MaxText)
	}
	return p.checkHeaders()
}

func (p Probe) checkURL() error {
	const maxURL = 2048
	u, err := url.Parse(p.URL)
	switch {
	// A password with one of /?# in it ends the authority early, so the URL
	// fails to parse or the @ lands in the fragment.
	case err != nil && strings.Contains(p.URL, "@"), err == nil && (u.User != nil || strings.Contains(u.Fragment, "@")):
		return errors.New("url must hold no user or password: " + useSecret)
	case err != nil, u.Scheme != "http" && u.Scheme != "https", !IsHost(u.Hostname()), strings.Contains(u.RawQuery, " "):
		return errors.New("url must be http://host/path or https://host/path, with an ASCII host and spaces escaped")
	case len(p.URL) > maxURL:
		return fmt.Errorf("url must be at most %d bytes", maxURL)
	case u.Port() != "" && !isPort(u.Port()):
		return errors.New("url: the port must be a number from 1 to 65535")
	case hasCredentialParameter(u.RawQuery):
		return errors.New("url has a query parameter named like a credential: " + useSecret)
	case u.Scheme == "https" && p.TLS == TLSOff:
		return errors.New(`tls = "off" contradicts an https url: remove it`)
	case u.Scheme == "http" && p.AsksForTLS():
		return errors.New(`url must be https to use tls = "on", ca_file or server_name`)
	}
	return nil
}

// hasCredentialParameter splits the query itself, since url.ParseQuery drops the pairs that it cannot parse.
func hasCredentialParameter(query string) bool {
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' || r == ';' }) {
		name, _, _ := strings.Cut(pair, "=")
		if unescaped, err := url.QueryUnescape(name); err == nil {
			name = unescaped
		}
		if isCredentialName(name) {
			return true
		}
	}
	return false
}

func isCredentialName(name string) bool {
	name = strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name))
	return slices.Contains([]string{"key", "pass", "pw", "pwd", "auth", "jwt", "sig"}, name) ||
		slices.ContainsFunc([]string{
			"password", "passwd", "passphrase", "secret", "token", "apikey", "accesskey", "secretkey",
			"authkey", "authorization", "credential", "credentials", "signature",
		}, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}
