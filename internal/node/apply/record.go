package apply

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"postern/internal/durable"
	"postern/internal/safepath"
	"postern/internal/secret"
	"postern/internal/wire"
)

const recordFormat = 1

// record is a target's last good apply. The zero record is none.
type record struct {
	Version int `json:"version"`
	// Node is the identity that can open Values.
	Node   wire.NodeID `json:"node"`
	Recipe wire.Digest `json:"recipe"`
	Stamp  wire.Stamp  `json:"stamp"`
	Values *values     `json:"values,omitempty"`
	// Files is what was written, by real path. Folder says that they make up a directory target.
	Files     map[string]fingerprint `json:"files,omitempty"`
	Folder    bool                   `json:"folder,omitempty"`
	Approvals approvals              `json:"approvals,omitzero"`
	// ReloadOwed says that a service may not have read the files as they are.
	ReloadOwed bool `json:"reload_owed,omitempty"`

	// inMemory keeps Values off the disk, and the digests under a key that dies with the process.
	inMemory bool
}

// fingerprint tells a file that Postern wrote from one that something else changed.
type fingerprint struct {
	Digest wire.Digest `json:"digest"`
	durable.Access
}

func (r *record) paths() []string { return slices.Sorted(maps.Keys(r.Files)) }

func (r *record) owing(reload bool) *record {
	changed := *r
	changed.ReloadOwed = reload
	return &changed
}

func (r *record) equal(other *record) bool {
	return r.Recipe == other.Recipe && r.Values == other.Values && r.ReloadOwed == other.ReloadOwed && maps.Equal(r.Files, other.Files)
}

// forDisk is r as it is stored.
func (r *record) forDisk(node wire.NodeID) *record {
	stored := *r
	if stored.Version, stored.Node = recordFormat, node; r.inMemory {
		stored.Values = nil
	}
	return &stored
}

// digest is keyed, so that a stored one is no way to guess the content.
func (s *store) digest(content secret.Value, inMemory bool) wire.Digest {
	key := s.storedKey
	if inMemory {
		key = s.memoryKey
	}
	mac := hmac.New(sha256.New, key[:])
	mac.Write(content.Expose())
	return wire.Digest(mac.Sum(nil))
}

const asideFolder = "replaced"

// setAside copies the file that c is about to replace, unless its digest or
// hallmark shows that Postern wrote it.
// A copy stays on its file system, so a secret never moves from
// tmpfs or an encrypted disk to another.
func (s *store) setAside(target string, c *change, dir *durable.Dir, ours wire.Digest) error {
	content, _, err := safepath.ReadIn(dir, c.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer content.Clear()
	digest := s.digest(content, c.InMemory)
	if digest == ours || digest == c.Digest || c.InMemory && s.isHallmarked(dir, c.Name) {
		return nil
	}
	here, hereErr := dir.Stat(".")
	state, stateErr := s.State.Stat(".")
	if err := errors.Join(hereErr, stateErr); err != nil {
		return err
	}
	name := digest.String()[:8] + "-" + c.Name[max(0, len(c.Name)-128):]
	if here.Dev != state.Dev || c.InMemory {
		name = temporaryPrefix + "replaced-" + name
	} else if dir, err = s.State.Sub(asideFolder); err != nil {
		return err
	} else {
		defer dir.Close()
		name = target + "-" + name
	}
	s.Log.Warn("kept a copy of content that Postern did not write", "target", target, "copy", dir.Path(name))
	return dir.WriteFile(name, content.Expose())
}
