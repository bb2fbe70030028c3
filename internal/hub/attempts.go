package hub

import (
	"errors"
	"fmt"
	"slices"

	"postern/internal/hub/audit"
	"postern/internal/hub/checks"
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
	// maxCredential is the most bytes in a check's user and password together.
	maxCredential = 16 << 10
)

// checkFleet is the hub as checks.Fleet.
type checkFleet struct{ *Hub }

func (h checkFleet) Online(id wire.NodeID) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.session(id).online()
}

func (h checkFleet) Wake(id wire.NodeID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.session(id).wake()
}

func (h checkFleet) Idle() (reason string) {
	switch err := h.sending(); {
	case errors.Is(err, errUnconfirmed):
		return checks.HubUnconfirmed
	case err != nil:
		return checks.HubLocked
	}
	return ""
}

// lending is a check's credential, as the audit log last had it go to a node.
// Only a new one makes a row, so that checks do not grow the log.
type lending struct {
	revision uint64
	versions [2]uint64
}

// sealAttempts makes the attempts of a reply, and returns the audit rows that
// must be committed before it goes. It is the only place where a check's
// credential is read.
func (p *plan) sealAttempts(tx store.Tx, keys *vault.Keys, node *registry.Node) (rows []delivery) {
	room := credentialBudget
	p.withdrawn = map[string]string{}
	for _, order := range p.orders {
		if room < 0 {
			p.withdrawn[order.Attempt] = checks.NoRoom
			continue
		}
		attempt := wire.Attempt{ID: order.Attempt, Rule: order.Rule.Name, Revision: order.Rule.Revision, Expiry: p.attemptExpiry, Probe: order.Rule.Probe}
		sent, err := sealAttempt(tx, keys, node, order, &attempt)
		room -= max(0, len(attempt.Envelope)*4/3-200)
		if err != nil {
			p.withdrawn[order.Attempt] = wire.Printable(err.Error())
			continue
		}
		if p.Attempts = append(p.Attempts, attempt); len(sent) == 0 {
			continue
		}
		row := delivery{node: node.ID, row: audit.Row{Actor: nodeActor(node), Action: "check", Node: node.Name, Target: attempt.Rule, Secrets: sent}}
		row.lending.revision = attempt.Revision
		for i, s := range sent {
			row.lending.versions[i] = s.Version
		}
		if len(order.Candidates) > 0 {
			row.row.Detail, row.lending = "candidate values", lending{}
		}
		rows = append(rows, row)
	}
	return rows
}

func sealAttempt(tx store.Tx, keys *vault.Keys, node *registry.Node, order checks.Order, attempt *wire.Attempt) (sent []audit.Secret, err error) {
	rule := order.Rule
	if !rule.Entitles(node) {
		return nil, errors.New("the node no longer matches from")
	}
	values := secret.Set{}
	defer values.Clear()
	for _, name := range rule.Secrets() {
		if candidate, found := order.Candidates[name]; found {
			values[name], sent = candidate, append(sent, audit.Secret{Name: name})
			continue
		}
		head, err := vault.Head(tx, name)
		if err == nil {
			values[name], err = keys.Read(tx, head)
		}
		if err != nil {
			return nil, fmt.Errorf("secret missing: %w", err)
		}
		sent = append(sent, audit.Secret{Name: name, Version: head.Number})
	}
	user, password := values[rule.UserSecret], values[rule.Secret]
	if rule.User != "" {
		user = secret.New([]byte(rule.User))
	}
	switch size := user.Len() + password.Len(); {
	case size > maxCredential:
		return nil, errors.New("the credential is longer than 16 KiB")
	case size == 0:
		return sent, nil
	}
	return sent, seal.Attempt(attempt, node.Keys.Sealing, user, password)
}

// unlogged returns the lendings that the audit log lacks.
func (h *Hub) unlogged(s *session, lendings []delivery) []delivery {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(lendings, func(d delivery) bool { return d.lending != lending{} && s.lent[d.row.Target] == d.lending })
}

// takeOrders adds a node's queued attempts to p, which may be nil.
func (h *Hub) takeOrders(node *registry.Node, r *round, p *plan) *plan {
	orders := h.checks.Take(node.ID, attemptBudget)
	if orders == nil {
		return p
	}
	if p == nil {
		p = &plan{Reply: wire.Reply{Run: r.beat.Run}}
	}
	life := wire.AttemptLife
	if p.Pushes != nil {
		life += wire.TransferTime(pushBudget)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	s := r.session
	// The last reply may have crossed this beat, which then lacks its expiry.
	s.attemptExpiry = max(wire.MillisOf(r.nodeTime().Add(life)), r.beat.Spent+1, s.attemptExpiry+1)
	p.orders, p.attemptExpiry = orders, s.attemptExpiry
	return p
}

// settleOrders gives the board back the attempts that do not go out.
func (h *Hub) settleOrders(p *plan, sent bool) {
	for _, order := range p.orders {
		order.Candidates.Clear()
		if reason := p.withdrawn[order.Attempt]; reason != "" || !sent {
			h.checks.Withdraw(order.Attempt, reason)
		}
	}
}
