package ledger

import (
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"

	"postern/internal/durable"
	"postern/internal/node/identity"
	"postern/internal/safepath"
	"postern/internal/wire"
)

// Snapshot is the records at one moment, for another process. Their values stay sealed to the node.
type Snapshot struct {
	Key     wire.Digest        `json:"key"`
	Records map[string]*Record `json:"records"`
}

// Snapshot copies the list of records.
func (l *Ledger) Snapshot() Snapshot { return Snapshot{l.journal.Key, maps.Clone(l.records)} }

// Inline returns v with its envelope in it, and not in a file. Any goroutine may call it, but not during a Sweep.
func (l *Ledger) Inline(v *Values) (*Values, error) {
	if v == nil {
		return nil, nil
	}
	push, err := l.pushOf(v)
	return &Values{Push: push, Selectors: v.Selectors}, err
}

// WithValues returns a copy of r with other values.
func (r *Record) WithValues(v *Values) *Record { return r.with(func(r *Record) { r.Values = v }) }

// ReadSnapshot reads what a stopped node would start from. id is nil if it is not enrolled.
func ReadSnapshot(stateDir string, id *identity.Identity) (Snapshot, error) {
	g, err := peek(stateDir, true)
	if errors.Is(err, fs.ErrNotExist) { // it has never run
		err = nil
	}
	for name, r := range g.records {
		g.records[name] = r.migrated()
		if id == nil || r.Node != id.ID || r.Values != nil && r.Values.Push == nil {
			g.records[name] = g.records[name].WithValues(nil)
		}
	}
	return Snapshot{g.journal.Key, g.records}, err
}

// Open makes a frozen ledger of s. It takes no lock, and changes nothing on any disk.
func (s Snapshot) Open(stateDir string, id *identity.Identity) (*Ledger, error) {
	l := &Ledger{
		Options: Options{Disk: durable.OS{}, Identity: id, Log: slog.New(slog.DiscardHandler)},
		journal: journal{Key: s.Key, Open: map[string][]*Change{}, Records: map[string]*Record{}},
		frozen:  true, active: map[string]bool{}, records: map[string]*Record{}, spool: new(spool),
	}
	maps.Copy(l.records, s.Records)
	var err error
	l.spool.dir, err = safepath.Resolver{Disk: l.Disk}.Dir(filepath.Join(stateDir, spoolFolder))
	inFile := func(r *Record) bool { return r.Values != nil && r.Values.File != "" }
	if errors.Is(err, fs.ErrNotExist) && !slices.ContainsFunc(slices.Collect(maps.Values(l.records)), inFile) {
		err = nil // the node makes the folder when it runs
	}
	return l, err
}

// WithdrawnBy reports whether the list reaches any of r's values.
func (r *Record) WithdrawnBy(list []wire.Withdrawal) bool {
	return len(list) > 0 && indexWithdrawals(list).reaches(r.Origin)
}
