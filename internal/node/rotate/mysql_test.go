package rotate

import (
	"fmt"
	"os/user"

	"postern/internal/test/testserver"
	"postern/internal/wire"
)

const firstPassword = "'" + testserver.FirstPassword + "'"

func mariaDBParticulars(first turn) {
	db := first.db.MySQL
	u := first.between("app_a", "app_a")
	u.refuses(wire.Add, "list two users")

	u = first.between("a`@`%` ACCOUNT LOCK; --", `b\' OR 1`)
	db.SetUser(u, u.old.user, u.old.password)
	db.SetUser(u, u.new.user, "unused")
	u.rotate()

	db.SQL(u, "INSTALL SONAME 'auth_ed25519'; CREATE USER ed_a IDENTIFIED VIA ed25519 USING PASSWORD("+firstPassword+");"+
		"CREATE USER ed_a@'10.%' IDENTIFIED BY "+firstPassword+"; CREATE USER ed_b IDENTIFIED VIA ed25519 USING PASSWORD('unused')")
	u = first.between("ed_a", "ed_b")
	u.refuses(wire.Add, `the host "10.%", where the new user lacks an account`)
	db.SQL(u, "CREATE USER ed_b@'10.%' IDENTIFIED BY 'unused'")
	u.rotate()
	if db.Number(u, "SELECT count(*) FROM mysql.user WHERE user = 'ed_a' AND authentication_string IN ('', PASSWORD("+firstPassword+"))") > 0 {
		u.Error("an account has kept the old password, or has none")
	}

	// One failed login would now block a user.
	db.SQL(u, "SET GLOBAL max_password_errors = 1")
	u = u.next()
	u.rotate()
	u.do(wire.ProveRetired, wire.ProveRetired)
	u = u.next()
	u.rotate()

	db.SQL(u, "INSTALL SONAME 'simple_password_check'")
	u = u.next()
	u.refuses(wire.Add, "strict_password_validation")
	db.SQL(u, "SET GLOBAL strict_password_validation = OFF")
	u.rotate()

	me, err := user.Current()
	if err != nil {
		u.Fatal(err)
	}
	db.SQL(u, fmt.Sprintf("CREATE OR REPLACE USER `%s`@localhost IDENTIFIED VIA unix_socket; GRANT CREATE USER ON *.* TO `%[1]s`@localhost;"+
		"GRANT SELECT ON mysql.user TO `%[1]s`@localhost", me.Username))
	u = u.next()
	u.admin, u.step.Addresses = pair{user: me.Username}, []string{db.Socket}
	u.may.Servers = allowing(u.T, "allow_rotations", db.Socket, db.Addr)
	u.rotate()
}

func mysqlParticulars(first turn) {
	db := first.db.MySQL
	u := first.between("a`@`%` ACCOUNT LOCK; \\'", "a`@`%` ACCOUNT LOCK; \\'")
	db.SetUser(u, u.old.user, u.old.password)
	u.rotate()

	// One failed login would lock this user. Its third account has a password of its own.
	db.SQL(u, "CREATE USER many IDENTIFIED BY "+firstPassword+" FAILED_LOGIN_ATTEMPTS 1 PASSWORD_LOCK_TIME 1 PASSWORD HISTORY 5;"+
		"CREATE USER many@'10.%' IDENTIFIED BY "+firstPassword+", many@'192.%' IDENTIFIED BY 'its own'")
	withSecondary := func(want int) {
		u.Helper()
		if got := db.Number(u, "SELECT count(*) FROM mysql.user WHERE user = 'many' AND User_attributes LIKE '%additional_password%'"); got != want {
			u.Fatalf("%d accounts have two passwords, not %d", got, want)
		}
	}
	u = first.between("many", "many")
	u.do(wire.Add)
	withSecondary(2)
	u.do(wire.Discard)
	withSecondary(0)
	u.works(u.old)

	u = u.between("many", "many")
	u.do(wire.Add)
	restored := u.between("many", "many")
	restored.refuses(wire.Add, "a newer password than the hub's")
	restored.do(wire.Discard)
	u.rotate()
	withSecondary(0)
	u.do(wire.ProveRetired, wire.ProveRetired)
	u.works(u.new)

	u = u.next()
	db.SQL(u, "REVOKE CREATE USER ON *.* FROM rotator")
	u.refuses(wire.Add, "it needs CREATE USER")
	db.SQL(u, "REVOKE SELECT ON mysql.user FROM rotator")
	u.refuses(wire.Add, "it needs SELECT on mysql.user")
}
