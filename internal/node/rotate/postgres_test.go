package rotate

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"postern/internal/test/testserver"
	"postern/internal/wire"
)

func postgresParticulars(first turn) {
	pg := first.db.Postgres
	users := func(oldUser, newUser string) turn {
		for name, password := range map[string]string{oldUser: testserver.FirstPassword, newUser: "unused"} {
			pg.SetUser(first, name, password)
			pg.SQL(first, `GRANT "`+strings.ReplaceAll(name, `"`, `""`)+`" TO rotator WITH ADMIN OPTION`)
		}
		return first.between(oldUser, newUser)
	}

	u := users(`a" SUPERUSER; --\'`, `Ü'; DROP ROLE app_a; $$`)
	u.rotate()
	if supers := pg.SQL(u, "SELECT rolname FROM pg_roles WHERE rolsuper OR rolname = 'app_a' ORDER BY 1"); supers != "app_a\npostgres" {
		u.Errorf("a name was read as SQL: %q", supers)
	}

	long := strings.Repeat("x", 63)
	u = users("short", long).between("short", long+"y")
	u.refuses(wire.Add, "no role for the new password")
	u = u.between("short", "short")
	u.refuses(wire.Add, "list two roles")
	u = u.between("short", "postgres")
	u.refuses(wire.Add, "may not change the role")
	u = users(testserver.PostgresTrustedUser, long)
	u.refuses(wire.Add, "did not ask for the password")

	u = users("salt_a", "salt_b")
	verifier := func() string { return pg.SQL(u, "SELECT rolpassword FROM pg_authid WHERE rolname = 'salt_b'") }
	u.do(wire.Add)
	before := verifier()
	u.do(wire.Add)
	if after := verifier(); after != before || !strings.HasPrefix(after, "SCRAM-SHA-256$") {
		u.Errorf("a repeated step changed %q to %q", before, after)
	}

	// The admin user comes in by the socket with no password, while the check uses TCP.
	me, err := user.Current()
	if err != nil {
		u.Fatal(err)
	}
	for file, line := range map[string]string{"pg_hba.conf": "local all rotator peer map=postern\n", "pg_ident.conf": "postern " + me.Username + " rotator\n"} {
		path := filepath.Join(pg.Dir, "data", file)
		rest, _ := os.ReadFile(path)
		if err := os.WriteFile(path, append([]byte(line), rest...), 0o600); err != nil {
			u.Fatal(err)
		}
	}
	u.db.Restart(u)
	u.admin.password, u.step.Addresses = "", []string{pg.Socket}
	u.may = Permission{Servers: allowing(u.T, "allow_rotations", pg.Dir)}
	u.refuses(wire.Add, "to allow_checks")
	u.may.Checks = allowing(u.T, "", pg.Addr)
	u.rotate()
}
