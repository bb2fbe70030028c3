package dropin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"postern/internal/secret"
)

// Account is a user's ids.
type Account struct{ UID, GID int }

// LookUp finds one of the users that the packages make.
func LookUp(name string) (Account, error) {
	found, err := user.Lookup(name)
	if err != nil {
		return Account{}, fmt.Errorf("%w: run systemd-sysusers", err)
	}
	uid, uidErr := strconv.Atoi(found.Uid)
	gid, gidErr := strconv.Atoi(found.Gid)
	return Account{uid, gid}, errors.Join(uidErr, gidErr)
}

// Become has root go on as a, for good.
func (a Account) Become() error {
	// A change of user resets the dumpable flag.
	return errors.Join(syscall.Setgroups(nil), syscall.Setgid(a.GID), syscall.Setuid(a.UID), secret.ProtectProcess())
}

// MakeState makes a private directory for a, and leaves one that exists as it is.
func (a Account) MakeState(path string) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeParents(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	return os.Lchown(path, a.UID, a.GID)
}

// makeParents is os.MkdirAll, whatever the umask.
func makeParents(path string) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeParents(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o755); err != nil {
		return err
	}
	return os.Chmod(path, 0o755)
}
