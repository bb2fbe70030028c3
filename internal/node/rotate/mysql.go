package rotate

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"postern/internal/node/probe"
	"postern/internal/wire"
)

// mysql is MySQL or MariaDB. A user there is one account for each host. A rotation changes those that
// have its password, which it recognises by their hashes, and leaves the others alone.
type mysql struct {
	*step
	probe.Session
	isMariaDB bool
	// mayLock is whether the server counts the old user's failed logins.
	mayLock bool
	// statements are what inspect found left to do.
	statements []string
}

func (db *mysql) countsFailures() bool { return db.mayLock }

func (db *mysql) inspect() error {
	if err := db.begin(); err != nil {
		return err
	}
	if db.isMariaDB && !db.twoUsers() {
		return probe.Failure("a MariaDB user has only one password: list two users in users")
	}
	olds, err := db.accounts(db.old())
	news := olds
	if err == nil && db.twoUsers() {
		news, err = db.accounts(db.candidate())
	}
	if err != nil {
		return err
	}
	olds = withPassword(olds, db.old())
	switch {
	case db.Action == wire.ProveRetired && len(olds) > 0:
		return errStillStored
	case db.Action == wire.ProveRetired:
		return nil
	case db.Action == wire.Discard && len(withPassword(news, db.candidate())) == 0:
		return errNothingToDo
	case db.Action != wire.Retire && len(olds) == 0:
		return probe.Failure("no account of the user has the password that the hub takes to be in use, " +
			"under " + knownPlugins)
	case db.twoUsers():
		return db.planForTwoUsers(olds, news)
	}
	return db.planForOneUser(olds, news)
}

// begin takes a lock that lasts as long as the connection. A statement that reaches
// the server after its step has given up then still comes before those of the next step.
func (db *mysql) begin() error {
	// In some character sets a backtick can be half of a letter.
	if _, err := db.Ask("SET NAMES utf8mb4"); err != nil {
		return err
	}
	row, err := askRow(db, 1, "SELECT VERSION()")
	if err != nil {
		return err
	}
	db.isMariaDB = strings.Contains(row[0], "MariaDB")
	major, _ := strconv.Atoi(strings.Split(row[0], ".")[0])
	if major < 8 {
		return probe.Failure("the server is too old: a rotation needs MySQL 8.0.19 or MariaDB 10.4")
	}
	name := sha256.Sum256([]byte(min(db.old().user(), db.candidate().user())))
	row, err = askRow(db, 1, fmt.Sprintf("SELECT GET_LOCK('postern-%x', 10)", name[:16]))
	switch {
	case codeOf(err) == "1235": // some Galera clusters have no such locks
		return nil
	case err == nil && row[0] != "1":
		return probe.Failure("an earlier step is still connected to the server")
	}
	return err
}

func (db *mysql) planForTwoUsers(olds, news []account) error {
	switch db.Action {
	case wire.Discard:
		return db.planRemoval(withPassword(news, db.candidate()), db.candidate())
	case wire.Retire:
		if err := requireSameHosts(olds, withPassword(news, db.candidate()), "the new password"); err != nil {
			return err
		}
		return db.planRemoval(olds, db.old())
	}
	if err := requireSameHosts(olds, news, "an account"); err != nil {
		return err
	}
	for _, a := range news {
		if !slices.ContainsFunc(olds, a.sameHost) || a.isPrimary(db.candidate()) {
			continue
		}
		if !a.hasKnownPlugin() {
			return probe.Failure("the new user's account for the host %q must use "+knownPlugins, a.host)
		}
		db.plan(a.setting(db.candidate().password(), db.salt(db.candidate())))
	}
	return nil
}

// requireSameHosts checks that the new user has an account for each of the old user's hosts, so that no client is left out.
func requireSameHosts(olds, news []account, what string) error {
	for _, a := range olds {
		if !slices.ContainsFunc(news, a.sameHost) {
			return probe.Failure("the old user has an account for the host %q, where the new user lacks %s",
				a.host, what)
		}
	}
	return nil
}

// planRemoval sets a password that nobody knows. With none, anybody could log in.
func (db *mysql) planRemoval(accounts []account, l login) error {
	for _, a := range accounts {
		if a.isPrimary(l) {
			db.plan(a.setting([]byte(rand.Text()), db.salt(l)))
		}
		if a.isSecondary(l) {
			db.plan(a.discardingSecondary())
		}
	}
	return nil
}

// planForOneUser uses MySQL's dual passwords, where a new primary pushes the old one into second place.
func (db *mysql) planForOneUser(olds, all []account) error {
	old, candidate := db.old(), db.candidate()
	for _, a := range olds {
		added := a.isPrimary(candidate)
		switch {
		case db.adds() && a.isPrimary(old):
			db.plan(a.setting(candidate.password(), db.salt(candidate)) + " RETAIN CURRENT PASSWORD")
		case db.adds() && !added:
			return probe.Failure("the account for the host %q has a newer password than the hub's: "+
				"store that one, or make the hub's its primary again", a.host)
		case db.Action == wire.Discard && added:
			// Without RETAIN the secondary stays, so the old password works throughout.
			db.plan(a.setting(old.password(), db.salt(old)), a.discardingSecondary())
		case db.Action == wire.Discard && a.isSecondary(candidate), db.Action == wire.Retire && added:
			db.plan(a.discardingSecondary())
		case db.Action == wire.Retire:
			return probe.Failure("the account for the host %q has the old password, "+
				"and not the new one as its primary", a.host)
		}
	}
	if db.Action == wire.Retire && len(withPassword(all, candidate)) == 0 {
		return probe.Failure("no account of the user has the new password")
	}
	return nil
}

func (db *mysql) plan(statements ...string) { db.statements = append(db.statements, statements...) }

func (db *mysql) change() error {
	for _, statement := range db.statements {
		wasUntouched := db.result.Untouched
		db.touch()
		_, err := db.Ask(statement)
		if refusal := explainAlterUser(err); refusal != nil {
			db.result.Untouched = wasUntouched
			return refusal
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// explainAlterUser explains the errors after which ALTER USER has certainly changed nothing. For others it returns nil.
func explainAlterUser(err error) error {
	switch code := codeOf(err); code {
	case "1227":
		return probe.Failure("the admin user may not change this user: it needs CREATE USER (error 1227)")
	case "1290", "1836":
		return probe.Failure("the server is read-only: put the primary in the rotation's addresses (error %s)", code)
	case "1396":
		return probe.Failure("the server would not alter the account: " +
			"MariaDB takes no hash under strict_password_validation (error 1396)")
	}
	return nil
}
