package registry

import (
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Stored reads one node's record where no Registry is open, as on a standby. It is nil if there is none to be read.
func Stored(db *store.DB, id wire.NodeID) *Node {
	node, found := new(Node), false
	err := db.View(func(tx store.Tx) (err error) {
		found, err = tx.GetJSON(store.Nodes, string(id), node)
		return err
	})
	if err != nil || !found {
		return nil
	}
	return node
}
