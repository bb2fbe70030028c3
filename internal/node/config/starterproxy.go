package config

import (
	"fmt"
	"io"
	"path/filepath"

	"postern/internal/durable"
	"postern/internal/node/proxy"
)

// keepProxy copies the proxy from enroll's environment into the config at path,
// since a service does not get the environment of a shell. A password goes into
// a private file beside the config.
func (s *Starter) keepProxy(path, hubURL string) error {
	via, err := proxy.Setting{}.ProxyTo(hubURL)
	if via == nil {
		return err
	}
	address, password := via.Written()
	s.Proxy = address
	if password.Len() == 0 {
		return nil
	}
	if s.ProxyPasswordFile, err = filepath.Abs(keptPasswordPath(path)); err != nil {
		return err
	}
	return durable.Replace(s.ProxyPasswordFile, func(file io.Writer) error {
		_, err := file.Write(password.Expose())
		return err
	})
}

// keptPasswordPath is where keepProxy writes the password. It differs for two configs in one folder.
func keptPasswordPath(config string) string {
	if config == DefaultPath {
		return filepath.Join(filepath.Dir(config), "proxy-password")
	}
	return stem(config) + "-proxy-password"
}

// completeProxy checks the flags for a proxy, and makes the path absolute.
func (s *Starter) completeProxy() (err error) {
	if err := s.CheckProxy(); err != nil {
		return fmt.Errorf("--proxy: %w", err)
	}
	if s.ProxyPasswordFile != "" {
		s.ProxyPasswordFile, err = filepath.Abs(s.ProxyPasswordFile)
	}
	return err
}
