package names

import (
	"fmt"
	"regexp"
)

var account = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]{0,31}$`)

// CheckAccount accepts the name of a Unix user or group that a unit file can hold.
func CheckAccount(name string) error {
	if !account.MatchString(name) {
		return fmt.Errorf("%q is not the name of a user or group", name)
	}
	return nil
}
