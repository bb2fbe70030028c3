package rotation

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/seal"
	"postern/internal/secret"
	"postern/internal/wire"
)

// login is the values of a check's user_secret, if it has one, and of its secret.
type login struct{ user, password secret.Value }

func (l login) equal(other login) bool {
	return l.user.Equal(other.user) && l.password.Equal(other.password)
}

func (l login) clear() {
	l.user.Clear()
	l.password.Clear()
}

// values shares l's bytes.
func (l login) values(p *plan) secret.Set {
	values := secret.Set{p.Rule.Secret: l.password}
	if p.Users != nil {
		values[p.Rule.UserSecret] = l.user
	}
	return values
}

// pair is the two logins of a turn.
type pair struct{ old, fresh login }

func (p pair) clear() {
	p.old.clear()
	p.fresh.clear()
}

// sides returns the login that stays, and the one that goes.
func (p pair) sides(takenBack bool) (stays, goes login) {
	if takenBack {
		return p.old, p.fresh
	}
	return p.fresh, p.old
}

const pairLabel = "postern-rotation-v1"

// binding covers the plan, so that nobody without the master key can have it send other secrets, or to other nodes.
func (t *turn) binding() []byte { return wire.Frame(t.Began, []byte(t.ID)) }

func (t *turn) seal(keys *vault.Keys, p pair) {
	plain := secret.New(wire.Frame(p.old.user.Expose(), p.old.password.Expose(), p.fresh.user.Expose(), p.fresh.password.Expose()))
	defer plain.Clear()
	t.Sealed = keys.Encrypt(pairLabel, plain, t.binding())
}

// open undoes seal. The caller clears the result.
func (t *turn) open(keys *vault.Keys) (pair, error) {
	plain, err := keys.Decrypt(pairLabel, t.Sealed, t.binding())
	f, framing := wire.UnframeExactly(plain.Expose(), 4)
	if err != nil || framing != nil {
		return pair{}, store.Damaged(store.Rotations, fmt.Errorf("the passwords of rotation %s do not decrypt", t.Plan.Name))
	}
	return pair{login{secret.New(f[0]), secret.New(f[1])}, login{secret.New(f[2]), secret.New(f[3])}}, nil
}

// Renew encrypts the passwords of the turns under way anew, in the transaction that changes the vault's keys.
func (rs *Rotations) Renew(tx store.Tx, renewal *vault.Renewal) (err error) {
	for _, w := range rs.all() {
		err = errors.Join(err, w.amend(tx, func(r *record) error {
			if r.Turn == nil {
				return nil
			}
			logins, err := r.Turn.open(renewal.Old)
			if err == nil {
				r.Turn.seal(renewal.New, logins)
			}
			logins.clear()
			return err
		}))
	}
	return err
}

// read returns the value in force, or none for no name.
func read(tx store.Tx, keys *vault.Keys, name string) (secret.Value, error) {
	if name == "" {
		return secret.Value{}, nil
	}
	head, err := vault.Head(tx, name)
	if err != nil {
		return secret.Value{}, err
	}
	return keys.Read(tx, head)
}

// inForce returns the vault's login. The caller clears it.
func (p *plan) inForce(tx store.Tx, keys *vault.Keys) (login, error) {
	user, userErr := read(tx, keys, p.Rule.UserSecret)
	password, err := read(tx, keys, p.Rule.Secret)
	if err == nil {
		err = userErr
	}
	return login{user, password}, err
}

// propose returns the vault's login with a candidate, or why there can be none. The caller clears it.
func (p *plan) propose(tx store.Tx, keys *vault.Keys) (logins pair, err error) {
	for _, name := range p.changes() {
		if head, _ := vault.Head(tx, name); head.Origin.IsDerived() {
			return logins, api.CodeConflict.Errorf("%s is derived from %s: rotate with a check that logs in with the source",
				name, names.Summarise(head.Origin.Sources))
		}
	}
	if _, unset := vault.Head(tx, p.AdminSecret); p.AdminSecret != "" && unset != nil {
		return logins, fmt.Errorf("admin_secret: %w", unset)
	}
	if logins.old, err = p.inForce(tx, keys); err != nil {
		return logins, err
	}
	user := bytes.Clone(logins.old.user.Expose())
	if p.Users != nil {
		inUse := slices.IndexFunc(p.Users, func(name string) bool { return name == string(user) })
		if inUse < 0 {
			return logins, api.CodeConflict.Errorf("%s holds neither of the users %s", p.Rule.UserSecret, strings.Join(p.Users, " and "))
		}
		user = []byte(p.Users[1-inUse])
	}
	logins.fresh = login{secret.New(user), newPassword()}
	return logins, nil
}

// newPassword has each kind of character that a server's rules may ask for, and none that a URL or a file must escape.
func newPassword() secret.Value {
	for {
		password := secret.Random(32)
		text := password.Expose()
		text[len(text)/2] = '-'
		has := func(first, last byte) bool {
			return slices.ContainsFunc(text, func(b byte) bool { return b >= first && b <= last })
		}
		if has('a', 'z') && has('A', 'Z') && has('0', '9') {
			return password
		}
	}
}

// lend makes what a step carries, and lists that for the audit log. It takes over the pair's bytes.
func (p *plan) lend(tx store.Tx, keys *vault.Keys, logins pair) (l seal.Logins, sent []audit.Secret, err error) {
	values := secret.Set{}
	for _, name := range append(p.Rule.Secrets(), p.AdminSecret) {
		if _, done := values[name]; done || name == "" {
			continue
		}
		head, err := vault.Head(tx, name)
		if err == nil {
			values[name], err = keys.Read(tx, head)
		}
		if err != nil {
			values.Clear()
			logins.clear()
			return l, nil, fmt.Errorf("secret missing: %w", err)
		}
		sent = append(sent, audit.Secret{Name: name, Version: head.Number})
	}
	with := func(one login) seal.Credential {
		own := maps.Clone(values)
		own[p.Rule.Secret] = one.password
		if p.Rule.UserSecret != "" {
			own[p.Rule.UserSecret] = one.user
		}
		return p.Rule.Credential(own)
	}
	l = seal.Logins{Old: with(logins.old), New: with(logins.fresh)}
	l.Admin = seal.Credential{
		User: secret.New([]byte(p.AdminUser)), Password: values[p.AdminSecret], Certificate: l.Old.Certificate, Key: l.Old.Key,
	}
	if p.AdminSecret != p.Rule.Secret {
		values[p.Rule.Secret].Clear()
	}
	return l, append(sent, audit.Secret{Name: p.Rule.Secret}), nil
}
