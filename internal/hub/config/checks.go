package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"postern/internal/names"
	"postern/internal/tomlfile"
	"postern/internal/wire"
)

// Check is one [[check]]. It names its secret, and has no key that could hold one.
type Check struct {
	Name         string            `toml:"name"`
	Kind         wire.ProbeKind    `toml:"kind"`
	Address      string            `toml:"address"`
	URL          string            `toml:"url"`
	Database     string            `toml:"database"`
	User         string            `toml:"user"`
	UserSecret   string            `toml:"user_secret"`
	Secret       string            `toml:"secret"`
	Auth         wire.HTTPAuth     `toml:"auth"`
	Header       string            `toml:"header"`
	ExpectStatus Statuses          `toml:"expect_status"`
	ExpectBody   string            `toml:"expect_body"`
	TLS          TLSMode           `toml:"tls"`
	CAFile       string            `toml:"ca_file"`
	ServerName   string            `toml:"server_name"`
	Timeout      tomlfile.Duration `toml:"timeout"`
	Every        tomlfile.Duration `toml:"every"`
	From         []string          `toml:"from"`
	Each         bool              `toml:"each"`
	AlertAfter   int               `toml:"alert_after"`
	RetryRefused tomlfile.Duration `toml:"retry_refused"`

	Headers          map[string]string `toml:"headers"`
	SecretHeaders    map[string]string `toml:"secret_headers"`
	ClientCertSecret string            `toml:"client_cert_secret"`
	ClientKeySecret  string            `toml:"client_key_secret"`

	// CA is the content of CAFile, after LoadFiles.
	CA string `toml:"-"`
	// Fault is why CAFile could not be used. The check does not run then, since it would trust other authorities.
	Fault error `toml:"-"`
}

// Statuses is one HTTP status, or a list.
type Statuses []int

// UnmarshalTOML takes either.
func (s *Statuses) UnmarshalTOML(value any) error {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	for _, item := range list {
		status, ok := item.(int64)
		if !ok {
			return errors.New("write a status such as 200, or a list of them")
		}
		*s = append(*s, int(status))
	}
	return nil
}

// TLSMode is "on" or "off", or the same as a boolean.
type TLSMode wire.TLSMode

// UnmarshalTOML takes either.
func (m *TLSMode) UnmarshalTOML(value any) error {
	switch value {
	case true, "on":
		*m = TLSMode(wire.TLSOn)
	case false, "off":
		*m = TLSMode(wire.TLSOff)
	default:
		return errors.New(`write "on" or "off"`)
	}
	return nil
}

// Probe is the part of c that a node is told.
func (c *Check) Probe() wire.Probe {
	tls := wire.TLSMode(c.TLS)
	if c.ClientCertSecret != "" {
		tls = wire.TLSOn
	}
	return wire.Probe{
		Kind: c.Kind, Address: c.Address, TimeoutMS: time.Duration(c.Timeout).Milliseconds(),
		TLS: tls, CA: c.CA, ServerName: c.ServerName, Database: c.Database,
		URL: c.URL, Auth: c.Auth, Header: c.Header, ExpectStatus: c.ExpectStatus, ExpectBody: c.ExpectBody,
		Headers: c.Headers,
	}
}

const minEvery = 100 * time.Millisecond

func (c *Hub) checkChecks(file *tomlfile.File) error {
	var problems []error
	first := make(map[string]int, len(c.Checks))
	for i := range c.Checks {
		check := &c.Checks[i]
		check.Timeout = cmp.Or(check.Timeout, tomlfile.Duration(5*time.Second))
		check.Every = cmp.Or(check.Every, tomlfile.Duration(30*time.Second))
		check.AlertAfter = cmp.Or(check.AlertAfter, c.AlertAfter)
		key, err := c.checkCheck(check)
		if earlier, seen := first[check.Name]; !seen {
			first[check.Name] = i
		} else if err == nil {
			key, err = "name", fmt.Errorf("an earlier check has this name, at %s", file.Place("check", earlier, "name"))
		}
		if err != nil && len(problems) < 20 {
			problems = append(problems, file.At(fmt.Errorf("check %q: %w", check.Name, err), "check", i, key))
		}
	}
	return errors.Join(problems...)
}

// checkCheck returns the key at fault, if it is one key.
func (c *Hub) checkCheck(check *Check) (key string, err error) {
	if err := names.CheckShort(check.Name); err != nil {
		return "name", fmt.Errorf("name: %w", err)
	}
	if key, err := check.checkClientCertificate(); err != nil {
		return key, err
	}
	if err := check.Probe().Check(); err != nil {
		return "", err
	}
	if err := check.checkSecretHeaders(); err != nil {
		return "secret_headers", err
	}
	for key, name := range map[string]string{
		"secret": check.Secret, "user_secret": check.UserSecret,
		"client_cert_secret": check.ClientCertSecret, "client_key_secret": check.ClientKeySecret,
	} {
		if err := names.CheckSecret(name); name != "" && err != nil {
			return key, fmt.Errorf("%s is a name in the vault, never the value: %w", key, err)
		}
	}
	hasUser := check.User != "" || check.UserSecret != ""
	switch {
	case check.User != "" && check.UserSecret != "":
		return "user_secret", errors.New("set user or user_secret, not both")
	case check.Kind == wire.TCP && (hasUser || check.Secret != ""):
		return "", errors.New("a tcp check does not log in, so it takes no user or secret")
	case !hasUser && (check.Kind == wire.Postgres || check.Kind == wire.MySQL):
		return "", fmt.Errorf("a %s check needs user or user_secret", check.Kind)
	case time.Duration(check.Every) < minEvery:
		return "every", fmt.Errorf("every must be at least %s", minEvery)
	case check.AlertAfter < 1:
		return "alert_after", errors.New("alert_after must be at least 1")
	}
	if err := CheckNodeWords(check.From); err != nil {
		return "from", fmt.Errorf("from: %w", err)
	}
	return "ca_file", c.resolveOptional(&check.CAFile)
}

func (c *Check) checkClientCertificate() (key string, err error) {
	switch {
	case c.ClientCertSecret == "" && c.ClientKeySecret != "":
		return "client_key_secret", errors.New("client_key_secret needs client_cert_secret")
	case c.ClientCertSecret == "":
		return "", nil
	case c.Kind == wire.TCP:
		return "client_cert_secret", errors.New("a tcp check does not log in, so it takes no client certificate")
	case wire.TLSMode(c.TLS) == wire.TLSOff, strings.HasPrefix(c.URL, "http:"):
		return "client_cert_secret", errors.New(`client_cert_secret needs TLS: remove tls = "off", and use no http url`)
	default:
		return "", nil
	}
}

func (c *Check) checkSecretHeaders() error {
	switch {
	case len(c.SecretHeaders) > 0 && c.Kind != wire.HTTP:
		return fmt.Errorf("secret_headers does not belong in a check of kind %s: remove it", c.Kind)
	case len(c.SecretHeaders) > wire.MaxHeaders:
		return fmt.Errorf("secret_headers must be at most %d", wire.MaxHeaders)
	}
	all := slices.Concat(slices.Sorted(maps.Keys(c.SecretHeaders)), slices.Sorted(maps.Keys(c.Headers)))
	if c.Kind == wire.HTTP && (c.Secret != "" || c.User != "" || c.UserSecret != "") {
		all = append(all, cmp.Or(c.Header, "Authorization"))
	}
	if err := wire.CheckHeaderNames(all); err != nil {
		return fmt.Errorf("headers and secret_headers: %w", err)
	}
	for header, name := range c.SecretHeaders {
		if strings.EqualFold(header, "host") {
			return errors.New("secret_headers: Host is not a secret: move it to headers")
		}
		if names.CheckSecret(name) != nil {
			return fmt.Errorf("secret_headers: %s must be a name in the vault, never the value", header)
		}
	}
	return nil
}

// CheckNodeWords checks a list of node names and key=value labels.
func CheckNodeWords(words []string) error {
	if len(words) == 0 {
		return errors.New(`list nodes by name or label, such as ["db1", "role=probe"]`)
	}
	for _, word := range words {
		err := names.CheckShort(word)
		if strings.Contains(word, "=") {
			_, _, err = names.ParseLabel(word)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
