package store

import "errors"

// Rehearsal returns a handle that stores nothing. Its changes run and are rolled back, and their effects run too.
func (db *DB) Rehearsal() *DB { return db.Through(rehearsal{}) }

type rehearsal struct{}

var errRehearsed = errors.New("the change was only rehearsed")

func (r rehearsal) Begin(bool) (Proposal, error) { return r, nil }
func (rehearsal) AwaitScrubbed()                 {}
func (rehearsal) Add([]Write) error              { return nil }
func (rehearsal) Commit(Tx) error                { return errRehearsed }

func (rehearsal) End(err error) error {
	if errors.Is(err, errRehearsed) {
		return nil
	}
	return err
}
