package rotate

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"

	"postern/internal/test/testserver"
	"postern/internal/wire"
)

func TestOnEachServer(t *testing.T) {
	particulars := map[string]func(turn){
		"postgres": postgresParticulars, "mariadb": mariaDBParticulars, "mysql": mysqlParticulars,
		"redis": redisParticulars, "valkey": valkeyParticulars,
	}
	for name, start := range testserver.Rotatables {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := firstTurn(t, start(t))
			refusalsChangeNothing(u)
			aStatementCannotOvertakeTheNextStep(stepsSurviveEachLostAnswer(stepsRepeatAndArriveLate(u)))
			if more := particulars[name]; more != nil {
				more(u)
			}
		})
	}
}

func refusalsChangeNothing(first turn) {
	for reason, spoil := range map[string]func(*turn){
		"this node allows no rotations": func(u *turn) { u.may = Permission{Checks: u.may.Servers} },
		"to allow_rotations in node.toml": func(u *turn) {
			u.may = Permission{Checks: u.may.Servers, Servers: allowing(u.T, "allow_rotations", "/none")}
		},
		"as the admin user: the server ref": func(u *turn) { u.admin.password = "mistyped" },
		"the same as the old":               func(u *turn) { u.new.password = u.old.password },
		"printable ASCII":                   func(u *turn) { u.new.password = "two words" },
		"must be printable":                 func(u *turn) { u.new.user = "a\nb" },
		"would lock itself out":             func(u *turn) { u.new.user = u.admin.user },
		"too late":                          func(u *turn) { u.expiry = time.Now().Add(-2 * time.Minute) },
		"came too late":                     func(u *turn) { u.step.StartBy = wire.MillisOf(time.Now().Add(-2 * time.Minute)) },
		"password":                          func(u *turn) { u.old.password = "from-a-backup" },
	} {
		u := first
		spoil(&u)
		u.refuses(wire.Add, reason)
	}
	first.do(wire.Rehearse)
	first.refuses(wire.Retire, "new")
	first.refuses(wire.ProveRetired, "still")
	first.works(first.old)
	first.isRefused(first.new)
}

// stepsRepeatAndArriveLate returns the turn that comes after its own.
func stepsRepeatAndArriveLate(u turn) turn {
	u.do(wire.Discard, wire.Add, wire.Add, wire.Add)
	u.works(u.old, u.new)
	u.do(wire.Discard, wire.Discard)
	u.works(u.old)
	u.isRefused(u.new)

	u.do(wire.Add, wire.Retire, wire.Retire, wire.ProveRetired)
	u.refuses(wire.Add, "password")
	u.refuses(wire.Discard, "password")
	u.works(u.new)
	u.isRefused(u.old)

	// Whatever comes of the first rotation's steps during and after the second, the second's passwords work.
	second := u.next()
	late := func() {
		for _, action := range []wire.Action{wire.Add, wire.Discard, wire.Retire} {
			u.take(action)
		}
	}
	second.do(wire.Add)
	late()
	u.works(second.old, second.new)
	second.do(wire.Retire, wire.ProveRetired)
	late()

	logs := u.db.Logs(u)
	u.db.Restart(u)
	u.works(second.new)
	u.isRefused(second.old)
	u.isRefused(u.old)

	if !bytes.Contains(logs, []byte("ALTER ")) && !bytes.Contains(logs, []byte("SETUSER")) {
		u.Error("the server does not log statements")
	}
	for _, password := range []string{u.admin.password, u.old.password, u.new.password[4:], second.new.password} {
		if bytes.Contains(logs, []byte(password)) {
			u.Errorf("the server's log holds %q", password)
		}
	}
	return second.next()
}

func TestTheDocsGiveThePrivilegesThatTheTestsDo(t *testing.T) {
	page, err := os.ReadFile("../../../docs/rotation-servers.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, privileges := range []string{
		testserver.PostgresPrivileges, testserver.PostgresAdminOption, testserver.MySQLPrivileges, testserver.RedisPrivileges + "\n",
	} {
		if !strings.Contains(string(page), privileges) {
			t.Errorf("the page lacks %q", privileges)
		}
	}
}
