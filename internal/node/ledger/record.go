package ledger

import (
	"maps"
	"slices"

	"postern/internal/names"
	"postern/internal/node/config"
	"postern/internal/node/identity"
	"postern/internal/render"
	"postern/internal/wire"
)

const recordFormat = 2

// Record is a target's last good apply. It is replaced, never changed.
type Record struct {
	Version int `json:"version"`
	// Node is the identity that can open Values.
	Node   wire.NodeID `json:"node"`
	Recipe wire.Digest `json:"recipe"`
	Layout *Layout     `json:"layout,omitempty"`
	Stamp  wire.Stamp  `json:"stamp"`
	Values *Values     `json:"values,omitempty"`
	Origin Origin      `json:"origin,omitzero"`
	// Content is a digest of all that was rendered and written.
	Content wire.Digest `json:"content,omitzero"`
	// Files is what was written, by real path. Folder says that they make up a directory target.
	Files  map[string]File `json:"files,omitempty"`
	Folder bool            `json:"folder,omitempty"`
	// Observed says that the values were only compared with the files.
	Observed  bool      `json:"observed,omitempty"`
	Approvals Approvals `json:"approvals,omitzero"`
	// ReloadOwed says that a service may not have read the files as they are,
	// and NeverLoaded that it has read none of this target's yet.
	ReloadOwed     bool `json:"reload_owed,omitempty"`
	NeverLoaded    bool `json:"never_loaded,omitempty"`
	DeleteOnRemove bool `json:"delete_on_remove,omitempty"`
	// Refused describes newer values that were undone because a unit failed with them.
	Refused Refusal `json:"refused,omitzero"`
	// TakenBack says that the hub has taken the values back, though the files still have them.
	TakenBack bool `json:"taken_back,omitempty"`
	// Left is set if the files are left over.
	Left *Left `json:"left,omitempty"`

	// InMemory keeps Values and every digest off the disk.
	InMemory bool `json:"-"`
}

// Layout is the part of a target's config that turned the values into its
// files. With it they can be made again, though the config has moved on.
type Layout struct {
	Path     string           `json:"path"`
	Format   render.Format    `json:"format"`
	Secrets  []names.Selector `json:"secrets"`
	Template string           `json:"template,omitempty"`
	NodeName string           `json:"node_name,omitempty"` // what {node} stood for in Template
	Owner    string           `json:"owner,omitempty"`
	Group    string           `json:"group,omitempty"`
	Mode     config.FileMode  `json:"mode,omitempty"`
}

// Approvals is what a target remembers of the approvals that it has used.
type Approvals struct {
	// Last is the approved digest (its leaf) of the values that the target has. They
	// may be sent again, such as after a reboot with cache = false.
	Last wire.Digest `json:"last"`
	// Spent has the leaves that led to a write, each until it would have expired anyway.
	Spent map[wire.Digest]wire.Millis `json:"spent,omitempty"`
}

// Refusal is a change that was undone because Unit failed with it.
type Refusal struct {
	Stamp  wire.Digest `json:"stamp"`
	Recipe wire.Digest `json:"recipe"`
	Unit   string      `json:"unit"`
}

// WithRefusal returns a copy of r that records such a change.
func (r *Record) WithRefusal(change Refusal) *Record {
	return r.with(func(r *Record) { r.Refused = change })
}

// MarkTakenBack sets a target's TakenBack. It skips an apply that is going on.
func (l *Ledger) MarkTakenBack(target string) error {
	if r := l.records[target]; r != nil && !l.active[target] {
		l.set(target, r.with(func(r *Record) { r.TakenBack = true }))
	}
	return l.save()
}

// Paths lists the files.
func (r *Record) Paths() []string { return slices.Sorted(maps.Keys(r.Files)) }

// with returns a changed copy of r. The change must not write to its maps.
func (r *Record) with(change func(*Record)) *Record {
	changed := *r
	change(&changed)
	return &changed
}

// WithReloadOwed returns a copy of r with ReloadOwed set or cleared.
func (r *Record) WithReloadOwed(reload bool) *Record {
	return r.with(func(r *Record) { r.ReloadOwed, r.NeverLoaded = reload, reload && r.NeverLoaded })
}

func (r *Record) equal(other *Record) bool {
	return r.Recipe == other.Recipe && r.Values == other.Values && r.Content == other.Content &&
		(r.Layout == nil) == (other.Layout == nil) &&
		r.ReloadOwed == other.ReloadOwed && r.DeleteOnRemove == other.DeleteOnRemove &&
		r.Refused == other.Refused && r.TakenBack == other.TakenBack && maps.Equal(r.Files, other.Files)
}

// forDisk is r as it is stored.
func (r *Record) forDisk(id *identity.Identity) *Record {
	return r.with(func(r *Record) {
		r.Version = recordFormat
		if id != nil {
			r.Node = id.ID
		}
		if r.InMemory {
			r.Values, r.Content = nil, wire.Digest{}
			r.changeFiles(func(f *File) { f.Digest, f.Before.Digest = wire.Digest{}, wire.Digest{} })
		}
	})
}

func (r *Record) changeFiles(change func(*File)) {
	r.Files = maps.Clone(r.Files)
	for path, file := range r.Files {
		change(&file)
		r.Files[path] = file
	}
}

// migrated is r in the present format.
func (r *Record) migrated() *Record {
	if r.Version == recordFormat {
		return r
	}
	return r.with(func(r *Record) {
		r.Version, r.Observed = recordFormat, r.Values != nil && len(r.Files) == 0
		if r.Values != nil {
			r.Origin = Origin{Selectors: r.Values.Selectors, Sent: r.Stamp.Moment()}
		}
		r.changeFiles(func(f *File) {
			f.ACLUnknown = true
			if r.Values == nil {
				f.Digest = wire.Digest{} // its key was lost when that process ended
			}
		})
	})
}
