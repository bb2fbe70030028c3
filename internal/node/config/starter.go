package config

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/BurntSushi/toml"

	"postern/internal/durable"
	"postern/internal/node/proxy"
	"postern/internal/pinnedtls"
)

// Starter is what `enroll` was told, from which it writes a first config.
type Starter struct {
	Mode         Mode     `toml:"mode"`
	Listen       string   `toml:"listen,omitempty"`
	Advertise    string   `toml:"advertise,omitempty"`
	HubAddresses []string `toml:"hub_addresses,omitempty"`
	StateDir     string   `toml:"state_dir"`
	proxy.Setting
}

const exampleTarget = `
# [[target]]
# name = "app-env"
# path = "/etc/app/env"
# secrets = ["app/*"]
# format = "systemd"    # raw, directory, systemd, sh, compose, docker, json or template
# restart_units = ["app.service"]
`

// Write writes the config at path, where there is none yet.
func (s Starter) Write(ctx context.Context, path, hubURL string, otherHubs ...string) (err error) {
	if err := errors.Join(s.completeListening(ctx, hubURL, otherHubs), s.completeProxy()); err != nil {
		return err
	}
	if s.StateDir == "" && path != DefaultPath {
		s.StateDir = stem(path) + "-state"
	}
	if s.StateDir, err = filepath.Abs(cmp.Or(s.StateDir, DefaultStateDir)); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if s.Proxy == "" {
		if err := s.keepProxy(path, hubURL); err != nil {
			return err
		}
	}
	var text bytes.Buffer
	if err := toml.NewEncoder(&text).Encode(s); err != nil {
		return err
	}
	text.WriteString(exampleTarget)
	if err := forgetLastGood(path); err != nil {
		return err
	}
	return durable.InFolder(path, func(dir *durable.Dir, name string) error {
		if err := dir.Create(name, text.Bytes(), durable.Public); err != nil {
			return err
		}
		return dir.Sync()
	})
}

// Undo removes the files that Write wrote. written is that config, loaded. A password file that a flag named stays.
func (s Starter) Undo(written *Node) error {
	err := os.Remove(written.Path)
	kept, _ := filepath.Abs(keptPasswordPath(written.Path))
	if s.ProxyPasswordFile == "" && written.ProxyPasswordFile == kept {
		err = errors.Join(err, os.Remove(kept))
	}
	return err
}

func stem(path string) string { return path[:len(path)-len(filepath.Ext(path))] }

func (s *Starter) completeListening(ctx context.Context, hubURL string, otherHubs []string) error {
	if s.Listen == "" && s.Advertise == "" && s.HubAddresses == nil && hubURL != "" {
		s.Mode = Dial
		return nil
	}
	s.Mode = Listen
	if s.Advertise == "" {
		return errors.New("to listen, also give --advertise https://HOST:PORT, where the hub reaches this node")
	}
	if err := normaliseURL(&s.Advertise); err != nil {
		return fmt.Errorf("--advertise: %w", err)
	}
	advertised, err := url.Parse(s.Advertise)
	if err != nil {
		return err
	}
	s.Listen = cmp.Or(s.Listen, ":"+cmp.Or(advertised.Port(), "443"))
	if _, err := pinnedtls.ParseListen(s.Listen); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if s.HubAddresses == nil && hubURL == "" {
		return errors.New("the token has no address of the hub: give the one that it polls from with --hub-address")
	}
	if s.HubAddresses == nil {
		if s.HubAddresses, err = lookUpHubs(ctx, append([]string{hubURL}, otherHubs...)); err != nil {
			return fmt.Errorf("%w: give the hub's address with --hub-address", err)
		}
	}
	return (&Node{HubAddresses: s.HubAddresses}).parseHubAddresses()
}

func lookUpHubs(ctx context.Context, hubURLs []string) (addresses []string, _ error) {
	for _, hubURL := range hubURLs {
		hub, err := url.Parse(hubURL)
		if err != nil {
			return nil, err
		}
		found, err := net.DefaultResolver.LookupHost(ctx, hub.Hostname())
		if err != nil {
			return nil, err
		}
		found = slices.DeleteFunc(found, func(a string) bool { return slices.Contains(addresses, a) })
		addresses = append(addresses, found...)
	}
	return addresses, nil
}

// Agrees fails if the flags in s ask for something other than the config c has.
func (s Starter) Agrees(c *Node) error {
	err := errors.Join(normaliseURL(&s.Advertise), s.completeProxy())
	if s.StateDir != "" && err == nil {
		s.StateDir, err = filepath.Abs(s.StateDir)
	}
	if err != nil {
		return err
	}
	for _, key := range []struct {
		name    string
		differs bool
	}{
		{"mode", s.Listen+s.Advertise != "" && c.Mode != Listen},
		{"listen", s.Listen != "" && s.Listen != c.Listen},
		{"advertise", s.Advertise != "" && s.Advertise != c.Advertise},
		{"hub_addresses", s.HubAddresses != nil && !slices.Equal(s.HubAddresses, c.HubAddresses)},
		{"proxy", s.Proxy != "" && s.Proxy != c.Proxy},
		{"proxy_password_file", s.ProxyPasswordFile != "" && s.ProxyPasswordFile != c.ProxyPasswordFile},
		{"state_dir", s.StateDir != "" && s.StateDir != c.StateDir},
	} {
		if key.differs {
			return fmt.Errorf("%s has another %s than the flags ask for: edit it there, or leave the flags out",
				c.Path, key.name)
		}
	}
	return nil
}
