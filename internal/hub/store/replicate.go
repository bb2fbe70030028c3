package store

import "errors"

// How a commit fails on a hub that has lost its majority, or handed over. ErrNotActive stores nothing,
// but does not say so: the command that shows it may have made other commits first.
var (
	ErrNotActive      = errors.New("this hub is not the active one")
	ErrUnknownOutcome = errors.New("the hubs did not confirm the change, which may or may not be stored")
)

// IsDeposed reports whether err is ErrNotActive or ErrUnknownOutcome.
func IsDeposed(err error) bool {
	return errors.Is(err, ErrNotActive) || errors.Is(err, ErrUnknownOutcome)
}

// Replicator has other hubs agree to each commit before it is made here.
type Replicator interface {
	// Begin is called by the one writer. fresh is a Rewrite. With a nil Proposal, the commit is this hub's alone.
	Begin(fresh bool) (Proposal, error)
	// AwaitScrubbed waits a while for what a Rewrite deleted to be gone from every hub.
	AwaitScrubbed()
}

// Proposal is one commit on its way to the others.
type Proposal interface {
	// Add takes the next writes. They count only if Commit follows.
	Add([]Write) error
	// Commit waits for a majority. What it writes in tx stays on this hub.
	Commit(tx Tx) error
	// End is told how the commit ended here, and returns what the callers are told.
	End(error) error
}

// Through returns a handle whose commits go through r.
func (db *DB) Through(r Replicator) *DB { return &DB{db.shared, r} }

// Local returns a handle whose commits stay on this hub: for replaying those of another.
func (db *DB) Local() *DB { return db.Through(unreplicated{}) }

// SetReplicated decides whether the handle that Open returned refuses to write.
// A write that the other hubs do not get would set this one apart for good.
func (db *DB) SetReplicated(replicated bool) { db.replicated.Store(replicated) }

type unreplicated struct{}

func (unreplicated) Begin(bool) (Proposal, error) { return nil, nil }
func (unreplicated) AwaitScrubbed()               {}

// propose has commit make one commit, and then runs its effects.
func (db *DB) propose(fresh bool, commit func(Tx, Proposal) error) (err error) {
	var proposal Proposal
	if db.through != nil {
		proposal, err = db.through.Begin(fresh)
	} else if db.replicated.Load() {
		err = ErrNotActive
	}
	if err != nil {
		return err
	}
	tx := Tx{effects: new([]func())}
	if proposal == nil {
		err = commit(tx, nil)
	} else {
		tx.writes = new([]Write)
		err = proposal.End(catchDamage(func() error { return commit(tx, proposal) }))
	}
	if err == nil {
		run(*tx.effects)
	}
	return err
}

// send passes on the writes so far.
func (tx Tx) send(proposal Proposal) error {
	if proposal == nil {
		return nil
	}
	writes := *tx.writes
	*tx.writes = nil
	return proposal.Add(writes)
}

func (tx Tx) agree(proposal Proposal) error {
	if err := tx.send(proposal); err != nil || proposal == nil {
		return err
	}
	tx.writes = nil
	return proposal.Commit(tx)
}
