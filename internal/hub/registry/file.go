package registry

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"postern/internal/durable"
	"postern/internal/hub/store"
)

const (
	// File is the registry's name in the state directory.
	File = "nodes.json"
	// FileVersion is that file's format. Version 1 also held the transport keys.
	FileVersion = 2
)

type file struct {
	Version int `json:"version"`
	// History names the run of generations.
	History string `json:"history,omitempty"`
	// Generation counts changes, to tell a file that lags from a database that does.
	Generation uint64    `json:"generation"`
	Nodes      []*Node   `json:"nodes"`
	Invites    []*Invite `json:"invites"`
}

// CheckNotOlder fails if an earlier hub.db has been put back by hand, which would undo revocations unnoticed.
// It is for a hub that is alone: a member's database is replaced when it joins.
func CheckNotOlder(dir *durable.Dir, db *store.DB) error {
	var stored struct {
		Generation uint64 `json:"generation"`
	}
	_ = dir.ReadJSON(File, FileVersion, &stored) // Open deals with a file that cannot be read
	return db.View(func(tx store.Tx) error {
		if stored.Generation > tx.In(store.Nodes).Sequence() {
			return fmt.Errorf("%s is missing or older than %s: restore a backup", dir.Path(store.File), File)
		}
		return nil
	})
}

func (r *Registry) loadFile() error {
	var stored file
	err := r.dir.ReadJSON(File, FileVersion, &stored)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, durable.ErrDamaged):
		r.writeFile()
		return nil
	case err != nil:
		return err
	}
	r.written = stored.Generation
	have, haveErr := json.Marshal(stored)
	want, wantErr := json.Marshal(r.snapshot())
	if err := errors.Join(haveErr, wantErr); err != nil || bytes.Equal(have, want) {
		return err
	}
	if stored.Generation == r.generation && stored.Version == FileVersion {
		r.log.Warn("nodes.json was edited by hand, which has no effect: use `postern node`")
	}
	r.writeFile()
	return nil
}

// snapshot needs r.changing, which keeps every writer of the maps out.
func (r *Registry) snapshot() file {
	return file{FileVersion, r.history, r.generation, r.Nodes(), r.Invites()}
}

// scheduleFile rewrites the file now if that costs at most 64 records for each
// change it takes in, and otherwise soon. Enrolling a fleet so takes linear time.
func (r *Registry) scheduleFile() {
	if r.later != nil {
		r.later.Stop()
	}
	if 64*(r.generation-r.written) >= uint64(len(r.nodes)+len(r.invites)) {
		r.flush()
	} else {
		r.later = time.AfterFunc(time.Second, r.Flush)
	}
}

// Flush brings nodes.json up to date.
func (r *Registry) Flush() {
	r.changing.Lock()
	defer r.changing.Unlock()
	r.flush()
}

func (r *Registry) flush() {
	if r.written != r.generation {
		r.writeFile()
	}
}

func (r *Registry) writeFile() {
	if err := r.dir.WriteJSON(File, r.snapshot()); err != nil {
		r.log.Error("nodes.json lags behind hub.db until the next change or start", "error", err)
		return
	}
	r.written = r.generation
}
