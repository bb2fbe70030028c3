// Package account finds users and groups. A static program sees only
// /etc/passwd and /etc/group, so for any other name it runs getent, which also
// asks LDAP, SSSD and their like. The files come first, and never wait for those.
package account

import (
	"cmp"
	"errors"
	"fmt"
	"os/user"
	"strconv"
	"strings"
)

// ErrUnknown is a name that was not found. getent says the same of a directory that is down.
var ErrUnknown = errors.New("is not known on this machine (or its directory is down)")

// ErrSlow is a name for which the directory has not answered in time.
var ErrSlow = errors.New("cannot be looked up, since the directory of users and groups does not answer")

// User is a user's ids.
type User struct{ UID, GID int }

// Number parses a numeric id that is given in place of a name.
func Number(name string) (id int, ok bool) {
	number, err := strconv.ParseUint(name, 10, 32)
	return int(number), err == nil
}

// FindUser looks a user up by name.
func FindUser(name string) (User, error) {
	if local, err := user.Lookup(name); err == nil {
		return userOf(name, local.Uid, local.Gid)
	}
	entry, err := system.ask(query{"passwd", name})
	if err != nil {
		return User{}, fmt.Errorf("%q %w", name, err)
	}
	return userOf(name, fieldOf(entry, 2), fieldOf(entry, 3))
}

func userOf(name, uidText, gidText string) (User, error) {
	uid, hasUID := Number(uidText)
	gid, hasGID := Number(gidText)
	if !hasUID || !hasGID {
		return User{}, fmt.Errorf("%q %w", name, ErrUnknown)
	}
	return User{uid, gid}, nil
}

// FindGroup returns the id of a group, which may be given as a number.
func FindGroup(name string) (int, error) { return findGroup(name, system.ask) }

// KnownGroup is FindGroup without waiting: it uses the directory's latest answer.
func KnownGroup(name string) (int, error) { return findGroup(name, system.cached) }

// IsLocalGroup reports whether a group can be found with no directory, as early in a boot.
func IsLocalGroup(name string) bool {
	_, err := findGroup(name, func(query) (string, error) { return "", ErrUnknown })
	return err == nil
}

func findGroup(name string, ask func(query) (string, error)) (int, error) {
	if gid, ok := Number(name); ok {
		return gid, nil
	}
	if local, err := user.LookupGroup(name); err == nil {
		return strconv.Atoi(local.Gid)
	}
	entry, err := ask(query{"group", name})
	if gid, ok := Number(fieldOf(entry, 2)); ok {
		return gid, nil
	}
	return 0, fmt.Errorf("%q %w", name, cmp.Or(err, ErrUnknown))
}

// GroupsOf returns those of a user's supplementary groups that can be found.
// complete is false if the directory has not answered in time.
func GroupsOf(name string) (gids []int, complete bool) {
	var texts []string
	if local, err := user.Lookup(name); err == nil {
		texts, _ = local.GroupIds()
	}
	entry, err := system.ask(query{"initgroups", name})
	for _, text := range append(texts, strings.Fields(strings.TrimPrefix(entry, name))...) {
		if gid, ok := Number(text); ok {
			gids = append(gids, gid)
		}
	}
	return gids, !errors.Is(err, ErrSlow)
}

// NameOf returns the user's name, or else the number. Access rules use names, so a name from the directory counts
// only if it is not a number, and looking it up gives uid again. The directory's user "ci" must not get the rights
// of a local user "ci".
func NameOf(uid int) string {
	number := strconv.Itoa(uid)
	if local, err := user.LookupId(number); err == nil {
		return local.Username
	}
	entry, err := system.ask(query{"passwd", number})
	name := fieldOf(entry, 0)
	if _, isNumber := Number(name); err != nil || isNumber {
		return number
	}
	if found, err := FindUser(name); err != nil || found.UID != uid {
		return number
	}
	return name
}

func fieldOf(entry string, index int) string {
	if fields := strings.Split(entry, ":"); index < len(fields) {
		return fields[index]
	}
	return ""
}
