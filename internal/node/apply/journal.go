package apply

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"postern/internal/durable"
	"postern/internal/safepath"
)

const (
	journalFile   = "journal"
	journalFormat = 1
	recordsFolder = "targets"
)

// journal is what has been begun and not finished. Writing it without a
// target's Open entry is that target's commit.
type journal struct {
	Version int `json:"version"`
	// Open is changes that must be undone, by target.
	Open map[string][]*change `json:"open,omitempty"`
	// Done is changes that stand, whose backups must be removed.
	Done []*change `json:"done,omitempty"`
	// Records are newer than those in the records folder.
	Records map[string]*record `json:"records,omitempty"`
}

// store is the engine's state on disk. Only Engine.Run uses it.
type store struct {
	Options
	folder  *durable.Dir
	slot    *durable.Slot
	journal journal
	// unsaved says that the journal on disk lags behind.
	unsaved bool
	records map[string]*record

	storedKey, memoryKey [32]byte
}

func openStore(options Options) (_ *store, err error) {
	s := &store{Options: options, records: map[string]*record{}}
	s.journal = journal{Version: journalFormat, Open: map[string][]*change{}, Records: map[string]*record{}}
	s.storedKey = s.Identity.FingerprintKey
	rand.Read(s.memoryKey[:])
	if s.folder, err = s.State.Sub(recordsFolder); err != nil {
		return nil, err
	}
	if err := errors.Join(s.loadRecords(), s.loadJournal()); err != nil {
		if errors.Is(err, durable.ErrDamaged) {
			err = fmt.Errorf("%w: remove it, and the hub will send its values again", err)
		}
		return nil, err
	}
	maps.Copy(s.records, s.journal.Records)
	maps.DeleteFunc(s.records, func(_ string, r *record) bool { return r.Node != s.Identity.ID })
	return s, s.reseal()
}

func (s *store) loadRecords() error {
	files, err := s.folder.Names()
	for _, file := range files {
		if name, ok := strings.CutSuffix(file, ".json"); ok {
			r := new(record)
			err = errors.Join(err, s.folder.ReadJSON(file, recordFormat, r))
			if s.records[name] = r; r.Values != nil && r.Values.Push == nil {
				err = errors.Join(err, fmt.Errorf("%s is %w", s.folder.Path(file), durable.ErrDamaged))
			}
		}
	}
	return err
}

func (s *store) loadJournal() error {
	slot, data, err := s.State.OpenSlot(journalFile)
	if errors.Is(err, fs.ErrNotExist) {
		data = fmt.Appendf(nil, `{"version":%d}`, journalFormat)
		slot, err = s.State.CreateSlot(journalFile, data)
	}
	if err != nil {
		return err
	}
	s.slot = slot
	return durable.DecodeJSON(s.State.Path(journalFile), data, journalFormat, &s.journal)
}

func (s *store) close() error { return errors.Join(s.slot.Close(), s.folder.Close()) }

func (s *store) save() error {
	data, err := json.Marshal(s.journal)
	if err == nil {
		err = s.slot.Write(data)
	}
	if s.unsaved = err != nil; s.unsaved {
		return fmt.Errorf("write the journal: %w", err)
	}
	return nil
}

func (s *store) record(name string) *record {
	if r := s.records[name]; r != nil {
		return r
	}
	return new(record)
}

func (s *store) setRecord(name string, r *record) {
	s.records[name], s.journal.Records[name], s.unsaved = r, r.forDisk(s.Identity.ID), true
}

// stuck is an error for a target whose last apply could not be undone.
func (s *store) stuck(name string) error {
	if s.journal.Open[name] != nil {
		return errors.New("an earlier apply could not be undone: the node's log says why")
	}
	return nil
}

// begin records the jobs' changes before any is made.
func (s *store) begin(jobs []*job) error {
	for _, j := range jobs {
		if len(j.changes) > 0 {
			s.journal.Open[j.config.Name], s.unsaved = j.changes, true
		}
	}
	return s.saveIfBehind()
}

func (s *store) saveIfBehind() error {
	if !s.unsaved {
		return nil
	}
	return s.save()
}

// undo puts back a target's old files. The journal on disk keeps the entry
// until the next save, so a crash before the reload still leads to one.
func (s *store) undo(name string) error {
	err := s.inDirs(s.journal.Open[name], func(c *change, dir *durable.Dir) error {
		return c.undo(dir, func() error { return s.setAside(name, c, dir, c.Digest) })
	})
	if err == nil {
		delete(s.journal.Open, name)
		s.unsaved = true
	}
	return err
}

// inDirs visits changes in their directories, and skips those whose directory is gone.
func (s *store) inDirs(changes []*change, visit func(*change, *durable.Dir) error) (failures error) {
	for _, c := range changes {
		dir, err := safepath.Resolver{Disk: s.Disk, Owner: c.Owner}.Dir(c.Dir)
		if err == nil {
			err = errors.Join(visit(c, dir), dir.Close())
		} else if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

// tidy removes the changes' backups for good: once the journal has forgotten
// them, nothing would remove an old secret that a power cut brought back.
func (s *store) tidy(changes []*change) error {
	lastIn := map[string]*change{}
	for _, c := range changes {
		lastIn[c.Dir] = c
	}
	return s.inDirs(changes, func(c *change, dir *durable.Dir) error {
		if err := c.tidy(dir); err != nil || lastIn[c.Dir] != c {
			return err
		}
		return dir.Sync()
	})
}

// commit records how a pass ended, in one write.
func (s *store) commit(jobs []*job) error {
	for _, j := range jobs {
		name := j.config.Name
		if j.stands && len(j.changes) > 0 {
			delete(s.journal.Open, name)
			s.journal.Done, s.unsaved = append(s.journal.Done, j.changes...), true
		}
		if !j.record.equal(s.record(name)) {
			s.setRecord(name, j.record)
		}
	}
	return s.saveIfBehind()
}

// settle empties the journal: it undoes what is open, and finishes the rest.
// It returns the targets that it undid, each of which now owes a reload.
func (s *store) settle() (undone []string, err error) {
	for name := range s.journal.Open {
		if failed := s.undo(name); failed != nil {
			err = errors.Join(err, failed)
			continue
		}
		s.setRecord(name, s.record(name).owing(true))
		undone = append(undone, name)
	}
	if failed := s.saveIfBehind(); failed != nil {
		return undone, errors.Join(err, failed)
	}
	if len(s.journal.Done) > 0 {
		failed := s.tidy(s.journal.Done)
		if err = errors.Join(err, failed); failed == nil {
			s.journal.Done, s.unsaved = nil, true
		}
	}
	for name, r := range s.journal.Records {
		failed := s.folder.WriteJSON(name+".json", r)
		if err = errors.Join(err, failed); failed == nil {
			delete(s.journal.Records, name)
			s.unsaved = true
		}
	}
	return undone, errors.Join(err, s.saveIfBehind())
}

// keepOnly deletes the cached values of every other target.
func (s *store) keepOnly(names []string) error {
	maps.DeleteFunc(s.records, func(name string, _ *record) bool { return !slices.Contains(names, name) })
	files, err := s.folder.Names()
	for _, file := range files {
		if s.records[strings.TrimSuffix(file, ".json")] == nil {
			err = errors.Join(err, s.folder.Remove(file))
		}
	}
	return err
}
