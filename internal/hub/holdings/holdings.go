// Package holdings stores the facts from which the fleet knows what each target
// holds: the nodes' reports, and the lists of versions that were sent to them.
package holdings

import (
	"errors"
	"slices"

	"postern/internal/hub/exposure"
	"postern/internal/hub/fleet"
	"postern/internal/hub/lists"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/wire"
)

// Resolve returns what the selectors match in the vault, as tx has it.
func Resolve(tx store.Tx, selectors []names.Selector) (fleet.Delta, error) {
	d := fleet.Delta{Revision: vault.Revision(tx), Selections: make(map[names.Selector]*lists.Selection, len(selectors))}
	for _, selector := range selectors {
		versions, err := vault.Select(tx, selector, wire.MaxTargetValues+1)
		if err != nil {
			return d, err
		}
		folder, wildcard := selector.Split()
		d.Selections[selector] = lists.NewSelection(selector, versions, len(versions) == 0 && wildcard && vault.WasUsed(tx, folder))
	}
	return d, nil
}

// SaveReport stores a report that the fleet has proposed, and has it accepted on commit.
func SaveReport(tx store.Tx, f *fleet.Fleet, id wire.NodeID, report *fleet.Report, unresolved []names.Selector) error {
	resolved, err := Resolve(tx, unresolved)
	tx.OnCommit(func() { f.Accept(id, report, resolved) })
	return errors.Join(err, tx.PutJSON(store.Observations, string(id), report), assumeSent(tx, id, report))
}

// assumeSent has a node know the present values of the files that it got after the backup from which the hub was restored.
func assumeSent(tx store.Tx, id wire.NodeID, report *fleet.Report) error {
	var selectors []names.Selector
	for _, t := range report.Targets {
		if slices.Contains(report.SinceBackup, t.Name) {
			selectors = append(selectors, t.Selectors...)
		}
	}
	resolved, err := Resolve(tx, selectors)
	var exposed exposure.Record
	for selector, selection := range resolved.Selections {
		exposed.GiveSelection(selection, exposure.Node(id))
		err = errors.Join(err, exposure.NoteReach(tx, string(selector), exposure.Node(id)))
	}
	return errors.Join(err, exposed.Store(tx))
}

// Load gives a new fleet, which has its members, all else that is stored of them.
func Load(tx store.Tx, f *fleet.Fleet, ids []wire.NodeID) error {
	shelf := newShelf(tx)
	for _, id := range ids {
		report := new(fleet.Report)
		found, err := tx.GetJSON(store.Observations, string(id), report)
		if err != nil {
			return err
		}
		var sent []*lists.List
		for _, hash := range sentTo(tx, id) {
			// Without its record, what a target holds is unknown: no reason for the hub not to start.
			if list := shelf.list(hash); list != nil {
				sent = append(sent, list)
			}
		}
		if found {
			f.Restore(id, report, sent)
		}
	}
	all, err := Resolve(tx, f.Watched())
	if err == nil {
		all.Purged, err = vault.Purges(tx)
	}
	f.Apply(all)
	return err
}

// Forget deletes the rows of nodes that are removed. The next sweep deletes the manifests that only they were sent.
func Forget(tx store.Tx, ids []wire.NodeID) error {
	_, err := tx.In(store.Manifests).NextSequence()
	for _, id := range ids {
		err = errors.Join(err, tx.In(store.Observations).Delete([]byte(id)), tx.In(store.Sent).Delete([]byte(id)),
			tx.DeleteWhere(store.Received, string(receivedKey(id, "")), func(string) bool { return true }))
	}
	return err
}
