package appliance

import (
	"errors"
	"os"

	"postern/internal/node/config"
	"postern/internal/systemdunit"
)

// fallbackFile has the reason why the service starts from the last good config.
// The service, its socket and its firewall must all use the same config, and only
// root, outside their sandboxes, can check all of it. Stopping the service
// removes the file.
const fallbackFile = "/run/postern-node-fallback"

// Choose decides which config the service is about to start from, and records
// that for [Chosen].
func Choose(path string) (*config.Node, error) {
	cfg, fault := config.LoadUsable(path)
	if fault == nil {
		fault = Check(cfg)
	}
	outline, outlineErr := config.LoadOutline(path)
	// A drop-in may have been skipped only because its template's disk is not mounted yet. The
	// outline reads no templates, so its units include that drop-in and ask for the mount.
	if fault == nil && outlineErr == nil && outline.DropIns() > cfg.DropIns() && Check(outline) == nil {
		return outline, EndFallback()
	}
	if fault == nil {
		return cfg, EndFallback()
	}
	lastGood, err := config.FallBack(path, fault)
	// Likewise, use the outline if there is no last good config, or if that has the same text.
	if outlineErr == nil && (err != nil || outline.SameText(lastGood)) {
		return outline, EndFallback()
	}
	if err != nil {
		return nil, errors.Join(err, EndFallback())
	}
	return lastGood, os.WriteFile(fallbackFile, []byte(lastGood.Fallback), 0o644)
}

// Chosen returns the config at path as load reads it. If that fails, or if
// [Choose] has decided against it, it returns the last good one.
func Chosen(path string, load func(string) (*config.Node, error)) (*config.Node, error) {
	if reason, err := os.ReadFile(fallbackFile); err == nil && path == config.DefaultPath {
		if cfg, err := config.FallBack(path, config.Reason(reason)); err == nil {
			return cfg, nil
		}
	}
	cfg, err := load(path)
	if err != nil {
		return config.FallBack(path, err)
	}
	return cfg, nil
}

// EndFallback makes [Chosen] return the config itself again.
func EndFallback() error {
	if err := os.Remove(fallbackFile); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// SaveLastGood keeps cfg where the service can read it, and cannot change it. It runs as root.
func SaveLastGood(cfg *config.Node) error {
	if cfg.Profile != config.Unprivileged {
		return cfg.SaveLastGood(-1)
	}
	account, err := systemdunit.LookUp(User)
	if err != nil {
		return err
	}
	return cfg.SaveLastGood(account.GID)
}
