// Package ledger is what a node remembers of its files: each target's last good
// values and files, applies that are unfinished, copies of what it replaced,
// and files that it has left over. Start at [Record].
//
// All of it changes through one journal (journal.go), so a crash leaves the
// state from before a step or from after it. One goroutine uses a Ledger,
// except where a method says otherwise.
package ledger

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"postern/internal/durable"
	"postern/internal/node/identity"
	"postern/internal/wire"
)

const recordsFolder = "targets"

// Options is what a Ledger works with.
type Options struct {
	Disk  durable.Disk
	State *durable.Dir
	// Identity is nil on a node that is not enrolled, which keeps no values.
	Identity *identity.Identity
	Log      *slog.Logger
}

// Ledger is the open state.
type Ledger struct {
	Options
	folder  *durable.Dir
	slot    *durable.Slot
	journal journal
	// unsaved says that the journal on disk lags behind.
	unsaved bool
	// frozen says that nothing may be written. See Freeze.
	frozen bool
	// active is the targets whose open changes belong to an apply that is still going on.
	active map[string]bool
	// records are by target. Those of leftover files have names that no target can have.
	records map[string]*Record
	spool   *spool
	copies  map[string]*copyList // by the path of the original file
}

// Exists reports whether a node has ever run in a state directory.
func Exists(state *durable.Dir) bool {
	_, err := state.Stat(journalFile)
	return err == nil
}

// Open loads what an earlier run stored. The caller holds the state directory's lock.
func Open(options Options) (_ *Ledger, err error) {
	l := &Ledger{
		Options: options, active: map[string]bool{}, records: map[string]*Record{}, copies: map[string]*copyList{},
	}
	if l.folder, err = l.State.Sub(recordsFolder); err != nil {
		return nil, err
	}
	if l.spool, err = openSpool(l.State); err != nil {
		return nil, errors.Join(err, l.folder.Close())
	}
	err = l.load()
	if errors.Is(err, durable.ErrDamaged) {
		err = fmt.Errorf("%w: remove it, and the hub will send its values again", err)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Ledger) load() error {
	if err := errors.Join(l.loadJournal(), l.loadCopies()); err != nil {
		return err
	}
	if l.journal.Key == (wire.Digest{}) {
		rand.Read(l.journal.Key[:])
		l.unsaved = true
		if l.Identity != nil {
			l.journal.Key = cmp.Or(l.Identity.FingerprintKey, l.journal.Key)
		}
	}
	files, err := l.folder.Names()
	if err != nil {
		return err
	}
	for name, r := range maps.Clone(l.journal.Records) {
		if r != nil {
			err = errors.Join(err, l.admit(name, r, l.State.Path(journalFile)))
		}
	}
	// One at a time, since a record of the first format may hold megabytes.
	for _, file := range files {
		name, isRecord := strings.CutSuffix(file, ".json")
		if _, newer := l.journal.Records[name]; !isRecord {
			err = errors.Join(err, l.folder.Remove(file)) // a write that was cut short
		} else if !newer {
			r := new(Record)
			if failed := l.folder.ReadJSON(file, recordFormat, r); failed != nil {
				return failed
			}
			err = errors.Join(err, l.admit(name, r, l.folder.Path(file)))
		}
	}
	if err != nil {
		return err
	}
	return l.forgetFormerKey()
}

// admit loads a stored record, and converts it to the present format and identity.
func (l *Ledger) admit(name string, stored *Record, source string) error {
	if stored.Values != nil && stored.Values.Push == nil {
		return fmt.Errorf("%s is %w", source, durable.ErrDamaged)
	}
	r, err := l.reseal(stored.migrated())
	l.records[name] = r
	if err == nil && r != stored {
		l.set(name, r)
	}
	return err
}

// Close releases the state directory's files.
func (l *Ledger) Close() (err error) {
	for _, dir := range []*durable.Dir{l.folder, l.spool.dir} {
		if dir != nil { // a snapshot may have none
			err = errors.Join(err, dir.Close())
		}
	}
	if l.slot != nil {
		err = errors.Join(err, l.slot.Close())
	}
	return err
}

// none is the record of a target that has had no apply.
var none = new(Record)

// Record returns a target's record, which the caller must not change.
func (l *Ledger) Record(target string) *Record { return cmp.Or(l.records[target], none) }

// set replaces a record, or with nil deletes it. The next save makes that durable.
func (l *Ledger) set(name string, r *Record) {
	l.unsaved = true
	if r == nil {
		delete(l.records, name)
		l.journal.Records[name] = nil
		return
	}
	l.records[name], l.journal.Records[name] = r, r.forDisk(l.Identity)
}

// names lists the records in a fixed order, and lets the caller change them as it goes.
func (l *Ledger) names() []string { return slices.Sorted(maps.Keys(l.records)) }

// Written finds what Postern last wrote at path, and the record that has it:
// the target's own, or else that of a target which had the path before.
func (l *Ledger) Written(target, path string) (File, *Record) {
	if file, found := l.Record(target).Files[path]; found {
		return file, l.Record(target)
	}
	for _, r := range l.records {
		if file, found := r.Files[path]; found {
			return file, r
		}
	}
	return File{}, nil
}

// FileCount is how many files the targets have together.
func (l *Ledger) FileCount() (count int) {
	for _, r := range l.records {
		if r.Left == nil {
			count += len(r.Files)
		}
	}
	return count
}
