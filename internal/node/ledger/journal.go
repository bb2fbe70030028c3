package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"postern/internal/durable"
	"postern/internal/safepath"
	"postern/internal/wire"
)

const (
	journalFile   = "journal"
	journalFormat = 2
)

// journal lists the work that has been begun and not finished. A target's
// changes are committed when the journal is written without its Open entry.
type journal struct {
	Version int `json:"version"`
	// Key is for the digests of files. Like the files, it outlives the node's identity.
	Key wire.Digest `json:"key"`
	// Open has, by target, the changes that a crash must undo.
	Open map[string][]*Change `json:"open,omitempty"`
	// Done has the changes that are committed, and whose backups must be removed.
	Done []*Change `json:"done,omitempty"`
	// Records are newer than those in the records folder. A nil one has been deleted.
	Records map[string]*Record `json:"records,omitempty"`
}

func (l *Ledger) loadJournal() error {
	l.journal = journal{Open: map[string][]*Change{}, Records: map[string]*Record{}}
	slot, data, err := l.State.OpenSlot(journalFile)
	if errors.Is(err, fs.ErrNotExist) {
		data = fmt.Appendf(nil, `{"version":%d}`, journalFormat)
		slot, err = l.State.CreateSlot(journalFile, data)
	}
	if err != nil {
		return err
	}
	l.slot = slot
	if err := durable.DecodeJSON(l.State.Path(journalFile), data, journalFormat, &l.journal); err != nil {
		return err
	}
	for _, c := range slices.Concat(slices.Collect(maps.Values(l.journal.Open))...) {
		if c.InMemory {
			c.Digest = wire.Digest{} // in the first format it had a key that is gone
		}
	}
	l.journal.Version = journalFormat
	return nil
}

// Freeze is for a dry run: from now on nothing is stored, and no file is changed or deleted.
// The caller ends with Close, and calls neither Finish nor Sweep.
func (l *Ledger) Freeze() { l.frozen = true }

// save writes the journal, if it lags behind.
func (l *Ledger) save() error {
	if !l.unsaved || l.frozen {
		return nil
	}
	data, err := json.Marshal(l.journal)
	if err == nil {
		err = l.slot.Write(data)
	}
	l.unsaved = err != nil
	if err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	return nil
}

// Stuck returns an error if the target's last apply could not be undone.
func (l *Ledger) Stuck(target string) error {
	if l.journal.Open[target] != nil && !l.active[target] {
		return errors.New("an earlier apply could not be undone: the node's log says why")
	}
	return nil
}

// Begin records changes, by target, before any is made. Undo or Commit must follow for each target.
func (l *Ledger) Begin(changes map[string][]*Change) error {
	for target, list := range changes {
		l.journal.Open[target] = list
		l.active[target] = true
		l.unsaved = true
	}
	return l.save()
}

// Undo puts back a target's old files. The journal on disk keeps the entry
// until the next save, so after a crash the service is still reloaded.
func (l *Ledger) Undo(target string) error {
	delete(l.active, target)
	if l.journal.Open[target] == nil {
		return nil
	}
	err := l.inDirs(l.journal.Open[target], func(c *Change, dir *durable.Dir) error {
		return c.undo(dir, func() error { return l.setAside(target, c, dir, &l.journal.Open[target][0].Origin) })
	})
	if err == nil {
		delete(l.journal.Open, target)
		l.unsaved = true
	}
	return err
}

// inDirs visits changes in their directories, and then syncs those. It skips a directory that is gone.
func (l *Ledger) inDirs(changes []*Change, visit func(*Change, *durable.Dir) error) (failures error) {
	byDir := map[string][]*Change{}
	for _, c := range changes {
		byDir[c.Dir] = append(byDir[c.Dir], c)
	}
	for _, path := range slices.Sorted(maps.Keys(byDir)) {
		failures = errors.Join(failures, l.inDir(path, byDir[path][0].Owner, func(dir *durable.Dir) (err error) {
			for _, c := range byDir[path] {
				err = errors.Join(err, visit(c, dir))
			}
			return errors.Join(err, dir.Sync())
		}))
	}
	return failures
}

// inDir calls use with a directory that Postern has written in for owner, unless it is gone.
func (l *Ledger) inDir(path string, owner int, use func(*durable.Dir) error) error {
	dir, err := safepath.Resolver{Disk: l.Disk, Owner: owner}.Dir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(use(dir), dir.Close())
}

// Outcome is how a target's apply ended.
type Outcome struct {
	Target string
	Record *Record
	// Stands says that its changes stay. Otherwise they have been undone.
	Stands bool
	// Retracted says that the target's files are the operator's again, so none is left over.
	Retracted bool
}

// Commit records how some applies ended, in one write.
func (l *Ledger) Commit(outcomes []Outcome) error {
	first := len(l.journal.Done)
	for _, o := range outcomes {
		var changes []*Change
		if o.Stands && l.active[o.Target] {
			changes = l.journal.Open[o.Target]
			delete(l.journal.Open, o.Target)
			delete(l.active, o.Target)
			l.journal.Done = append(l.journal.Done, changes...)
			l.unsaved = true
		}
		switch before := l.Record(o.Target); {
		case o.Retracted:
			l.forgetWithdrawn(o.Target)
			l.set(o.Target, o.Record)
		case !o.Record.equal(before) || len(changes) > 0:
			l.set(o.Target, o.Record)
			l.updateLeftovers(o.Target, before, changes)
		}
	}
	if err := l.save(); err != nil {
		return err
	}
	for _, c := range l.journal.Done[first:] {
		if c.Folder != nil {
			_ = c.Folder.Remove(c.backup()) // Finish tries again, and makes it durable
		}
	}
	return nil
}

// HasBackups reports whether a commit has left backups, whose removal by Finish costs syncs.
func (l *Ledger) HasBackups() bool { return len(l.journal.Done) > 0 }

// Finish empties the journal, except for the applies that are in progress. It undoes
// what is open, and completes what is committed. Each target that it undid now owes a reload.
func (l *Ledger) Finish() (undone []string, err error) {
	for target := range l.journal.Open {
		if l.active[target] {
			continue
		}
		if failed := l.Undo(target); failed != nil {
			err = errors.Join(err, failed)
			continue
		}
		l.set(target, l.Record(target).WithReloadOwed(true))
		undone = append(undone, target)
	}
	if failed := l.save(); failed != nil {
		return undone, errors.Join(err, failed)
	}
	if len(l.journal.Done) > 0 {
		// Sync the removal first. Once the journal forgets a backup,
		// nothing would remove it if a power cut brought it back.
		failed := l.inDirs(l.journal.Done, (*Change).tidy)
		err = errors.Join(err, failed)
		if failed == nil {
			l.journal.Done = nil
			l.unsaved = true
		}
	}
	for name, r := range l.journal.Records {
		failed := l.store(name+".json", r)
		err = errors.Join(err, failed)
		if failed == nil {
			delete(l.journal.Records, name)
			l.unsaved = true
		}
	}
	if failed := l.save(); failed != nil {
		return undone, errors.Join(err, failed)
	}
	return undone, errors.Join(err, l.slot.ErasePrevious())
}

func (l *Ledger) store(file string, r *Record) error {
	if r == nil {
		return errors.Join(l.folder.RemoveFile(file), l.folder.Sync())
	}
	return l.folder.WriteJSON(file, r)
}
