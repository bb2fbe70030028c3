package holdings

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"postern/internal/hub/audit"
	"postern/internal/hub/exposure"
	"postern/internal/hub/fleet"
	"postern/internal/hub/lists"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

func sentTo(tx store.Tx, id wire.NodeID) []wire.Digest {
	return splitDigests(tx.In(store.Sent).Get([]byte(id)))
}

// Lent is an audit row for something that goes to a node.
type Lent struct {
	Node wire.NodeID
	audit.Row
	// Candidates stand for those of its secrets that have no version yet.
	Candidates []vault.ValueRef
}

// RecordSendings stores and audits lists before they go, so a row means that the node may have the values.
func RecordSendings(tx store.Tx, f *fleet.Fleet, sendings ...fleet.Sending) (err error) {
	sendings = slices.DeleteFunc(slices.Clone(sendings), func(s fleet.Sending) bool { return s.Deliveries == nil })
	slices.SortFunc(sendings, func(a, b fleet.Sending) int { return cmp.Compare(a.Node, b.Node) })
	var rows []Lent
	var exposed exposure.Record
	for _, s := range sendings {
		for _, d := range s.Deliveries {
			rows = append(rows, Lent{Node: s.Node, Row: deliveryRow(s.NodeName, d)})
			for _, part := range d.List.Parts {
				exposed.GiveSelection(part, exposure.Node(s.Node))
			}
			err = errors.Join(err, putManifest(tx, d.List))
		}
		kept := fleet.Keep(s, sentTo(tx, s.Node), func(hash wire.Digest) wire.Digest { return hash }, (*lists.List).Stamp)
		err = errors.Join(err, tx.In(store.Sent).Put([]byte(s.Node), joinDigests(kept)))
	}
	tx.OnCommit(func() { f.Sent(sendings) })
	return errors.Join(err, auditReceived(tx, rows), exposed.Store(tx))
}

// deliveryRow lists the versions that are new to the target, or all if none is.
func deliveryRow(node string, d fleet.Delivery) audit.Row {
	row := audit.Row{Actor: audit.NodeActor(node), Action: "deliver", Node: node, Target: d.Target}
	versions := d.New
	if versions == nil {
		versions = d.List.Versions()
	}
	for _, v := range versions {
		row.Secrets = append(row.Secrets, audit.Secret{Name: v.Name, Version: v.Number})
	}
	return row
}

// Audit appends rows, and notes that their nodes have had those values.
func Audit(tx store.Tx, rows []Lent) error {
	var exposed exposure.Record
	for _, row := range rows {
		exposed.Give(append(exposure.RefsIn(row.Secrets), row.Candidates...), exposure.Node(row.Node))
	}
	return errors.Join(auditReceived(tx, rows), exposed.Store(tx))
}

// auditReceived appends rows, and notes the names that their nodes have received.
func auditReceived(tx store.Tx, rows []Lent) error {
	var keys [][]byte
	for _, row := range rows {
		if err := audit.Append(tx, row.Row); err != nil {
			return err
		}
		for _, sent := range row.Secrets {
			keys = append(keys, receivedKey(row.Node, sent.Name))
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
	return nil
}

func receivedKey(node wire.NodeID, name string) []byte { return []byte(string(node) + "/" + name) }

// Received lists the first limit wanted secrets that were ever sent to any of the nodes.
func Received(tx store.Tx, nodes []wire.NodeID, wanted func(name string) bool, limit int) (secrets []string, more bool) {
	secrets = []string{}
	for _, node := range nodes {
		prefix, cursor, before := receivedKey(node, ""), tx.In(store.Received).Cursor(), len(secrets)
		for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix) && len(secrets)-before <= limit; key, _ = cursor.Next() {
			if secret := string(key[len(prefix):]); wanted(secret) {
				secrets = append(secrets, secret)
			}
		}
	}
	slices.Sort(secrets)
	secrets = slices.Compact(secrets)
	return secrets[:min(len(secrets), limit)], len(secrets) > limit
}
