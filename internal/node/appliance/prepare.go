package appliance

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"postern/internal/dropin"
	"postern/internal/durable"
	"postern/internal/node/config"
	"postern/internal/node/safepath"
)

// Account is the user that the service runs as.
func Account(cfg *config.Node) (dropin.Account, error) {
	if cfg.Profile == config.Unprivileged {
		return dropin.LookUp(User)
	}
	return dropin.Account{}, nil
}

// Prepare makes the missing directories, since the sandbox can open only those
// that exist. It runs as root, outside the sandbox.
func Prepare(cfg *config.Node) error {
	account, err := Account(cfg)
	if err != nil {
		return err
	}
	problems := []error{account.MakeState(cfg.StateDir)}
	for i := range cfg.Targets {
		if t := &cfg.Targets[i]; Writes(t) {
			problems = append(problems, makeDir(t, account))
		}
	}
	return errors.Join(problems...)
}

func makeDir(t *config.Target, account dropin.Account) error {
	if _, err := os.Lstat(t.Dir()); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	dir, err := safepath.Resolver{Disk: durable.OS{}, Create: true}.Dir(t.Dir())
	if err != nil {
		return fmt.Errorf("target %q: %w", t.Name, err)
	}
	defer dir.Close()
	if account.UID == 0 {
		return nil
	}
	made, err := dir.Open(".", os.O_RDONLY)
	if err != nil {
		return err
	}
	defer made.Close()
	return made.Chown(account.UID, account.GID)
}

// BecomeOwner has root go on as the unprivileged user, if the state directory
// is or will be that user's. What `enroll` writes is then the service's to read.
func BecomeOwner(cfg *config.Node) error {
	account, err := dropin.LookUp(User)
	if os.Geteuid() != 0 || err != nil {
		return nil
	}
	if cfg.Profile == config.Unprivileged {
		if err := account.MakeState(cfg.StateDir); err != nil {
			return err
		}
	}
	if info, err := os.Stat(cfg.StateDir); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != account.UID {
		return nil
	}
	return account.Become()
}
