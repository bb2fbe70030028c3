package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"postern/internal/durable"
	"postern/internal/wire"
)

// JournalFile holds notes on their way into the database. Its record is a line
// of JSON, the journalHeader, and then a line for each note.
const JournalFile = "hub.journal"

const (
	journalFormat = 1
	// The journal is written whole each time, so it stays small. It is emptied
	// into the database when it is full, or after journalDelay.
	journalBytes = 32 << 10
	journalDelay = 100 * time.Millisecond
	// enteredKey is, in Meta, how many notes the database has ever taken from the journal.
	enteredKey = "journal-entered"
)

type journalHeader struct {
	Version int `json:"version"`
	// First is how many notes came before these.
	First uint64 `json:"first"`
}

// journal makes notes durable with one sync, where a transaction takes two.
// Only the writer uses it.
type journal struct {
	enter func(Tx, []byte) error
	slot  *durable.Slot // nil until it is first needed
	first uint64
	lines []byte
}

// OpenJournal says how a note goes into the database, and enters those that a
// crash left in the journal. It comes before any Note.
func (db *DB) OpenJournal(enter func(tx Tx, note []byte) error) error {
	j := &db.journal
	j.enter = enter
	if err := db.View(func(tx Tx) error { j.first = entered(tx); return nil }); err != nil {
		return err
	}
	slot, record, err := db.dir.OpenSlot(JournalFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var header journalHeader
	line, lines, _ := bytes.Cut(record, []byte("\n"))
	if j.slot = slot; err == nil {
		err = durable.DecodeJSON(db.dir.Path(JournalFile), line, journalFormat, &header)
	}
	if errors.Is(err, durable.ErrDamaged) {
		return fmt.Errorf("%w: remove it, which can lose the audit rows of reads just before a crash", err)
	}
	if err != nil || header.First > j.first { // an older copy of the database has been put back
		return err
	}
	j.first, j.lines = header.First, lines
	db.behind.Store(true)
	db.tryFlush()
	return nil
}

func entered(tx Tx) uint64 { return wire.Number(tx.In(Meta).Get([]byte(enteredKey))) }

// Note is Update for a change that one line of text describes. It is durable
// when it returns, but only ViewNotes is sure to see it.
func (db *DB) Note(note []byte) error {
	return db.submit(&update{note: note, change: func(tx Tx) error {
		if err := tx.EnterNotes(); err != nil {
			return err
		}
		return db.journal.enter(tx, note)
	}})
}

// ViewNotes is View with every Note that has returned. If the database has no
// room for them, read sees them in a transaction that is then rolled back.
func (db *DB) ViewNotes(read func(Tx) error) (err error) {
	if db.flush() == nil {
		return db.View(read)
	}
	onlyLooking := errors.New("only looking")
	failure := db.Update(func(tx Tx) error {
		if err = tx.EnterNotes(); err == nil {
			err = read(tx)
		}
		return onlyLooking
	})
	if !errors.Is(failure, onlyLooking) {
		return failure
	}
	return err
}

// tryFlush may fail, as on a full disk: the journal keeps the notes.
func (db *DB) tryFlush() { _ = db.flush() }

func (db *DB) flush() error {
	if !db.behind.Load() {
		return nil
	}
	return db.Update(Tx.EnterNotes)
}

// jot writes a batch to the journal, if it is all notes and they are crowding.
// If it fails, a transaction may still succeed, and will say why not.
func (db *DB) jot(batch []*update) (done bool) {
	j := &db.journal
	if db.doubted != nil || len(batch) == 1 && len(j.lines) == 0 || slices.ContainsFunc(batch, func(u *update) bool { return u.note == nil }) {
		return false
	}
	lines := j.lines
	for _, u := range batch {
		lines = append(append(lines, u.note...), '\n')
	}
	if len(lines) > journalBytes {
		return false
	}
	if j.write(db.dir, lines) != nil {
		// It may have landed, so the transaction must count these notes as the journal's.
		j.lines = lines
		db.behind.Store(true)
		for _, u := range batch {
			u.change = Tx.EnterNotes
		}
		return false
	}
	if j.lines = lines; !db.behind.Swap(true) {
		time.AfterFunc(journalDelay, db.tryFlush)
	}
	for _, u := range batch {
		u.done <- nil
	}
	return true
}

func (j *journal) write(dir *durable.Dir, lines []byte) (err error) {
	record := append(fmt.Appendf(nil, `{"version":%d,"first":%d}`+"\n", journalFormat, j.first), lines...)
	if j.slot != nil {
		return j.slot.Write(record)
	}
	j.slot, err = dir.CreateSlot(JournalFile, record)
	return err
}

func (j *journal) close() error {
	if j.slot == nil {
		return nil
	}
	return j.slot.Close()
}

// EnterNotes enters the journal's notes, and must come before any change that
// they are to precede. It goes by the database's own count, so none enters twice.
func (tx Tx) EnterNotes() error {
	db, j := tx.writer, &tx.writer.journal
	if !db.behind.Load() {
		return nil
	}
	next, count := j.first, entered(tx)
	for line := range bytes.Lines(j.lines) {
		if next++; next > count {
			if err := j.enter(tx, bytes.TrimSuffix(line, []byte("\n"))); err != nil {
				return err
			}
		}
	}
	count = max(count, next)
	tx.OnCommit(func() {
		j.first, j.lines = count, j.lines[:0]
		db.behind.Store(false)
	})
	return tx.In(Meta).Put([]byte(enteredKey), wire.Integer(count))
}
