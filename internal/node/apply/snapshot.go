package apply

import (
	"context"
	"errors"
	"maps"
	"slices"

	"postern/internal/names"
	"postern/internal/node/config"
	"postern/internal/node/ledger"
	"postern/internal/wire"
)

// Snapshot is what a [Preview] starts from.
type Snapshot struct {
	ledger.Snapshot
	// Pending is, by target, values that have come and are not in force. A reload tries them again.
	Pending map[string]*ledger.Values `json:"pending,omitempty"`
	// Held is the targets for which the hub has newer values that lack an approval.
	Held map[string]*Hold `json:"held,omitempty"`
	// Awaits is, by target, the partner that keeps its pending values waiting.
	Awaits map[string]string `json:"awaits,omitempty"`
}

// Hold is why a target waits for an approval, and the config under which it does.
type Hold struct {
	Reason    string           `json:"reason"`
	Selectors []names.Selector `json:"selectors"`
	// RequireApproval is false if only the hub asks for the approval.
	RequireApproval bool `json:"require_approval,omitempty"`
}

// lastsUnder reports whether the target would still be held with c as its config.
func (h *Hold) lastsUnder(c *config.Target) bool {
	return h != nil && slices.Equal(h.Selectors, c.Secrets) && (*c.RequireApproval || !h.RequireApproval)
}

// withWaitsUnder turns pending values into a hold where they would go on waiting for a partner under cfg.
func (s Snapshot) withWaitsUnder(cfg *config.Node) Snapshot {
	pending, held := maps.Clone(s.Pending), map[string]*Hold{}
	maps.Copy(held, s.Held)
	for _, partners := range connected(cfg.Targets, func(c config.Target) []string { return sharedHooks(&c) }) {
		for _, c := range partners {
			isAwaited := func(other config.Target) bool {
				return other.Name == s.Awaits[c.Name] && (*other.RequireApproval || s.Held[other.Name].lastsUnder(&other))
			}
			if pending[c.Name].Cover(c.Secrets) && slices.ContainsFunc(partners, isAwaited) {
				held[c.Name] = &Hold{Reason: waitsForPartner(s.Awaits[c.Name]), Selectors: c.Secrets}
				delete(pending, c.Name)
			}
		}
	}
	s.Pending, s.Held = pending, held
	return s
}

// KeepValuesOf drops the values of all targets except those in force. The hub sends the others no changes.
func (s Snapshot) KeepValuesOf(inForce []config.Target) {
	for name, r := range s.Records {
		if !slices.ContainsFunc(inForce, func(c config.Target) bool { return c.Name == name }) {
			s.Records[name] = r.WithValues(nil)
		}
	}
}

// Snapshot is taken between two passes. A large envelope stays in its file, if the node's key can open it there.
func (e *Engine) Snapshot(ctx context.Context) (Snapshot, error) {
	return betweenPasses(ctx, e, func(ledger.Survey) (s Snapshot, err error) {
		s = e.copyTargets()
		portable := func(v *ledger.Values) *ledger.Values {
			if v == nil || v.OnDisk() {
				return v
			}
			inline, failed := e.ledger.Inline(v)
			err = errors.Join(err, failed)
			return inline
		}
		for name, r := range s.Records {
			s.Records[name] = r.WithValues(portable(r.Values))
		}
		for name, v := range s.Pending {
			s.Pending[name] = portable(v)
		}
		return s, err
	})
}

func (e *Engine) copyTargets() Snapshot {
	s := Snapshot{e.ledger.Snapshot(), map[string]*ledger.Values{}, map[string]*Hold{}, map[string]string{}}
	e.mu.Lock()
	defer e.mu.Unlock()
	s.KeepValuesOf(e.config.Targets)
	for _, t := range e.targets {
		if t.withheld.state == wire.Held || t.withheld.state == wire.Denied {
			s.Held[t.name] = &Hold{t.withheld.reason, t.config.Secrets, *t.config.RequireApproval}
		}
		if t.awaits != "" {
			s.Awaits[t.name] = t.awaits
		}
		if t.withheld.reason == config.WhyPaused { // the hub has other values for it
			s.Records[t.name] = t.record.WithValues(nil)
		}
		if t.inPlace != nil {
			s.Records[t.name] = t.inPlace
		}
		if t.next == nil || t.next == t.record.Values || t.lost != nil {
			continue
		}
		if t.inPlace == nil || t.next.Push.Stamp != t.inPlace.Stamp {
			s.Pending[t.name], s.Records[t.name] = t.next, t.inForce()
		}
	}
	return s
}
