package rotate

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"postern/internal/node/probe"
	"postern/internal/node/rotate/hashes"
	"postern/internal/wire"
)

// redis is Redis or Valkey, where a user has any number of passwords. Each
// command names one by its hash, so one that comes late harms no other.
type redis struct {
	*step
	probe.Session
	// present is whether the server has the password that the step adds or removes.
	present bool
}

func (*redis) countsFailures() bool { return false }

func redisUser(l login) string { return cmp.Or(l.user(), "default") }

func (db *redis) inspect() (err error) {
	stays, changes := db.roles()
	if db.present, err = db.has(changes); err != nil {
		return err
	}
	switch {
	case db.Action == wire.ProveRetired && db.present:
		return errStillStored
	case db.Action == wire.Discard && !db.present:
		// An earlier try may have removed it, and failed to save. If the server cannot save, Add never added it.
		if err := db.save(); err != nil && !errors.Is(err, errNowhereToSave) {
			return err
		}
		return errNothingToDo
	}
	kept, err := db.has(stays)
	if err != nil {
		return err
	}
	if !kept {
		return probe.Failure("the server's user does not have the %s password, which must stay", stays.which)
	}
	if db.Action == wire.Add {
		return db.save()
	}
	return nil
}

func (db *redis) has(l login) (bool, error) {
	fields, err := db.Ask("ACL", "GETUSER", redisUser(l))
	if err != nil {
		return false, explainACL(err, "acl|getuser")
	}
	if len(fields) == 0 && db.adds() {
		return false, probe.Failure("the server has no user for the %s password", l.which)
	}
	for pair := range slices.Chunk(fields, 2) {
		if len(pair) == 2 && slices.Equal(pair[0], []string{"passwords"}) {
			return slices.Contains(pair[1], hashes.Redis(l.password())), nil
		}
	}
	return false, nil
}

func (db *redis) change() error {
	_, changes := db.roles()
	rule := "!"
	if db.adds() {
		rule = "#"
	}
	if db.present != db.adds() {
		wasUntouched := db.result.Untouched
		db.touch()
		_, err := db.Ask("ACL", "SETUSER", redisUser(changes), rule+hashes.Redis(changes.password()))
		if err != nil {
			db.result.Untouched = wasUntouched && refusalContains(err, "NOPERM")
			return explainACL(err, "acl|setuser")
		}
	}
	return db.save()
}

var errNowhereToSave = probe.Failure("the server would forget the password at a restart: " +
	"give it an aclfile or a config file that it can write, and the admin user +acl|save or +config|rewrite")

// save makes the users survive a restart. It tries ACL SAVE first, because on a
// server with an ACL file, CONFIG REWRITE succeeds without saving them.
func (db *redis) save() error {
	_, err := db.Ask("ACL", "SAVE")
	if refusalContains(err, "not configured to use an ACL file") {
		_, err = db.Ask("CONFIG", "REWRITE")
	}
	if refusalContains(err, "ERR") || refusalContains(err, "NOPERM") {
		return errNowhereToSave
	}
	return err
}

func refusalContains(err error, text string) bool {
	refusal, ok := errors.AsType[*probe.Refusal](err)
	return ok && strings.Contains(refusal.Message, text)
}

func explainACL(err error, command string) error {
	switch {
	case refusalContains(err, "NOPERM"):
		return probe.Failure("the admin user lacks a permission: it needs +%s", command)
	case refusalContains(err, "ERR unknown command"):
		return probe.Failure("the server has no ACL command: a rotation needs Redis 6 or Valkey")
	}
	return err
}
