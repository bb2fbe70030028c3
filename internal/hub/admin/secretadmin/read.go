package secretadmin

import (
	"errors"
	"fmt"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/admin/gate"
	"postern/internal/hub/audit"
	"postern/internal/hub/compare"
	"postern/internal/hub/config"
	"postern/internal/hub/exposure"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/secret"
)

// Get returns a value, once the read is in the audit log.
func (ad *Secrets) Get(caller Caller, ref api.Ref) (api.Plain, error) {
	return ad.getPart(caller, ref, (*vault.Keys).Read)
}

// Template returns that of a derived value, to a caller who may read the value and see its sources.
func (ad *Secrets) Template(caller Caller, ref api.Ref) (api.Plain, error) {
	return ad.getPart(caller, ref, func(keys *vault.Keys, tx store.Tx, v vault.Version) (secret.Value, error) {
		if !v.Origin.IsDerived() || v.Origin.Link {
			return secret.Value{}, api.CodeNotFound.Errorf("%s has no template", v.Name)
		}
		if !ad.ScopeOf(caller, config.See, config.Get).HasAll(v.Origin.Sources) {
			return secret.Value{}, gate.NeedsVerb(caller, config.See, "the secrets that the template names")
		}
		return keys.Template(tx, v)
	})
}

// noValueShown is the detail of a read that only compares.
const noValueShown = "no value is shown"

// performRead is Perform for a command that decrypts. It succeeds only once the row, which read completes, is in the audit log.
func (ad *Secrets) performRead(caller Caller, action string, secrets []string, read func(store.Tx, *vault.Keys, *audit.Act) error) error {
	return ad.Perform(caller, action, secrets, func(a audit.Act) error {
		return ad.Vault.With(func(keys *vault.Keys) error {
			a.Secrets = nil
			if err := ad.DB.View(func(tx store.Tx) error { return read(tx, keys, &a) }); err != nil {
				return err
			}
			if a.Detail == noValueShown {
				return ad.DB.Update(a.Record)
			}
			return ad.DB.Update(func(tx store.Tx) error { return exposure.RecordRead(tx, a) })
		})
	})
}

func (ad *Secrets) getPart(caller Caller, ref api.Ref, read func(*vault.Keys, store.Tx, vault.Version) (secret.Value, error)) (value api.Plain, err error) {
	err = ad.performRead(caller, "get", []string{ref.Name}, func(tx store.Tx, keys *vault.Keys, a *audit.Act) error {
		version, err := find(tx, ref)
		if err == nil {
			a.Secrets = []audit.Secret{{Name: version.Name, Version: version.Number}}
			value.Value, err = read(keys, tx, version)
		}
		return err
	})
	if err != nil {
		value.Clear()
	}
	return value, ad.suggestSecret(caller, err)
}

// Diff compares two folders or versions. Even that two values are equal is for those who may read both.
func (ad *Secrets) Diff(caller Caller, request api.DiffRequest) (comparison api.Comparison, err error) {
	sides := []string{request.A.Name, request.B.Name}
	err = ad.performRead(caller, "diff", sides, func(tx store.Tx, keys *vault.Keys, a *audit.Act) (err error) {
		comparison, err = compare.Diff(tx, keys, request)
		a.Secrets, a.Detail = []audit.Secret{audit.Secret(request.A), audit.Secret(request.B)}, noValueShown
		if shown := compare.Shown(comparison); shown != nil {
			a.Secrets, a.Detail = shown, "these values are shown"
		}
		return err
	})
	if err != nil {
		comparison.Clear()
	}
	return comparison, ad.suggestSecret(caller, err)
}

func find(tx store.Tx, ref api.Ref) (vault.Version, error) {
	if ref.Version == 0 {
		return vault.Head(tx, ref.Name)
	}
	return vault.Find(tx, ref.Name, ref.Version)
}

func (ad *Secrets) list(prefix string, sees access.Scope) ([]vault.Version, error) {
	listing := []vault.Version{}
	err := ad.DB.View(func(tx store.Tx) error {
		found, err := vault.List(tx, prefix)
		listing = append(listing, sees.TrimVersions(found)...)
		return err
	})
	return listing, err
}

// History returns every version of a secret. A locked hub can answer.
func (ad *Secrets) History(caller Caller, name string) (history []vault.Version, err error) {
	err = ad.Perform(caller, "history", []string{name}, func(audit.Act) error {
		return ad.DB.View(func(tx store.Tx) error {
			history, err = vault.History(tx, name)
			history = ad.ScopeOf(caller, config.See, config.Get).TrimVersions(history)
			return err
		})
	})
	return history, ad.suggestSecret(caller, err)
}

// suggestSecret adds the nearest name to a vault.NotFoundError.
func (ad *Secrets) suggestSecret(caller Caller, err error) error {
	missing, ok := errors.AsType[vault.NotFoundError](err)
	if !ok {
		return err
	}
	sees := ad.ScopeOf(caller, config.See, config.Get, config.Remove)
	if below, _ := ad.list(string(missing), sees); len(below) > 0 { // without a list, there is only no hint
		return api.CodeNotFound.Errorf("%s is a folder, and not a secret: `postern ls %[1]s` lists what is in it, and `rm` needs -r", string(missing))
	}
	var known []string
	_ = ad.DB.View(func(tx store.Tx) error {
		known = vault.Names(tx, ad.ScopeOf(caller, config.See, config.Get).Has)
		return nil
	})
	for _, name := range known {
		if names.Key(name) == string(missing) {
			return fmt.Errorf("%w; did you mean %s?", err, name) // the folder was left out
		}
	}
	return names.Suggest(err, string(missing), known)
}
