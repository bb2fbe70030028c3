package registry

import (
	"strings"
	"time"

	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Rows in the meta table, each followed by a node's id.
const (
	// runRows have a digest of the run with which an ephemeral node last reported.
	runRows = "ephemeral/run/"
	// lapsedRows have a Lapsed.
	lapsedRows = "ephemeral/lapsed/"
)

// Lapsed is an ephemeral node that the hub has revoked for its silence. It may only have been cut off.
type Lapsed struct {
	// Node is its last record before that.
	Node *Node `json:"node"`
	// Run is a digest of what only the process that was then running knows.
	Run wire.Digest `json:"run"`
	At  time.Time   `json:"at"`
}

// RunOf is zero for a node that has not reported.
func RunOf(tx store.Tx, id wire.NodeID) (run wire.Digest) {
	copy(run[:], tx.In(store.Meta).Get([]byte(runRows+id)))
	return run
}

// PutRun stores what RunOf returns. It goes with the node's record.
func PutRun(tx store.Tx, id wire.NodeID, run wire.Digest) error {
	return tx.In(store.Meta).Put([]byte(runRows+id), run[:])
}

// PutLapsed keeps an active node's record, unless the node has never reported.
func PutLapsed(tx store.Tx, node *Node, at time.Time) error {
	run := RunOf(tx, node.ID)
	if run == (wire.Digest{}) {
		return nil
	}
	return tx.PutJSON(store.Meta, lapsedRows+string(node.ID), Lapsed{node, run, at})
}

// GetLapsed returns nil if there is none.
func GetLapsed(tx store.Tx, id wire.NodeID) (*Lapsed, error) {
	lapsed := new(Lapsed)
	if found, err := tx.GetJSON(store.Meta, lapsedRows+string(id), lapsed); !found || err != nil || lapsed.Node == nil {
		return nil, err
	}
	return lapsed, nil
}

// AllLapsed returns those that can be read.
func AllLapsed(tx store.Tx) (all []*Lapsed) {
	cursor := tx.In(store.Meta).Cursor()
	for key, _ := cursor.Seek([]byte(lapsedRows)); strings.HasPrefix(string(key), lapsedRows); key, _ = cursor.Next() {
		if lapsed, _ := GetLapsed(tx, wire.NodeID(key[len(lapsedRows):])); lapsed != nil {
			all = append(all, lapsed)
		}
	}
	return all
}

// AnyLapsed reports whether there is one.
func AnyLapsed(tx store.Tx) bool {
	key, _ := tx.In(store.Meta).Cursor().Seek([]byte(lapsedRows))
	return strings.HasPrefix(string(key), lapsedRows)
}

// DropLapsed deletes one.
func DropLapsed(tx store.Tx, id wire.NodeID) error {
	return tx.In(store.Meta).Delete([]byte(lapsedRows + id))
}

// DropLapsedWhere deletes some, and any that cannot be read. It returns the nodes of the former.
func DropLapsedWhere(tx store.Tx, doomed func(*Lapsed) bool) (dropped []*Node, _ error) {
	err := tx.DeleteWhere(store.Meta, lapsedRows, func(row string) bool {
		lapsed, err := GetLapsed(tx, wire.NodeID(strings.TrimPrefix(row, lapsedRows)))
		if err != nil || lapsed == nil {
			return true
		}
		if !doomed(lapsed) {
			return false
		}
		dropped = append(dropped, lapsed.Node)
		return true
	})
	return dropped, err
}
