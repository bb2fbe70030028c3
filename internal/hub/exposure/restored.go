package exposure

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"

	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/wire"
)

// A backup lacks what was sent after it: values that it has, and newer ones that the operator will store again.

const (
	// restoredRow, in the meta table, has the epoch for which AfterRestore has done its work.
	restoredRow = "exposure-epoch"
	// reached, in the table Holders and with a prefix or a selector, has the
	// nodes that may have been sent such secrets between the last backup and its restore.
	reached = "reached\x00"
)

// AfterRestore has each node of a backup know the present values that it may have been sent since. reach
// lists the prefixes and names that a node can be sent. It does so once for each restore, which begins an epoch.
func AfterRestore(tx store.Tx, v *vault.Vault, nodes []*registry.Node, reach func(*registry.Node) []string) error {
	epoch := wire.Integer(v.Epoch())
	if !v.Unconfirmed() || bytes.Equal(tx.In(store.Meta).Get([]byte(restoredRow)), epoch) {
		return nil
	}
	reachedBy := map[string][]Holder{}
	for _, node := range nodes {
		if !node.Active() {
			continue
		}
		for _, prefix := range reach(node) {
			reachedBy[prefix] = append(reachedBy[prefix], Node(node.ID))
		}
	}
	var r Record
	err := tx.DeleteWhere(store.Holders, reached, func(string) bool { return true })
	for _, prefix := range slices.Sorted(maps.Keys(reachedBy)) {
		heads, _ := vault.List(tx, prefix) // a damaged row is reported when it is used
		r.Give(RefsTo(heads), reachedBy[prefix]...)
		err = errors.Join(err, NoteReach(tx, prefix, reachedBy[prefix]...))
	}
	return errors.Join(err, r.Store(tx), tx.In(store.Meta).Put([]byte(restoredRow), epoch))
}

// NoteReach records that, since the backup, the nodes may have been sent what a prefix or a selector covers.
func NoteReach(tx store.Tx, covering string, nodes ...Holder) error {
	numbers, err := number(tx, nodes)
	if err != nil {
		return err
	}
	before, err := reachOf(tx, covering)
	after := before.union(setOf(slices.Collect(maps.Values(numbers))...))
	if err != nil || slices.Equal(before, after) {
		return err
	}
	return tx.In(store.Holders).Put([]byte(reached+covering), after.encode())
}

func reachOf(tx store.Tx, covering string) (set, error) {
	nodes, err := decodeSet(tx.In(store.Holders).Get([]byte(reached + covering)))
	if err != nil {
		return nil, store.Damaged(store.Holders, err)
	}
	return nodes, nil
}

// RecordRecovered takes values for ones that the backup lacked. So each node that could be sent them since has had them.
func RecordRecovered(tx store.Tx, refs []vault.ValueRef) error {
	covered := map[string][]vault.ValueRef{}
	for _, ref := range refs {
		folder := string(names.SelectorsOf(ref.Name())[1])
		covered[folder] = append(covered[folder], ref)
		for prefix := ref.Name(); prefix != ""; prefix = prefix[:max(0, strings.LastIndexByte(prefix, '/'))] {
			covered[prefix] = append(covered[prefix], ref)
		}
	}
	var r Record
	for covering, refs := range covered {
		nodes, err := reachOf(tx, covering)
		if err != nil {
			return err
		}
		if nodes != nil {
			r.gifts = append(r.gifts, &gift{refs: refs, numbered: nodes})
		}
	}
	return r.Store(tx)
}
