package appliance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"syscall"

	"postern/internal/command"
	"postern/internal/dropin"
	"postern/internal/node/config"
)

// Account is the user that the service runs as.
func Account(cfg *config.Node) (dropin.Account, error) {
	if cfg.Profile == config.Unprivileged {
		return dropin.LookUp(User)
	}
	return dropin.Account{}, nil
}

// CheckGroups fails for a group of cfg's without which systemd would not start the service.
func CheckGroups(ctx context.Context, cfg *config.Node) error {
	for _, group := range cfg.Groups {
		if _, err := user.LookupGroup(group); err == nil {
			continue
		}
		// Go reads only /etc/group, and systemd asks LDAP and its like too.
		if _, err := command.Output(ctx, nil, "getent", "group", group); err != nil {
			return fmt.Errorf("%s: groups: this machine has no group %q", cfg.Path, group)
		}
	}
	return nil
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

// BecomeOwner has root go on as the unprivileged user, if the state directory
// is or will be that user's. What `enroll` writes is then the service's to read.
func BecomeOwner(cfg *config.Node) error {
	account, err := dropin.LookUp(User)
	if os.Geteuid() != 0 || err != nil {
		return nil
	}
	if cfg.Profile == config.Unprivileged {
		if err := account.MakeDirs(true, cfg.StateDir); err != nil {
			return err
		}
	}
	if info, err := os.Stat(cfg.StateDir); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != account.UID {
		return nil
	}
	return account.Become()
}
