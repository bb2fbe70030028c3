package hub

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"postern/internal/hub/api"
	"postern/internal/hub/config"
	"postern/internal/hub/rollout"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// viewRollouts needs h.mu.
func (h *Hub) viewRollouts(sees scope) []api.Rollout {
	views := []api.Rollout{}
	for _, prefix := range slices.Sorted(maps.Keys(h.stagings)) {
		s := h.stagings[prefix]
		if !sees.has(prefix) {
			continue
		}
		view := api.Rollout{
			Prefix: prefix, State: s.Phase, Reason: s.Reason, Started: s.Started, Revision: s.Revision,
			Wave: min(s.Wave+1, len(s.Plan.Waves)), Waves: len(s.Plan.Waves), Released: len(s.released), Secrets: slices.Sorted(maps.Keys(s.Previous)),
		}
		if s.Phase == rollout.Running {
			if view.Reason = s.progress; s.paused {
				view.State = rollout.Paused
			}
		}
		members := map[*session]bool{}
		h.eachMember(s, func(member *session, _ *target) { members[member] = true })
		view.Nodes = len(members)
		views = append(views, view)
	}
	return views
}

// ListRollouts reports each prefix's latest rollout.
func (h *Hub) ListRollouts(caller Caller, _ none) ([]api.Rollout, error) {
	sees, err := h.authorise(caller, "rollouts", config.See)
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.viewRollouts(sees), err
}

func openRollout(tx store.Tx, prefix string) (state rollout.State, err error) {
	if _, err = tx.GetJSON(store.Rollouts, prefix, &state); err == nil && !state.Open() {
		err = fmt.Errorf("no rollout of %s is in progress: see `postern rollout status`", prefix)
	}
	return state, err
}

// ResumeRollout tries the present wave again, under the present config and
// without its nodes that are offline. After a revert that is the first wave.
func (h *Hub) ResumeRollout(caller Caller, prefix string) (none, error) {
	prefix = strings.TrimSuffix(prefix, "/")
	return none{}, h.perform(caller, "resume", []string{prefix}, func(a act) error {
		return h.db.Update(func(tx store.Tx) error {
			state, err := openRollout(tx, prefix)
			if err != nil {
				return err
			}
			for _, plan := range h.config.Load().Rollouts {
				if plan.Prefix == prefix {
					state.Plan = plan
				}
			}
			state.Phase, state.Reason = rollout.Running, ""
			state.Trying = slices.DeleteFunc(state.Trying, func(id wire.NodeID) bool { return !checkFleet{h}.Online(id) || !h.registry.Node(id).Active() })
			h.onCommit(tx, func() {
				for _, id := range slices.Concat(state.Passed, state.Trying) {
					_, _ = h.retry(h.registry.Node(id), []string{""}) // fails only for a target that is named
				}
			})
			return h.saveRollout(tx, a.Actor, state, "resumed")
		})
	})
}

// AbortRollout puts the previous values back in the vault, as a new revision for every node.
func (h *Hub) AbortRollout(caller Caller, prefix string) (result api.Edited, err error) {
	prefix = strings.TrimSuffix(prefix, "/")
	err = h.perform(caller, "abort", []string{prefix}, func(a act) error {
		result, err = h.edit(a, func(r *revision) error {
			state, err := openRollout(r.tx, prefix)
			r.unstaged = true
			for _, name := range slices.Sorted(maps.Keys(state.Previous)) {
				if err == nil {
					err = r.restore(name, state.Previous[name])
				}
			}
			return err
		})
		return err
	})
	return result, err
}

// restore makes an earlier version current again. Version 0 is not to be set.
func (r *revision) restore(name string, number uint64) error {
	if number == 0 {
		if _, err := vault.Head(r.tx, name); err != nil {
			r.result.Secrets = append(r.result.Secrets, api.EditedName{Name: name, Effect: api.Unchanged})
			return nil
		}
		return r.remove(name)
	}
	earlier, err := vault.Find(r.tx, name, number)
	if err != nil {
		return err
	}
	value, err := r.keys.Read(r.tx, earlier)
	if err != nil {
		return err
	}
	defer value.Clear()
	return r.set(name, value)
}
