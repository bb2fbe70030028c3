package replica

import (
	"errors"

	"github.com/hashicorp/raft"

	"postern/internal/hub/store"
)

// Position is how far a database has followed the log. It is stored with every commit.
type Position struct {
	// Index is the last entry of the last commit. It is 0 for a hub that is alone.
	Index uint64 `json:"index,omitempty"`
	// Commit is that commit's random ID, on which the next one must build.
	Commit string `json:"commit,omitempty"`
	// Fresh is the Index of the last Rewrite. No log may keep the entries up to there.
	Fresh uint64 `json:"fresh,omitempty"`
	// Term is kept by a hub that is alone again, since nodes refuse an earlier one.
	Term uint64 `json:"term,omitempty"`
}

const positionRow = "replica"

func positionIn(tx store.Tx) (at Position, err error) {
	_, err = tx.GetJSON(store.Meta, positionRow, &at)
	return at, err
}

// ReadPosition is zero for a hub that has always been alone.
func ReadPosition(db *store.DB) (at Position, err error) {
	err = db.View(func(tx store.Tx) error {
		at, err = positionIn(tx)
		return err
	})
	return at, err
}

func (at Position) store(tx store.Tx) error { return tx.PutJSON(store.Meta, positionRow, at) }

// after is the position once the commit with this header has ended at index.
func (at Position) after(h header, index uint64) Position {
	at.Index, at.Commit, at.Term = index, h.id, h.term
	if h.fresh {
		at.Fresh = index
	}
	return at
}

// Detach makes the database in tx that of a hub alone. term is the latest that a node may have seen, if that is known.
func Detach(tx store.Tx, term uint64) error {
	at, err := positionIn(tx)
	if at.Index == 0 {
		return err
	}
	return errors.Join(err, Position{Term: max(at.Term, term)}.store(tx))
}

// LogEnd is the last entry that a hub has, whether it knows it to be committed or not.
type LogEnd struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

// After is the rule by which raft votes: of two hubs, the one whose log ends later has every commit that the other has.
func (e LogEnd) After(other LogEnd) bool {
	return e.Term > other.Term || e.Term == other.Term && e.Index > other.Index
}

// LogEnd is as much as Salvage would keep.
func (r *Replica) LogEnd() (end LogEnd) {
	if snapshot := r.state.read().Snapshot; snapshot != nil {
		end = LogEnd{snapshot.Term, snapshot.Index}
	}
	var last raft.Log
	if index := r.raft.LastIndex(); index > end.Index && r.log.GetLog(index, &last) == nil {
		end = LogEnd{last.Term, last.Index}
	}
	return end
}
