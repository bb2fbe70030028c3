package rotate

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"postern/internal/node/probe"
	"postern/internal/node/rotate/hashes"
)

// The plugins whose hashes the node can make.
const (
	sha2Plugin    = "caching_sha2_password"
	nativePlugin  = "mysql_native_password"
	ed25519Plugin = "ed25519"
	knownPlugins  = sha2Plugin + ", " + nativePlugin + " or " + ed25519Plugin
)

// account is a row of mysql.user. primary and secondary are hashes.
type account struct {
	user, host, plugin, primary, secondary string
	// matched remembers comparisons, since each takes a millisecond or so.
	matched map[[2]string]bool
}

const (
	mysqlAccountQuery = `SELECT HEX(Host), plugin, HEX(authentication_string),
	HEX(JSON_UNQUOTE(JSON_EXTRACT(User_attributes, '$.additional_password'))),
	CAST(JSON_EXTRACT(User_attributes, '$.Password_locking.failed_login_attempts') AS SIGNED) > 0
	FROM mysql.user WHERE HEX(User) = '%X'`
	mariaDBAccountQuery = `SELECT HEX(Host), plugin, HEX(authentication_string), '', @@max_password_errors < 4294967295
	FROM mysql.user WHERE is_role = 'N' AND HEX(User) = '%X'`
)

// accounts returns the accounts of l's user.
func (db *mysql) accounts(l login) (accounts []account, err error) {
	query := mysqlAccountQuery
	if db.isMariaDB {
		query = mariaDBAccountQuery
	}
	rows, err := db.Ask(fmt.Sprintf(query, l.user()))
	if code := codeOf(err); code == "1142" || code == "1143" {
		return nil, probe.Failure("the admin user may not read the accounts: "+
			"it needs SELECT on mysql.user (error %s)", code)
	}
	for _, row := range rows {
		if len(row) != 5 {
			return nil, errUnexpectedRows
		}
		accounts = append(accounts, account{
			user: l.user(), host: unhex(row[0]), plugin: row[1], primary: unhex(row[2]), secondary: unhex(row[3]),
			matched: map[[2]string]bool{},
		})
		db.mayLock = db.mayLock || row[4] == "1"
	}
	return accounts, err
}

func unhex(text string) string {
	raw, _ := hex.DecodeString(text) // what is malformed then matches nothing
	return string(raw)
}

// withPassword returns the accounts that have l's password.
func withPassword(accounts []account, l login) []account {
	lacksPassword := func(a account) bool { return !a.isPrimary(l) && !a.isSecondary(l) }
	return slices.DeleteFunc(slices.Clone(accounts), lacksPassword)
}

func (a account) sameHost(other account) bool { return strings.EqualFold(a.host, other.host) }
func (a account) isPrimary(l login) bool      { return a.matches(a.primary, l) }
func (a account) isSecondary(l login) bool    { return a.matches(a.secondary, l) }

func (a account) hasKnownPlugin() bool {
	return slices.Contains([]string{sha2Plugin, nativePlugin, ed25519Plugin}, a.plugin)
}

func (a account) matches(stored string, l login) bool {
	if a.plugin != sha2Plugin {
		return a.hasKnownPlugin() && stored == a.hash(l.password(), nil)
	}
	key := [2]string{stored, l.which}
	if _, known := a.matched[key]; !known {
		a.matched[key] = hashes.MatchesMySQLSHA2(stored, l.password())
	}
	return a.matched[key]
}

// hash needs a known plugin. What it returns has nothing that a string in SQL must escape.
func (a account) hash(password, salt []byte) string {
	switch a.plugin {
	case nativePlugin:
		return hashes.MySQLNative(password)
	case ed25519Plugin:
		return hashes.MariaDBEd25519(password)
	}
	return hashes.MySQLSHA2(password, hex.AppendEncode(nil, salt[:hashes.SHA2SaltSize/2]))
}

// alter quotes with backticks, which mean the same in every sql_mode.
func (a account) alter() string {
	quote := func(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
	return "ALTER USER " + quote(a.user) + "@" + quote(a.host)
}

func (a account) setting(password, salt []byte) string {
	return fmt.Sprintf("%s IDENTIFIED WITH %s AS '%s'", a.alter(), a.plugin, a.hash(password, salt))
}

func (a account) discardingSecondary() string { return a.alter() + " DISCARD OLD PASSWORD" }
