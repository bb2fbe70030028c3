package ledger

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"postern/internal/durable"
	"postern/internal/safepath"
	"postern/internal/wire"
)

// Keeps lists the selectors of every value that the node has anywhere, so that the hub can withdraw them.
func (l *Ledger) Keeps() wire.Keeps {
	keeps := wire.Keeps{}
	// Cached values come first, in case there are more selectors than fit in a beat.
	for _, left := range []bool{false, true} {
		for _, r := range l.records {
			if (r.Left != nil) == left && (r.Values != nil || len(r.Files) > 0) && !r.followsWithdrawal() {
				keeps.Add(r.Origin.Selectors, r.Origin.Sent)
			}
		}
	}
	for _, list := range l.copies {
		for _, c := range list.Copies {
			if c.Edited != nil {
				keeps.Add(c.Edited.Selectors, c.Edited.Sent)
			} else if c.Quotes != nil {
				keeps.Add(c.Quotes.Origin.Selectors, c.Quotes.Origin.Sent)
			}
			if c.Doubt != nil {
				keeps.Add(c.Doubt.Origin.Selectors, c.Doubt.Origin.Sent)
			}
		}
	}
	return keeps
}

// followsWithdrawal reports whether r is leftovers that a withdrawal has made. Later withdrawals skip those.
func (r *Record) followsWithdrawal() bool {
	return r.Left != nil && (r.Left.Cause == Withdrawn || r.Left.Cause == Copied)
}

// Withdraw forgets the values that the list reaches, and makes the files that
// hold them leftovers. Finish and Sweep then take the values off the disk.
// An apply that is going on needs WithdrawFrom once it has ended.
func (l *Ledger) Withdraw(list []wire.Withdrawal) error { return l.WithdrawFrom(l.names(), list) }

// WithdrawFrom is Withdraw for some targets only.
func (l *Ledger) WithdrawFrom(targets []string, list []wire.Withdrawal) error {
	w := indexWithdrawals(list)
	for _, name := range targets {
		r := l.Record(name)
		if l.active[name] || r.followsWithdrawal() || !w.reaches(r.Origin) {
			continue
		}
		if r.Values != nil {
			l.Log.Info("forgot values that were purged or are no longer granted", "target", name)
			l.set(name, r.with(func(r *Record) { r.Values = nil }))
		}
		l.makeLeftovers(name, Withdrawn, func(_ string, file File) bool { return w.reachesSecret(r.Origin, file.Secret) })
	}
	return errors.Join(l.save(), l.withdrawFromCopies(w))
}

// Revoke is Withdraw of everything, on a node that has lost its identity.
func (l *Ledger) Revoke() error {
	_, err := l.Finish()
	var everything []wire.Withdrawal
	for selector := range l.Keeps() {
		everything = append(everything, wire.Withdrawal{Selector: selector})
	}
	for _, name := range l.names() {
		if l.records[name].Left == nil {
			l.dropTarget(name, Revoked)
		}
	}
	return errors.Join(err, l.save(), l.withdrawFromCopies(indexWithdrawals(everything)))
}

// withdrawFromCopies deletes the copies of edited files that may hold a withdrawn
// value. In the copy of an operator's own file it blanks out only the value, or else lists the copy as a leftover.
func (l *Ledger) withdrawFromCopies(w withdrawn) (err error) {
	for _, path := range slices.Sorted(maps.Keys(l.copies)) {
		for _, c := range l.copiesOf(path) {
			switch {
			case c.Edited != nil && w.reaches(*c.Edited):
				err = errors.Join(err, l.deleteCopy(path, c))
			case c.Quotes != nil && w.reaches(c.Quotes.Origin):
				err = errors.Join(err, l.blank(path, c, w))
			}
			if c.Doubt != nil {
				err = errors.Join(err, l.listIfDoubted(path, c, w))
			}
		}
	}
	return err
}

func (l *Ledger) blank(path string, c *fileCopy, w withdrawn) error {
	gone, kept := c.Quotes.split(w)
	if len(gone) == 0 {
		return nil
	}
	err := l.withCopy(c, func(dir *durable.Dir) error {
		content, _, err := safepath.ReadIn(dir, c.Name)
		defer content.Clear()
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, q := range gone {
			copy(content.Expose()[min(q.At, content.Len()):], bytes.Repeat([]byte("*"), q.Length))
		}
		return dir.WriteFile(c.Name, content.Expose())
	})
	if err != nil {
		return err
	}
	c.Quotes = kept
	return l.saveCopies(path, l.copiesOf(path))
}
