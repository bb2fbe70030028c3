package exposure

import (
	"bytes"
	"errors"
	"maps"
	"slices"

	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Holder is a machine or a person. It is the key of the row with its number.
type Holder string

// Node is one enrolment, whatever it is called.
func Node(id wire.NodeID) Holder { return Holder("node\x00" + id) }

// User is a person, as the audit log names them.
func User(name string) Holder { return Holder("user\x00" + name) }

// The other rows of the table Holders.
const (
	// formerName, with a name and an id, says that the machine had that name until it was renamed or removed.
	formerName = "name\x00"
	// removed, with an id, has the last name of a removed node of which status still reminds.
	removed = "removed\x00"
	// dismissed, with an id, is a revoked node of which status does not remind.
	dismissed = "dismissed\x00"
)

// numberOf is 0 for one that has never had a value.
func numberOf(tx store.Tx, holder Holder) uint64 {
	return wire.Number(tx.In(store.Holders).Get([]byte(holder)))
}

// IsKnown reports whether the hub has any record of the holder.
func IsKnown(tx store.Tx, holder Holder) bool { return numberOf(tx, holder) != 0 }

// number gives a number to each holder that has none.
func number(tx store.Tx, holders []Holder) (map[Holder]uint64, error) {
	numbers := make(map[Holder]uint64, len(holders))
	for _, holder := range holders {
		numbers[holder] = 0
	}
	table := tx.In(store.Holders)
	for _, holder := range slices.Sorted(maps.Keys(numbers)) {
		if numbers[holder] = numberOf(tx, holder); numbers[holder] != 0 {
			continue
		}
		next, err := table.NextSequence()
		if err = errors.Join(err, table.Put([]byte(holder), wire.Integer(next))); err != nil {
			return nil, err
		}
		numbers[holder] = next
	}
	return numbers, nil
}

func eachRow(tx store.Tx, prefix string, visit func(rest string, row []byte)) {
	cursor := tx.In(store.Holders).Cursor()
	for key, row := cursor.Seek([]byte(prefix)); bytes.HasPrefix(key, []byte(prefix)); key, row = cursor.Next() {
		visit(string(key[len(prefix):]), row)
	}
}

// KeepNames lets the nodes be found by the names that they are about to lose.
func KeepNames(tx store.Tx, nodes []*registry.Node) (err error) {
	for _, node := range nodes {
		err = errors.Join(err, tx.In(store.Holders).Put([]byte(formerName+node.Name+"\x00"+string(node.ID)), []byte{1}))
	}
	return err
}

// NoteRemoval keeps the name of each node, and the reminder of what it has had.
func NoteRemoval(tx store.Tx, nodes []*registry.Node) error {
	table, err := tx.In(store.Holders), KeepNames(tx, nodes)
	for _, node := range nodes {
		if key := []byte(dismissed + node.ID); table.Get(key) != nil {
			err = errors.Join(err, table.Delete(key))
		} else if IsKnown(tx, Node(node.ID)) {
			err = errors.Join(err, table.Put([]byte(removed+node.ID), []byte(node.Name)))
		}
	}
	return err
}

// Dismiss ends the reminder of a node that is revoked or removed. What it has had stays on record.
func Dismiss(tx store.Tx, id wire.NodeID) error {
	if registry.Has(tx, id) {
		return tx.In(store.Holders).Put([]byte(dismissed+id), []byte{1})
	}
	return tx.In(store.Holders).Delete([]byte(removed + id))
}

// Machines returns all that have ever had this name, or the one with this id.
func Machines(tx store.Tx, nodes *registry.Registry, nameOrID string) []wire.NodeID {
	ids := nodes.Holders(nameOrID)
	eachRow(tx, formerName+nameOrID+"\x00", func(id string, _ []byte) { ids = append(ids, wire.NodeID(id)) })
	if id := wire.NodeID(nameOrID); nodes.Node(id) != nil || IsKnown(tx, Node(id)) {
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Departed is a node that was revoked or removed.
type Departed struct {
	ID   wire.NodeID
	Name string
}

// Undismissed lists the departed nodes that have had any value, and of which status may remind.
func Undismissed(tx store.Tx, nodes *registry.Registry) (departed []Departed) {
	table := tx.In(store.Holders)
	for _, node := range nodes.Nodes() {
		if !node.Active() && IsKnown(tx, Node(node.ID)) && table.Get([]byte(dismissed+node.ID)) == nil && registry.Has(tx, node.ID) {
			departed = append(departed, Departed{node.ID, node.Name})
		}
	}
	eachRow(tx, removed, func(id string, name []byte) { departed = append(departed, Departed{wire.NodeID(id), string(name)}) })
	return departed
}
