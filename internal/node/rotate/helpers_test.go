package rotate

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"postern/internal/node/probe"
	"postern/internal/seal"
	"postern/internal/secret"
	"postern/internal/test/testserver"
	"postern/internal/wire"
)

// pair is a user and a password.
type pair struct{ user, password string }

func (p pair) credential() seal.Credential {
	return seal.Credential{User: secret.New([]byte(p.user)), Password: secret.New([]byte(p.password))}
}

// turn is one candidate's rotation, as a hub would hold it.
type turn struct {
	*testing.T
	ctx             context.Context
	db              *testserver.Rotatable
	rotator         *Rotator
	may             Permission
	probe           wire.Probe
	step            wire.Step
	expiry          time.Time
	admin, old, new pair
	// last is the attempt of the last step.
	last *wire.Attempt
}

func allowing(t *testing.T, key string, entries ...string) probe.Allowlist {
	list, err := probe.ParseAllowlistOf(key, entries)
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func newTurn(t *testing.T) turn {
	return turn{T: t, ctx: t.Context(), rotator: &Rotator{Guard: new(probe.Guard)}, step: wire.Step{Turn: rand.Text(), TimeoutMS: 60_000}}
}

func firstTurn(t *testing.T, db *testserver.Rotatable) turn {
	u := newTurn(t)
	u.db, u.may.Servers = db, allowing(t, "allow_rotations", "localhost")
	u.probe = wire.Probe{Kind: wire.ProbeKind(db.Kind), Address: db.Address, Database: db.Database, TimeoutMS: 60_000}
	u.admin = pair{testserver.AdminUser, testserver.AdminPassword}
	return u.between(db.Users[0], db.Users[len(db.Users)-1])
}

// between is a turn from a user that has FirstPassword.
func (u turn) between(oldUser, newUser string) turn {
	u.old, u.new = pair{oldUser, testserver.FirstPassword}, pair{newUser, `'"\$` + rand.Text()}
	return u
}

func (u turn) next() turn {
	u.old, u.new, u.step.Turn = u.new, pair{u.old.user, rand.Text()}, rand.Text()
	return u
}

func (u *turn) take(action wire.Action) wire.Result {
	u.Helper()
	step, expiry := u.step, u.expiry
	step.Action = action
	if expiry.IsZero() {
		expiry = time.Now().Add(wire.AttemptLife)
	}
	u.last = &wire.Attempt{ID: rand.Text(), Rule: "app", Expiry: wire.MillisOf(expiry), Probe: u.probe, Step: &step}
	logins := seal.Logins{Admin: u.admin.credential(), Old: u.old.credential(), New: u.new.credential()}
	result := u.rotator.Take(u.ctx, u.last, logins, u.may)
	for _, p := range []pair{u.admin, u.old, u.new} {
		if p.password != "" && strings.Contains(result.Reason, p.password) {
			u.Errorf("a reason holds a password: %s", result.Reason)
		}
	}
	return result
}

func (u *turn) do(actions ...wire.Action) {
	u.Helper()
	for _, action := range actions {
		if result := u.take(action); result.Verdict != wire.Up {
			u.Fatalf("%s: %+v", action, result.Outcome)
		}
	}
}

// refuses expects a step to fail for a reason, and to know that it has changed nothing.
func (u *turn) refuses(action wire.Action, reason string) {
	u.Helper()
	if result := u.take(action); result.Verdict == wire.Up || !result.Untouched || !strings.Contains(result.Reason, reason) {
		u.Fatalf("%s: got %+v, want %q and untouched", action, result, reason)
	}
}

func (u *turn) works(logins ...pair) {
	u.Helper()
	for _, l := range logins {
		if err := u.db.LogIn(l.user, l.password); err != nil {
			u.Fatalf("%v cannot log in: %v", l, err)
		}
	}
}

func (u *turn) isRefused(l pair) {
	u.Helper()
	if err := u.db.LogIn(l.user, l.password); !testserver.WrongPassword(err) {
		u.Fatalf("%v is not refused for its password: %v", l, err)
	}
}

// rotate goes through a whole rotation.
func (u *turn) rotate() {
	u.Helper()
	u.do(wire.Add)
	u.works(u.old, u.new)
	u.do(wire.Retire, wire.ProveRetired)
	u.works(u.new)
}
