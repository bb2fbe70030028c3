package appliance

import (
	"errors"
	"os"
	"syscall"

	"postern/internal/node/config"
	"postern/internal/systemdunit"
)

// Account is the user that the service runs as.
func Account(cfg *config.Node) (systemdunit.Account, error) {
	if cfg.Profile == config.Unprivileged {
		return systemdunit.LookUp(User)
	}
	return systemdunit.Account{}, nil
}

// Prepare makes the missing directories, since the sandbox can open only those
// that exist. It runs as root, outside the sandbox.
func Prepare(cfg *config.Node) error {
	account, err := Account(cfg)
	if err != nil {
		return err
	}
	var dirs []string
	for i := range cfg.Targets {
		if t := &cfg.Targets[i]; Writes(t) {
			dirs = append(dirs, t.Dir())
		}
	}
	return errors.Join(account.MakeDirs(false, dirs...), account.MakeDirs(true, cfg.StateDir))
}

// BecomeOwner switches a root process to the unprivileged user, if the state directory
// is or will be that user's. The service can then read what `enroll` writes.
func BecomeOwner(cfg *config.Node) error {
	account, err := systemdunit.LookUp(User)
	if os.Geteuid() != 0 || err != nil {
		return nil
	}
	if cfg.Profile == config.Unprivileged {
		if err := account.MakeDirs(true, cfg.StateDir); err != nil {
			return err
		}
	}
	info, err := os.Stat(cfg.StateDir)
	if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != account.UID {
		return nil
	}
	return account.Become()
}
