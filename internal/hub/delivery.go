package hub

import (
	"bytes"
	"errors"
	"slices"

	"postern/internal/hub/audit"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// delivery is the audit row of a push. It is committed before the push is
// made, so a row means that the node may have the values.
type delivery struct {
	node     wire.NodeID
	row      audit.Row
	target   *target // nil unless values go to one
	revision uint64
	prepaid  bool
	lending  lending // zero unless a check's credential goes
}

func nodeActor(node *registry.Node) string { return "node:" + node.Name }

func (t *target) unlogged(v vault.Version) bool { return v.Revision > t.logged }

// newDelivery lists the versions that are new to t, or all if it is sent the
// same again. It needs h.mu.
func newDelivery(node *registry.Node, t *target, versions []vault.Version, revision uint64) delivery {
	row := audit.Row{Actor: nodeActor(node), Action: "deliver", Node: node.Name, Target: t.Name}
	again := !slices.ContainsFunc(versions, t.unlogged)
	for _, v := range versions {
		if again || t.unlogged(v) {
			row.Secrets = append(row.Secrets, audit.Secret{Name: v.Name, Version: v.Number})
		}
	}
	return delivery{node: node.ID, row: row, target: t, revision: revision}
}

func refusedDelivery(node *registry.Node, t *target, reason string) delivery {
	return delivery{node: node.ID, row: audit.Row{Actor: nodeActor(node), Action: "deliver", Node: node.Name, Target: t.Name, Refused: reason}}
}

// prepay returns the rows of the pushes that pending is about to cause to
// nodes that are online. Written with the change itself, they save each push
// a commit. It needs h.mu.
func (h *Hub) prepay(pending resolution) (deliveries []delivery) {
	if h.revision+1 != pending.revision {
		return nil // an earlier change shares this transaction, and the watches lack it
	}
	h.eachUser(pending.selectors(), func(s *session, t *target) {
		node := h.registry.Node(s.id)
		if !s.online() || !node.Active() {
			return
		}
		o := h.offerFor(node, t, pending.selections)
		if versions := o.versions(); o.state == "" && o.staged == nil && slices.ContainsFunc(versions, t.unlogged) {
			d := newDelivery(node, t, versions, pending.revision)
			d.prepaid = true
			deliveries = append(deliveries, d)
			s.poll.Raise() // so that its TLS handshake overlaps the commit
		}
	})
	return deliveries
}

func (h *Hub) logDeliveries(s *session, deliveries []delivery) error {
	if len(deliveries) == 0 {
		return nil
	}
	return h.db.Update(func(tx store.Tx) error {
		return errors.Join(h.writeDeliveries(tx, deliveries), h.saveMark(tx, s))
	})
}

func (h *Hub) writeDeliveries(tx store.Tx, deliveries []delivery) error {
	var keys [][]byte
	for _, d := range deliveries {
		if err := audit.Append(tx, d.row); err != nil {
			return err
		}
		for _, sent := range d.row.Secrets {
			keys = append(keys, receivedKey(d.node, sent.Name))
		}
	}
	// bbolt splits a page only as it commits, so in any other order this takes quadratic time.
	slices.SortFunc(keys, bytes.Compare)
	received := tx.In(store.Received)
	for _, key := range keys {
		if received.Get(key) == nil {
			if err := received.Put(key, []byte{1}); err != nil {
				return err
			}
		}
	}
	h.onCommit(tx, func() {
		for _, d := range deliveries {
			if t := d.target; t != nil && d.revision > t.logged {
				t.logged, t.prepaid = d.revision, d.prepaid
			}
			if d.lending != (lending{}) {
				h.session(d.node).lent[d.row.Target] = d.lending
			}
		}
	})
	return nil
}

func receivedKey(node wire.NodeID, name string) []byte { return []byte(string(node) + "/" + name) }

// received lists the first limit secrets in the scope that were ever sent to a
// node of this name, so also to the machines that it has replaced.
func (h *Hub) received(name string, sees scope, limit int) (secrets []string, more bool, err error) {
	secrets = []string{}
	holders := h.registry.Holders(name)
	err = h.db.View(func(tx store.Tx) error {
		for _, holder := range holders {
			prefix, cursor, before := receivedKey(holder, ""), tx.In(store.Received).Cursor(), len(secrets)
			for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix) && len(secrets)-before <= limit; key, _ = cursor.Next() {
				if secret := string(key[len(prefix):]); sees.has(secret) {
					secrets = append(secrets, secret)
				}
			}
		}
		return nil
	})
	slices.Sort(secrets)
	secrets = slices.Compact(secrets)
	return secrets[:min(len(secrets), limit)], len(secrets) > limit, err
}
