package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/window"
	"postern/internal/names"
	"postern/internal/tomlfile"
	"postern/internal/wire"
)

// Rotation is one [[rotation]]. Its check gives the server, and the secrets to change.
type Rotation struct {
	Name   string            `toml:"name" json:"name"`
	Check  string            `toml:"check" json:"check"`
	Every  tomlfile.Duration `toml:"every" json:"-"`
	Window window.Window     `toml:"window" json:"-"`
	// Users take turns, where a user has only one password.
	Users       []string           `toml:"users" json:"users,omitempty"`
	AdminUser   string             `toml:"admin_user" json:"admin_user,omitempty"`
	AdminSecret string             `toml:"admin_secret" json:"admin_secret,omitempty"`
	KeepOld     *tomlfile.Duration `toml:"keep_old" json:"keep_old_ns"`
	Addresses   []string           `toml:"addresses" json:"addresses,omitempty"`
	From        []string           `toml:"from" json:"from,omitempty"`
	Commands    string             `toml:"commands" json:"commands,omitempty"`
	Timeout     tomlfile.Duration  `toml:"timeout" json:"timeout_ns"`
}

// Step is what a node is told to do.
func (r *Rotation) Step(action wire.Action, turn string) wire.Step {
	return wire.Step{
		Action: action, Turn: turn, TimeoutMS: time.Duration(r.Timeout).Milliseconds(), Addresses: r.Addresses, Commands: r.Commands,
	}
}

// RotatedUserSecrets has the secrets that hold one of a rotation's users. The config spells those out.
func (c *Hub) RotatedUserSecrets() map[string]bool {
	hasUsers, secrets := map[string]bool{}, map[string]bool{}
	for i := range c.Rotations {
		hasUsers[c.Rotations[i].Check] = c.Rotations[i].Users != nil
	}
	for i := range c.Checks {
		if hasUsers[c.Checks[i].Name] {
			secrets[c.Checks[i].UserSecret] = true
		}
	}
	return secrets
}

const minRotationEvery = time.Second

// hubKeys are the words that `postern rotate` has for the hub's own keys.
var hubKeys = []api.Key{api.Certificate, api.TransportKey, api.ApprovalKey, api.Passphrase, api.RecoveryKey}

func (c *Hub) checkRotations(file *tomlfile.File) error {
	if len(c.Rotations) == 0 {
		return nil
	}
	byName, bySecret := map[string]*Check{}, map[string][]*Check{}
	for i := range c.Checks {
		check := &c.Checks[i]
		byName[check.Name], bySecret[check.Secret] = check, append(bySecret[check.Secret], check)
	}
	var problems []error
	owners := map[claim]int{}
	for i := range c.Rotations {
		r := &c.Rotations[i]
		r.fillDefaults()
		check := byName[r.Check]
		key, err := r.check(check)
		if err == nil {
			key, err = "users", r.checkFellows(check, bySecret[check.Secret])
		}
		if err == nil {
			key, err = "check", takeClaims(file, owners, i, r.claims(check))
		}
		if err != nil && len(problems) < 20 {
			problems = append(problems, file.At(fmt.Errorf("rotation %q: %w", r.Name, err), "rotation", i, key))
		}
	}
	return errors.Join(problems...)
}

func (r *Rotation) fillDefaults() {
	timeout := 30 * time.Second
	if r.Commands != "" {
		timeout = 2 * time.Minute
	}
	r.Name, r.Timeout = cmp.Or(r.Name, r.Check), cmp.Or(r.Timeout, tomlfile.Duration(timeout))
	r.KeepOld = cmp.Or(r.KeepOld, new(tomlfile.Duration(time.Hour)))
}

// check returns the key at fault, if it is one key.
func (r *Rotation) check(check *Check) (key string, err error) {
	switch {
	case r.Check == "":
		return "", errors.New(`name the check that logs in with the password, such as check = "app-db"`)
	case check == nil:
		return "check", fmt.Errorf("there is no check %q", r.Check)
	case check.Secret == "":
		return "check", fmt.Errorf("check %q has no secret, so there is nothing to change", r.Check)
	case slices.Contains(hubKeys, api.Key(r.Name)):
		return "name", fmt.Errorf("`postern rotate %s` replaces a key of the hub: give the rotation another name", r.Name)
	case r.Every != 0 && time.Duration(r.Every) < minRotationEvery:
		return "every", fmt.Errorf("every must be at least %s", minRotationEvery)
	case r.Every != 0 && r.Every < *r.KeepOld:
		return "every", fmt.Errorf("every is shorter than keep_old, which is %s: a rotation waits for the one before it", *r.KeepOld)
	case r.Every == 0 && r.Window.String() != "":
		return "window", errors.New("window applies only to a schedule: set every too, or remove window")
	case r.AdminUser == "" && r.Commands == "":
		return "", errors.New("set admin_user, who may change passwords on the server, or commands")
	case r.Commands != "" && r.AdminUser+r.AdminSecret != "":
		return "commands", errors.New("commands are given no admin_user or admin_secret: remove those, and let the commands read a file that a target writes")
	}
	if err := names.CheckShort(r.Name); err != nil {
		return "name", fmt.Errorf("name: %w", err)
	}
	if err := names.CheckSecret(r.AdminSecret); r.AdminSecret != "" && err != nil {
		return "admin_secret", fmt.Errorf("admin_secret is a name in the vault, never the value: %w", err)
	}
	if err := CheckNodeWords(r.From); r.From != nil && err != nil {
		return "from", fmt.Errorf("from: %w", err)
	}
	if err := r.Step(wire.Add, "any").Check(check.Probe()); err != nil {
		return "", err
	}
	return "users", r.checkUsers(check)
}

func (r *Rotation) checkUsers(check *Check) error {
	switch {
	case check.UserSecret == check.Secret:
		return fmt.Errorf("check %q has one secret for both its user and its password", r.Check)
	case r.Users == nil && check.Kind == wire.Postgres && r.Commands == "":
		return errors.New(`a PostgreSQL user has only one password, so two must take turns: set users = ["app_a", "app_b"]`)
	case r.Users == nil:
		return nil
	case len(r.Users) != 2 || r.Users[0] == r.Users[1] || slices.Contains(r.Users, ""):
		return errors.New("users must list two different users")
	case check.UserSecret == "":
		return fmt.Errorf("the user changes with the password, so check %q needs user_secret in place of user", r.Check)
	case slices.Contains(r.Users, r.AdminUser):
		return errors.New("admin_user is one of the users, and would lose its own password")
	}
	return nil
}

// checkFellows makes sure that every check with the password can follow it to another user.
func (r *Rotation) checkFellows(check *Check, fellows []*Check) error {
	for _, fellow := range fellows {
		if slices.Contains(r.Users, fellow.User) {
			return fmt.Errorf("check %q logs in with %s as one fixed user: give it user_secret = %q", fellow.Name, check.Secret, check.UserSecret)
		}
	}
	return nil
}

// claim is something that only one rotation may have.
type claim struct{ what, where string }

func (r *Rotation) claims(check *Check) []claim {
	claims := []claim{{"this name", r.Name}, {what: "the secret " + check.Secret}}
	users := slices.Clone(r.Users)
	switch {
	case r.Users != nil:
		claims = append(claims, claim{what: "the secret " + check.UserSecret})
	case r.Commands != "": // what has many keys need not have a user for each
	case check.UserSecret != "":
		users = []string{"in " + check.UserSecret}
	default:
		users = []string{cmp.Or(check.User, "default")}
	}
	for _, server := range r.Step(wire.Add, "").Servers(check.Probe()) {
		places := []string{""}
		if server.IsLocal() {
			places = check.From
		}
		for _, user := range users {
			for _, place := range places {
				claims = append(claims, claim{"the user " + user + " at " + server.Service(), place})
			}
		}
	}
	return claims
}

func takeClaims(file *tomlfile.File, owners map[claim]int, rotation int, claims []claim) error {
	for _, c := range claims {
		if earlier, taken := owners[c]; taken && earlier != rotation {
			return fmt.Errorf("an earlier rotation has %s, at %s", c.what, file.Place("rotation", earlier))
		}
		owners[c] = rotation
	}
	return nil
}
