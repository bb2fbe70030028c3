package hub

import (
	"errors"

	"postern/internal/hub/exposure"
	"postern/internal/hub/holdings"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// forgetNodes has each part drop what it keeps of nodes, in the transaction that removes them.
// Only their names and the record of which values they have had stay.
func (h *Hub) forgetNodes(tx store.Tx, nodes []*registry.Node) error {
	ids := make([]wire.NodeID, len(nodes))
	for i, node := range nodes {
		ids[i] = node.ID
	}
	tx.OnCommit(func() {
		h.Checks.Forget(nodes)
		h.Fleet.Forget(ids)
		h.forgotten.Add(int64(len(ids)))
		h.Members.PinsMoved.Raise()
	})
	return errors.Join(exposure.NoteRemoval(tx, nodes), holdings.Forget(tx, ids), h.Uploads.Forget(tx, ids), h.Server.Forget(tx, ids))
}

// shrink gives back the pages of many removed nodes, which every backup would otherwise carry.
func (h *Hub) shrink() error {
	const many = 100
	if h.forgotten.Load() < many {
		return nil
	}
	h.forgotten.Store(0)
	return h.DB.CompactIfSparse()
}
