package ledger

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"postern/internal/durable"
	"postern/internal/names"
	"postern/internal/seal"
	"postern/internal/secret"
	"postern/internal/wire"
)

// Values is an envelope, and the selectors that the hub filled it for. It is never changed.
type Values struct {
	Push      *wire.Push       `json:"push"`
	Selectors []names.Selector `json:"selectors"`
	// File holds the envelope in place of Push, if it is a large one.
	File string `json:"file,omitempty"`
	// sealedTwice says that the file is sealed a second time, to a key that exists only in this process's memory.
	sealedTwice bool
}

// Cover reports whether v, which may be nil, holds all that the hub would send for selectors.
func (v *Values) Cover(selectors []names.Selector) bool {
	if v == nil {
		return false
	}
	if slices.Equal(v.Selectors, selectors) {
		return true
	}
	for _, wanted := range selectors {
		covers := func(had names.Selector) bool { return had == wanted || had.Matches(string(wanted)) }
		if !slices.ContainsFunc(v.Selectors, covers) {
			return false
		}
	}
	return true
}

// OnDisk reports whether v is in a file that the node's own key opens.
func (v *Values) OnDisk() bool { return v.File != "" && !v.sealedTwice }

const (
	spoolFolder = "envelopes"
	// maxInline is the largest envelope that stays in memory and in its record,
	// where it costs no sync of its own and fits on a full disk.
	maxInline = 16 << 10
)

// spool holds large envelopes, so that a node needs memory for one at a time.
type spool struct {
	dir        *durable.Dir
	processKey *seal.Identity

	mu    sync.Mutex
	files map[string]bool
}

func openSpool(state *durable.Dir) (*spool, error) {
	processKey, err := seal.NewIdentity()
	if err != nil {
		return nil, err
	}
	dir, err := state.Sub(spoolFolder)
	if err != nil {
		return nil, err
	}
	s := &spool{dir: dir, processKey: processKey, files: map[string]bool{}}
	files, err := dir.Names()
	for _, file := range files {
		s.files[file] = true
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return s, nil
}

func spoolUse(file string) seal.Use { return seal.Use{Purpose: seal.ForSpool, ID: file} }

// Stow returns v as a target keeps it: a large envelope moves into a file. With inMemory, a restart makes
// that file unreadable. Any goroutine may call it, but not during a Sweep, which would delete the new file.
func (l *Ledger) Stow(v *Values, inMemory bool) (*Values, error) {
	if l.frozen || v.File == "" && len(v.Push.Envelope) <= maxInline || v.File != "" && v.sealedTwice == inMemory {
		return v, nil
	}
	push, err := l.pushOf(v)
	if err != nil {
		return nil, err
	}
	stowed := &Values{Push: push, Selectors: v.Selectors, File: rand.Text(), sealedTwice: inMemory}
	content := push.Envelope
	push.Envelope = nil
	if inMemory {
		content, err = seal.Seal(l.spool.processKey.Recipient(), spoolUse(stowed.File), secret.New(content))
		if err != nil {
			return nil, err
		}
	}
	l.spool.mu.Lock()
	l.spool.files[stowed.File] = true
	l.spool.mu.Unlock()
	err = l.spool.dir.Create(stowed.File, content, durable.Private)
	if err == nil {
		err = l.spool.dir.Sync()
	}
	if err != nil {
		return nil, fmt.Errorf("store the values: %w", err)
	}
	return stowed, nil
}

// pushOf returns a copy of v's push, with its envelope.
func (l *Ledger) pushOf(v *Values) (_ *wire.Push, err error) {
	push := *v.Push
	if v.File != "" {
		push.Envelope, err = l.spool.dir.ReadFile(v.File)
	}
	if v.sealedTwice && err == nil {
		var envelope secret.Value
		envelope, err = l.spool.processKey.Open(spoolUse(v.File), push.Envelope)
		push.Envelope = envelope.Expose()
	}
	return &push, err
}

// OpenValues returns the plaintext, which the caller clears.
func (l *Ledger) OpenValues(v *Values) (secret.Set, error) {
	if l.Identity.Sealing == nil {
		return nil, fmt.Errorf("the node has no usable sealing key: %w", l.Identity.SealingErr)
	}
	return l.openWith(l.Identity.Sealing, v)
}

func (l *Ledger) openWith(key *seal.Identity, v *Values) (secret.Set, error) {
	push, err := l.pushOf(v)
	if err != nil {
		return nil, err
	}
	return key.OpenPush(push)
}

// Sweep deletes the envelopes that neither a record nor the caller has a use for.
func (l *Ledger) Sweep(inUse []*Values) (err error) {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	// While the journal is unsaved, the records on disk may need envelopes that those in memory do not.
	if l.unsaved || len(l.spool.files) == 0 {
		return nil
	}
	for _, r := range l.records {
		inUse = append(inUse, r.Values)
	}
	needed := map[string]bool{}
	for _, v := range inUse {
		if v != nil {
			needed[v.File] = true
		}
	}
	before := len(l.spool.files)
	for file := range l.spool.files {
		if needed[file] {
			continue
		}
		failed := l.spool.dir.Remove(file)
		err = errors.Join(err, failed)
		if failed == nil {
			delete(l.spool.files, file)
		}
	}
	if len(l.spool.files) == before {
		return err
	}
	return errors.Join(err, l.spool.dir.Sync())
}
