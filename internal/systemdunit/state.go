package systemdunit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"postern/internal/account"
	"postern/internal/durable"
	"postern/internal/safepath"
	"postern/internal/secret"
)

// Account is a user's ids.
type Account struct{ UID, GID int }

// LookUp finds one of the users that the packages make.
func LookUp(name string) (Account, error) {
	found, err := account.FindUser(name)
	if err != nil {
		return Account{}, fmt.Errorf("the user %w: run systemd-sysusers", err)
	}
	return Account(found), nil
}

// Become drops root, and makes this process run as a. It cannot be undone.
func (a Account) Become() error {
	// A change of user resets the dumpable flag.
	return errors.Join(syscall.Setgroups(nil), syscall.Setgid(a.GID), syscall.Setuid(a.UID), secret.ProtectProcess())
}

// MakeDirs makes those of paths that are missing, for a. If private, nobody else may enter them.
func (a Account) MakeDirs(private bool, paths ...string) error {
	var problems []error
	// A directory comes before those in it, or it would be made as a mere parent, for root.
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			problems = append(problems, a.makeDir(private, path))
		}
	}
	return errors.Join(problems...)
}

func (a Account) makeDir(private bool, path string) error {
	dir, err := safepath.Resolver{Disk: durable.OS{}, Create: true}.Dir(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	made, err := dir.Open(".", os.O_RDONLY)
	if err != nil {
		return err
	}
	defer made.Close()
	if private {
		err = made.Chmod(0o700)
	}
	if err == nil && (a.UID != 0 || private) { // inside a user's own folder it was made for that user
		err = made.Chown(a.UID, a.GID)
	}
	return err
}
