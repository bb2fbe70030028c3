package sim

import (
	"context"
	"slices"
	"sync"
	"time"

	"postern/internal/node/probe"
	"postern/internal/node/rotate"
	"postern/internal/seal"
	"postern/internal/wire"
)

// Where the Database and its replica are, and the password of its admin.
const (
	DatabaseAddress = "127.0.0.1:5432"
	ReplicaAddress  = "127.0.0.1:5433"
	AdminPassword   = "admin-password"
)

// StepTime is how long a step takes to reach the Database, and again to come back.
const StepTime = 20 * time.Millisecond

// Login is a user with a password.
type Login struct{ User, Password string }

func loginOf(c seal.Credential) Login {
	return Login{string(c.User.Expose()), string(c.Password.Expose())}
}

// Database is a server whose passwords can be rotated. It keeps to what wire.Step promises, and no more.
type Database struct {
	// OnChange is called after each step, and may be set while none is running.
	OnChange func()

	mu sync.Mutex
	// logins has the time at which each was added.
	logins  map[Login]time.Time
	actions []wire.Action
	refused int
	faults  Faults
}

// Faults is how a Database misbehaves.
type Faults struct {
	Down bool
	// Lag is how long a new password takes to reach the replica.
	Lag time.Duration
	// Keeps has it say that it has retired a password, and go on accepting it.
	Keeps bool
}

// Misbehave replaces the faults.
func (d *Database) Misbehave(faults Faults) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults = faults
}

// Accept adds a login by hand.
func (d *Database) Accept(login Login) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.logins == nil {
		d.logins = map[Login]time.Time{}
	}
	d.logins[login] = time.Time{}
}

// Accepts reports whether a login works.
func (d *Database) Accepts(login Login) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.accepts(login)
}

func (d *Database) accepts(login Login) bool {
	_, found := d.logins[login]
	return found
}

// Count returns how many logins work, and how many it has refused.
func (d *Database) Count() (logins, refused int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.logins), d.refused
}

// Actions lists the steps that have reached it.
func (d *Database) Actions() []wire.Action {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.actions)
}

var (
	isUp   = wire.Outcome{Verdict: wire.Up, LatencyUS: 1}
	isDown = wire.Outcome{Verdict: wire.Down, Reason: "connection refused"}
)

func (d *Database) refuse(who string) wire.Outcome {
	d.refused++
	return wire.Outcome{Verdict: wire.Rejected, Reason: "wrong password for " + who, Penalty: wire.PenaltyAccount}
}

func (d *Database) probe(address string, c probe.Credential) wire.Outcome {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch added, found := d.logins[loginOf(c)]; {
	case d.faults.Down:
		return isDown
	case !found, address == ReplicaAddress && time.Since(added) < d.faults.Lag:
		return d.refuse("the user")
	}
	return isUp
}

// step goes on when its node stops, as a statement does that has been sent.
func (d *Database) step(_ context.Context, a *wire.Attempt, l seal.Logins, _ rotate.Permission) (result wire.Result) {
	admin, old, fresh := loginOf(l.Admin), loginOf(l.Old), loginOf(l.New)
	time.Sleep(StepTime)
	result.Attempt, result.Outcome = a.ID, d.take(a.Step.Action, admin, old, fresh)
	result.Untouched = result.Verdict != wire.Up
	if d.OnChange != nil {
		d.OnChange()
	}
	time.Sleep(StepTime)
	return result
}

func (d *Database) take(action wire.Action, admin, old, fresh Login) wire.Outcome {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.actions = append(d.actions, action)
	stays := old
	if action == wire.Retire || action == wire.ProveRetired {
		stays = fresh
	}
	switch {
	case d.faults.Down:
		return isDown
	case admin.Password != AdminPassword:
		return d.refuse("the admin")
	case !d.accepts(stays):
		return d.refuse("the user")
	}
	switch action {
	case wire.Add:
		if fresh.User != old.User { // such a user has only one password
			d.removeUser(fresh.User)
		}
		d.logins[fresh] = time.Now()
	case wire.Discard:
		d.remove(fresh, old)
	case wire.Retire:
		if !d.faults.Keeps {
			d.remove(old, fresh)
		}
	case wire.ProveRetired:
		if d.accepts(old) {
			return wire.Outcome{Verdict: wire.Down, Reason: "the server still accepts the old password"}
		}
	case wire.Rehearse:
	}
	return isUp
}

// remove takes whatever password the user has, if it is another user than the one that stays.
func (d *Database) remove(goes, stays Login) {
	if delete(d.logins, goes); goes.User != stays.User {
		d.removeUser(goes.User)
	}
}

func (d *Database) removeUser(user string) {
	for login := range d.logins {
		if login.User == user {
			delete(d.logins, login)
		}
	}
}
