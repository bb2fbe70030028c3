package nodeserver

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"postern/internal/hub/audit"
	"postern/internal/hub/checks"
	"postern/internal/hub/fleet"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/seal"
	"postern/internal/secret"
	"postern/internal/wire"
)

const (
	// attemptBudget is how much of a reply attempts may fill, and
	// credentialBudget how much more their credentials may, besides the last.
	attemptBudget    = 640 << 10
	credentialBudget = 192 << 10
	// maxCredential is the most bytes in all the parts of a check's credential.
	maxCredential = 16 << 10
)

// lending is a check's credential, as the audit log last had it go to a node.
// Only a new one makes a row, so that checks do not grow the log.
type lending struct {
	revision uint64
	versions string
}

// loan is the audit row of a credential that goes to a node. Candidate values have no lending.
type loan struct {
	row audit.Row
	lending
	candidates []vault.ValueRef
}

// sealAttempts makes the attempts of a reply, and returns the audit rows that
// must be committed before it goes. It is the only place where a check's
// credential is read.
func (srv *Server) sealAttempts(tx store.Tx, keys *vault.Keys, node *registry.Node, p *plan) (loans []loan) {
	room := credentialBudget
	p.withdrawn = map[string]string{}
	for _, order := range p.orders {
		if room < 0 {
			p.withdrawn[order.Attempt] = checks.NoRoom
			continue
		}
		attempt := wire.Attempt{ID: order.Attempt, Rule: order.Rule.Name, Revision: order.Rule.Revision, Expiry: p.attemptExpiry, Probe: order.Rule.Probe}
		var sent []audit.Secret
		candidates, err := candidatesIn(tx, keys, order) // first, since sealing clears them
		if err == nil {
			sent, err = srv.sealAttempt(tx, keys, node, order, &attempt)
		}
		room -= max(0, len(attempt.Envelope)*4/3-200)
		if err != nil {
			p.withdrawn[order.Attempt] = wire.Printable(err.Error())
			continue
		}
		p.Attempts = append(p.Attempts, attempt)
		if len(sent) == 0 {
			continue
		}
		l := loan{nodeRow(node, "check", attempt.Rule), lending{revision: attempt.Revision}, candidates}
		l.row.Secrets = sent
		for _, s := range sent {
			l.versions += strconv.FormatUint(s.Version, 10) + " "
		}
		if len(order.Candidates) > 0 {
			l.row.Detail, l.lending = "candidate values", lending{}
		}
		loans = append(loans, l)
	}
	return append(loans, srv.sealSteps(tx, keys, node, p)...)
}

func (srv *Server) sealAttempt(tx store.Tx, keys *vault.Keys, node *registry.Node, order checks.Order, attempt *wire.Attempt) (sent []audit.Secret, err error) {
	rule := order.Rule
	if !rule.Entitles(node) {
		return nil, fmt.Errorf("%s is no longer in this check's `from` list", node.Name)
	}
	values := secret.Set{}
	defer values.Clear()
	for _, name := range rule.Secrets() {
		if candidate, found := order.Candidates[name]; found {
			values[name], sent = candidate, append(sent, audit.Secret{Name: name})
			continue
		}
		head, err := srv.versionFor(tx, node, order, name)
		if err == nil {
			values[name], err = keys.Read(tx, head)
		}
		if err != nil {
			return nil, fmt.Errorf("secret missing: %w", err)
		}
		sent = append(sent, audit.Secret{Name: name, Version: head.Number})
	}
	credential := rule.Credential(values)
	switch size := credential.Len(); {
	case size > maxCredential:
		return nil, errors.New("the credential is longer than 16 KiB")
	case size == 0:
		return sent, nil
	}
	return sent, seal.Attempt(attempt, node.Keys.Sealing, credential)
}

// candidatesIn stands for those of an order's candidates that its check logs in with.
func candidatesIn(tx store.Tx, keys *vault.Keys, order checks.Order) (refs []vault.ValueRef, err error) {
	for _, name := range order.Rule.Secrets() {
		if candidate, found := order.Candidates[name]; found {
			ref, failure := keys.RefOf(tx, name, candidate)
			refs, err = append(refs, ref), errors.Join(err, failure)
		}
	}
	return refs, err
}

// versionFor keeps a change that is queued, or is another wave's, out of the checks that prove a wave.
func (srv *Server) versionFor(tx store.Tx, node *registry.Node, order checks.Order, name string) (vault.Version, error) {
	if v, staged := srv.Fleet.VersionFor(node.ID, name); staged && order.AsOnNode && !v.Removed {
		return v, nil
	}
	return vault.Head(tx, name)
}

// unlogged returns the loans that the audit log lacks.
func (s *session) unlogged(loans []loan) []loan {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(loans), func(l loan) bool { return l.lending != lending{} && s.lent[l.row.Target] == l.lending })
}

// takeOrders adds a node's queued attempts to p, which may be nil.
func (srv *Server) takeOrders(node *registry.Node, r *round, p *plan) *plan {
	orders := srv.Checks.Take(node.ID, r.beat.CheckLevel, attemptBudget)
	steps := srv.takeSteps(node, r, p)
	if orders == nil && steps == nil {
		return p
	}
	if p == nil {
		p = &plan{Reply: wire.Reply{Run: r.beat.Run}}
	}
	life := wire.AttemptLife
	if p.Pushes != nil {
		life += wire.TransferTime(fleet.PushBudget)
	}
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	// The last reply may have crossed this beat, which then lacks its expiry.
	s.attemptExpiry = max(wire.MillisOf(r.nodeTime().Add(life)), r.beat.Spent+1, s.attemptExpiry+1)
	p.orders, p.steps, p.attemptExpiry = orders, steps, s.attemptExpiry
	return p
}

// settleOrders gives the board back the attempts that do not go out.
func (srv *Server) settleOrders(p *plan, sent bool) {
	srv.settleSteps(p, sent)
	for _, order := range p.orders {
		order.Candidates.Clear()
		if reason := p.withdrawn[order.Attempt]; reason != "" || !sent {
			srv.Checks.Withdraw(order.Attempt, reason)
		}
	}
}
