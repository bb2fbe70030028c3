package exposure

import (
	"errors"
	"slices"
	"strings"
	"time"

	"postern/internal/hub/audit"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

// Where the hub has no exact record, it assumes the worst.

// upgradedRow, in the meta table, says that Upgrade has done its work.
const upgradedRow = "exposure-upgraded"

// Upgrade fills the records once, in a database from before they were kept. received lists the names that a
// node was ever sent, and it is taken to have had each of their versions. The audit log tells the rest.
func Upgrade(tx store.Tx, nodes []*registry.Node, received func(*registry.Node) []string) error {
	if tx.In(store.Meta).Get([]byte(upgradedRow)) != nil {
		return nil
	}
	var r Record
	if err := r.giveAudited(tx, nodes); err != nil {
		return err
	}
	sentTo := map[string][]*registry.Node{}
	for _, node := range nodes {
		for _, name := range received(node) {
			sentTo[name] = append(sentTo[name], node)
		}
	}
	for name, receivers := range sentTo {
		r.giveHistory(tx, name, receivers)
	}
	return errors.Join(r.Store(tx), tx.PutJSON(store.Meta, upgradedRow, true))
}

// giveHistory leaves out the versions from after a node was revoked, which it cannot have been sent.
func (r *Record) giveHistory(tx store.Tx, name string, nodes []*registry.Node) {
	history, _ := vault.History(tx, name) // a damaged one is reported when it is used
	var active []Holder
	for _, node := range nodes {
		if node.Active() {
			active = append(active, Node(node.ID))
			continue
		}
		// A candidate goes to a node a little before it is stored.
		const verifying = 5 * time.Minute
		isLater := func(v vault.Version) bool { return v.Time.After(node.Revoked.Add(verifying)) }
		r.Give(RefsTo(slices.DeleteFunc(slices.Clone(history), isLater)), Node(node.ID))
	}
	if active != nil {
		r.Give(RefsTo(history), active...)
	}
}

// giveAudited takes from the audit log what people have read and set, and what nodes have uploaded.
func (r *Record) giveAudited(tx store.Tx, nodes []*registry.Node) error {
	const stride = 1000
	named := map[string][]Holder{}
	for _, node := range nodes {
		named[node.Name] = append(named[node.Name], Node(node.ID))
	}
	cut, err := audit.CutOf(tx)
	last := audit.Last(tx)
	for first := cut.Seq + 1; first <= last && err == nil; first += stride {
		// A damaged row is reported by `audit verify`, and must not keep the hub from starting.
		rows, _ := audit.Read(tx, first, min(last, first+stride-1), audit.Filter{})
		for _, row := range rows {
			switch refs := RefsIn(row.Secrets); {
			case row.Refused != "" || refs == nil:
			case row.Action == "upload" || row.Action == "pull":
				r.Give(refs, named[row.Node]...)
			case row.Actor == audit.Hub || strings.HasPrefix(row.Actor, audit.NodeActor("")):
			case row.Action == "set" || row.Action == "rollback":
				r.Give(refs, User(row.Actor))
			case slices.Contains([]string{"get", "export", "run", "diff"}, row.Action):
				r.giveRead(row.AuditRow, row.Time)
			}
		}
	}
	return err
}
