// Package registry knows the fleet: nodes and open invites.
//
// A change is committed to hub.db with its audit row, and nodes.json is then
// rewritten. Where the two differ hub.db decides, so neither a crash between
// them nor an edit of the file can undo a revocation or add a grant.
package registry

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"postern/internal/durable"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Registry is safe for concurrent use.
type Registry struct {
	// OnChange is given each record that is committed, before the next transaction begins. It must not block.
	OnChange func(*Node)

	dir *durable.Dir
	db  *store.DB
	log *slog.Logger

	// changing lets one change at a time decide, commit and write the file.
	changing sync.Mutex
	written  uint64 // the generation in nodes.json
	later    *time.Timer

	mu         sync.RWMutex
	history    string
	generation uint64
	nodes      map[wire.NodeID]*Node
	named      map[string]*Node         // the active one, or else the last revoked
	ordered    []wire.NodeID            // by name
	holders    map[string][]wire.NodeID // every node that has had the name
	invites    map[wire.Digest]*Invite
	invited    map[string]*Invite // by name
}

// Open loads the registry, or starts an empty one.
func Open(dir *durable.Dir, db *store.DB, log *slog.Logger) (*Registry, error) {
	r := &Registry{
		OnChange: func(*Node) {}, dir: dir, db: db, log: log,
		nodes: map[wire.NodeID]*Node{}, named: map[string]*Node{}, holders: map[string][]wire.NodeID{},
		invites: map[wire.Digest]*Invite{}, invited: map[string]*Invite{},
	}
	err := db.View(func(tx store.Tx) error {
		r.history, r.generation = historyOf(tx), tx.In(store.Nodes).Sequence()
		return errors.Join(
			store.EachJSON(tx, store.Nodes, func(_ string, n *Node) { r.putNode(n) }),
			store.EachJSON(tx, store.Invites, func(_ string, i *Invite) { r.putInvite(i) }))
	})
	if err != nil {
		return nil, err
	}
	if r.history == "" && r.generation > 0 { // the first release named none
		err = db.Update(func(tx store.Tx) (err error) {
			r.history, err = nameHistory(tx)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return r, r.loadFile()
}

// Node returns the node with this id, or nil. A revoked node may be removed at any moment.
func (r *Registry) Node(id wire.NodeID) *Node { return lookup(r, r.nodes, id) }

// Named returns the active node of this name, or else the last revoked one, or nil.
func (r *Registry) Named(name string) *Node { return lookup(r, r.named, name) }

// Holders lists every node that has had this name.
func (r *Registry) Holders(name string) []wire.NodeID {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Clone(r.holders[name])
}

// Invite returns the open invite with this id, or nil.
func (r *Registry) Invite(id wire.Digest) *Invite { return lookup(r, r.invites, id) }

// InviteFor returns the open invite for this name, or nil.
func (r *Registry) InviteFor(name string) *Invite { return lookup(r, r.invited, name) }

// Invites returns every invite, expired ones too, by name.
func (r *Registry) Invites() []*Invite {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.invites), func(a, b *Invite) int { return cmp.Compare(a.Name, b.Name) })
}

// Has reports whether a node is still registered as tx has it. Rows for one that is not would stay for ever.
func Has(tx store.Tx, id wire.NodeID) bool { return tx.In(store.Nodes).Get([]byte(id)) != nil }

func lookup[Key comparable, Record any](r *Registry, records map[Key]*Record, key Key) *Record {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return records[key]
}

// Nodes returns every node, revoked ones too, by name.
func (r *Registry) Nodes() []*Node {
	r.mu.RLock()
	defer r.mu.RUnlock()
	nodes := make([]*Node, len(r.ordered))
	for i, id := range r.ordered {
		nodes[i] = r.nodes[id]
	}
	return nodes
}

// Change is records to store and drop together.
type Change struct {
	Nodes  []*Node
	Invite *Invite
	// Removed are revoked nodes whose records go.
	Removed []*Node
	// Spent are invites that are no longer open.
	Spent []*Invite
	// VoidInvites drops every open invite.
	VoidInvites bool
	// Fresh commits into a fresh database file.
	Fresh bool
	// Record writes the audit row.
	Record func(store.Tx) error
}

// Apply commits the change that decide returns. No other change comes between
// the two. A change with no Record is no change.
func (r *Registry) Apply(decide func() (Change, error)) (Change, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	change, err := decide()
	if err != nil || change.Record == nil {
		return change, err
	}
	commit := r.db.Update
	if change.Fresh {
		commit = r.db.Rewrite
	}
	if err := commit(func(tx store.Tx) error { return r.store(tx, change) }); err != nil {
		return Change{}, err
	}
	r.scheduleFile()
	return change, nil
}

func (r *Registry) store(tx store.Tx, change Change) error {
	generation, err := tx.In(store.Nodes).NextSequence()
	history, historyErr := nameHistory(tx)
	err = errors.Join(err, historyErr, change.Record(tx))
	if slices.ContainsFunc(change.Nodes, r.losesRights) {
		err = errors.Join(err, tx.In(store.Meta).Put([]byte(withdrawalRow), wire.Integer(generation)))
	}
	if change.VoidInvites {
		err = errors.Join(err, tx.DeleteWhere(store.Invites, "", func(string) bool { return true }))
	}
	for _, spent := range change.Spent {
		err = errors.Join(err, tx.In(store.Invites).Delete([]byte(spent.ID.String())))
	}
	for _, n := range change.Removed {
		err = errors.Join(err, tx.In(store.Nodes).Delete([]byte(n.ID)), tx.In(store.Meta).Delete([]byte(runRows+n.ID)))
	}
	if change.Invite != nil {
		err = errors.Join(err, tx.PutJSON(store.Invites, change.Invite.ID.String(), change.Invite))
	}
	for _, n := range change.Nodes {
		err = errors.Join(err, tx.PutJSON(store.Nodes, string(n.ID), n))
	}
	tx.OnCommit(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.history, r.generation = history, generation
		if change.VoidInvites {
			clear(r.invites)
			clear(r.invited)
		}
		for _, spent := range change.Spent {
			delete(r.invites, spent.ID)
			delete(r.invited, spent.Name)
		}
		r.dropNodes(change.Removed)
		if change.Invite != nil {
			r.putInvite(change.Invite)
		}
		for _, n := range change.Nodes {
			r.putNode(n)
		}
	})
	tx.OnCommit(func() {
		for _, n := range change.Nodes {
			r.OnChange(n)
		}
	})
	return err
}
