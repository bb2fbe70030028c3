package hub

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"postern/internal/hub/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/secret"
)

// revision is an edit of the vault, and what its caller will be told.
type revision struct {
	*vault.Edit
	tx     store.Tx
	keys   *vault.Keys
	dryRun bool
	result api.Edited
}

// set stores value, unless name already holds the same bytes.
func (r *revision) set(name string, value secret.Value) error {
	head, equal, err := r.Compare(name, value)
	if err != nil {
		return err
	}
	edited := api.EditedName{Name: name, Version: head.Number, Effect: api.Changed}
	switch {
	case equal:
		edited.Effect = api.Unchanged
	case head.Number == 0:
		edited.Effect = api.Created
	}
	if !equal && !r.dryRun {
		head, err = r.Add(name, value)
		edited.Version = head.Number
	}
	r.result.Secrets = append(r.result.Secrets, edited)
	return err
}

// edit commits one revision with its audit rows, and wakes the nodes that it concerns.
func (h *Hub) edit(a act, change func(*revision) error) (result api.Edited, err error) {
	err = h.vault.With(func(keys *vault.Keys) error {
		return h.db.Update(func(tx store.Tx) error {
			r := &revision{Edit: keys.Edit(tx, a.Actor), tx: tx, keys: keys}
			if err := change(r); err != nil {
				return err
			}
			result, result.Revision = r.result, vault.Revision(tx)
			// Even an edit that changes nothing tells its caller so, which is a read.
			a.Secrets, a.Detail = nil, "unchanged"
			for _, edited := range result.Secrets {
				if len(r.Made) == 0 || edited.Effect != api.Unchanged {
					a.Secrets = append(a.Secrets, audit.Secret{Name: edited.Name, Version: edited.Version})
				}
			}
			if r.dryRun {
				a.Detail = "dry run"
			}
			if len(r.Made) == 0 {
				return a.record(tx)
			}
			a.Detail = fmt.Sprint("revision ", result.Revision)
			return errors.Join(a.record(tx), h.publish(tx, changedNames(result)))
		})
	})
	return result, err
}

func changedNames(result api.Edited) (changed []string) {
	for _, edited := range result.Secrets {
		if edited.Effect != api.Unchanged {
			changed = append(changed, edited.Name)
		}
	}
	return changed
}

// publish brings the watches on the changed names up to date with tx.
func (h *Hub) publish(tx store.Tx, changed []string) error {
	h.mu.Lock()
	selectors := h.watching(changed)
	h.mu.Unlock()
	pending, err := resolve(tx, selectors)
	if err != nil {
		return err
	}
	h.mu.Lock()
	deliveries := h.prepay(pending)
	h.mu.Unlock()
	err = h.writeDeliveries(tx, deliveries)
	h.onCommit(tx, func() { h.install(pending) })
	tx.OnCommit(func() { h.checks.SecretsChanged(changed) })
	return err
}

// Set stores values as one revision.
func (h *Hub) Set(caller Caller, request api.SetRequest) (result api.Edited, err error) {
	secrets := slices.Sorted(maps.Keys(request.Values))
	err = h.perform(caller, "set", secrets, func(a act) error {
		if len(secrets) == 0 {
			return errors.New("there is nothing to store")
		}
		result, err = h.edit(a, func(r *revision) error {
			r.dryRun = request.DryRun
			for _, name := range secrets {
				if err := r.set(name, request.Values[name].Value); err != nil {
					return err
				}
				wipes := r.result.Secrets[len(r.result.Secrets)-1].Effect == api.Changed
				if request.Values[name].Len() == 0 && !request.AllowEmpty && (wipes || !request.AllowNewEmpty) {
					return fmt.Errorf("the value for %s is empty, so nothing was stored: pass --allow-empty if that is meant", name)
				}
			}
			return nil
		})
		return err
	})
	if request.DryRun {
		result.Targets, result.Checks = h.uses(changedNames(result)), h.checksUsing(changedNames(result))
	}
	return result, err
}

// Remove takes names out of use, as one revision.
func (h *Hub) Remove(caller Caller, request api.RemoveRequest) (result api.Edited, err error) {
	secrets := slices.Compact(slices.Sorted(slices.Values(request.Names)))
	err = h.perform(caller, "rm", secrets, func(a act) error {
		result, err = h.edit(a, func(r *revision) error {
			for _, name := range secrets {
				removal, err := r.Remove(name)
				if err != nil {
					return err
				}
				if users := h.users(name); len(users) > 0 && !request.Force {
					return fmt.Errorf("%s is in use by %s: pass --force to remove it anyway", name, summarise(users))
				}
				r.result.Secrets = append(r.result.Secrets, api.EditedName{Name: name, Version: removal.Number, Effect: api.Removed})
			}
			return nil
		})
		return err
	})
	return result, h.suggestSecret(err)
}

// Rollback makes an earlier value current again, as a new version.
func (h *Hub) Rollback(caller Caller, ref api.Ref) (result api.Edited, err error) {
	err = h.perform(caller, "rollback", []string{ref.Name}, func(a act) error {
		result, err = h.edit(a, func(r *revision) error {
			earlier, err := findEarlier(r.tx, ref)
			if err != nil {
				return err
			}
			value, err := r.keys.Read(r.tx, earlier)
			if err != nil {
				return err
			}
			defer value.Clear()
			return r.set(ref.Name, value)
		})
		return err
	})
	return result, h.suggestSecret(err)
}

// findEarlier returns the given version, or else the last value before the newest.
func findEarlier(tx store.Tx, ref api.Ref) (vault.Version, error) {
	if ref.Version != 0 {
		return vault.Find(tx, ref.Name, ref.Version)
	}
	history, err := vault.History(tx, ref.Name)
	if err != nil {
		return vault.Version{}, err
	}
	for _, v := range slices.Backward(history[:len(history)-1]) {
		if !v.Removed {
			return v, nil
		}
	}
	return vault.Version{}, fmt.Errorf("%s has no earlier version", ref.Name)
}
