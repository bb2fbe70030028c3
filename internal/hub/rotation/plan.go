package rotation

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/audit"
	"postern/internal/hub/checkrule"
	"postern/internal/hub/config"
	"postern/internal/hub/steps"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// plan is a rotation's config with its check. A turn keeps a copy, and so can end without either. It is never changed.
type plan struct {
	config.Rotation
	Rule *checkrule.Rule `json:"rule"`
	// LacksCA says that the hub could not read the check's ca_file.
	LacksCA bool `json:"lacks_ca,omitempty"`
}

// changes lists the secrets that a turn gives new values.
func (p *plan) changes() []string {
	if p.Users == nil {
		return []string{p.Rule.Secret}
	}
	return []string{p.Rule.Secret, p.Rule.UserSecret}
}

// nodeWords is the nodes that may take its steps.
func (p *plan) nodeWords() []string {
	if p.From != nil {
		return p.From
	}
	return p.Rule.From
}

// onEachNode is for a check that reaches a server of its own on each node.
func (p *plan) onEachNode() bool {
	return p.Rule.Each && p.Rule.Probe.IsLocal() && p.From == nil && p.Addresses == nil && p.Commands == ""
}

// sameLogin reports whether a turn that began under p can go on under other.
func (p *plan) sameLogin(other *plan) bool {
	return other != nil && p.Rule.Probe.Kind == other.Rule.Probe.Kind && p.Commands == other.Commands &&
		p.Rule.User == other.Rule.User && p.Rule.UserSecret == other.Rule.UserSecret && slices.Equal(p.Users, other.Users)
}

func (p *plan) longestStep() time.Duration { return steps.Longest(time.Duration(p.Timeout)) }

// basis changes with all that might make a step work which has failed.
func (p *plan) basis(tx store.Tx) wire.Digest {
	text, _ := json.Marshal(p) // it has no value that could fail
	for _, name := range append(p.Rule.Secrets(), p.AdminSecret) {
		head, _ := vault.Head(tx, name) // not found is version 0
		text = fmt.Appendln(text, head.Number)
	}
	return sha256.Sum256(text)
}

// Configure puts the config's rotations in force, after its checks. A turn under way
// follows an edit. If its rotation is gone, it ends as it would have, or undoes what is not yet delivered.
func (rs *Rotations) Configure(cfg *config.Hub) error {
	lacksCA := map[string]bool{}
	for i := range cfg.Checks {
		lacksCA[cfg.Checks[i].Name] = cfg.Checks[i].Fault != nil
	}
	plans := make(map[string]*plan, len(cfg.Rotations))
	for _, r := range cfg.Rotations {
		rule, err := rs.Checks.Rule(r.Check)
		if err != nil {
			return err
		}
		plans[rule.Secret] = &plan{r, rule, lacksCA[r.Check]}
	}
	return rs.DB.Update(func(tx store.Tx) error {
		records := map[string]*record{}
		err := store.EachJSON(tx, store.Rotations, func(secret string, r *record) { records[secret] = r })
		for secret := range plans {
			if records[secret] == nil {
				records[secret] = new(record)
			}
		}
		for secret, r := range records {
			if err := r.follow(plans[secret]); err != nil {
				return err
			}
			err = errors.Join(err, rs.conform(tx, r, plans[secret]))
			if plans[secret] == nil && r.Turn == nil {
				delete(records, secret)
				err = errors.Join(err, tx.In(store.Rotations).Delete([]byte(secret)))
			} else {
				err = errors.Join(err, r.put(tx, secret))
			}
		}
		tx.OnCommit(func() { rs.install(plans, records) })
		return err
	})
}

// conform has a record follow its plan, which is nil if the config has none, and a restore.
func (rs *Rotations) conform(tx store.Tx, r *record, p *plan) (err error) {
	epoch := rs.Vault.Epoch()
	// The user that it was about to retire may be in use again by now.
	if r.Turn != nil && r.Turn.Epoch != epoch {
		err = r.drop(tx, audit.Hub, "the hub was restored or recovered")
	}
	if r.Asked != nil && (p == nil || r.Asked.Epoch != epoch) {
		r.dropRequest("the rotation was removed, or the hub restored or recovered, before it began")
	}
	switch {
	case p == nil:
	case p.Every == 0:
		r.Scheduled = time.Time{}
	case r.Scheduled.IsZero():
		r.Scheduled = audit.Now()
	}
	return err
}

// install makes the workers match what has been committed.
func (rs *Rotations) install(plans map[string]*plan, records map[string]*record) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	before := rs.workers
	rs.workers, rs.byName, rs.using = map[string]*worker{}, map[string]*worker{}, map[string][]*worker{}
	for secret, r := range records {
		w := before[secret]
		if delete(before, secret); w == nil {
			w = &worker{Rotations: rs, secret: secret, wake: backoff.NewSignal(), news: make(chan struct{})}
			// An earlier hub may have sent a step just before it stopped.
			if r.Turn != nil && r.Turn.changesServer() {
				w.quiet = rs.started.Add(r.Turn.Plan.longestStep())
			}
		}
		rs.workers[secret], w.plan = w, plans[secret]
		w.take(r)
		for _, p := range w.plans() {
			if p == w.plan || rs.byName[p.Name] == nil {
				rs.byName[p.Name] = w
			}
			for _, name := range append(p.Rule.Secrets(), p.AdminSecret) {
				rs.using[name] = append(rs.using[name], w)
			}
		}
	}
	for _, gone := range before {
		gone.plan = nil
		gone.take(new(record))
	}
	rs.configured.Raise()
}
