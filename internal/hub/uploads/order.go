package uploads

import (
	"errors"
	"slices"
	"strings"
	"time"

	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// A followed file can reach the hub long after it has changed, since its node or the hub may have been away.
// So the latest change wins, and not the last to arrive.

// lastUpload says when the file changed that a name has last got its value from.
type lastUpload struct {
	Version uint64      `json:"version"`
	Node    wire.NodeID `json:"node"`
	Changed time.Time   `json:"changed"`
}

func lastUploadKey(name string) string { return "upload\x00" + name }

// changedAt is by the hub's clock, so the nodes' clocks need not agree. A file that has no time counts as new.
func changedAt(file wire.UploadedFile, nodeTime time.Time) time.Time {
	if file.Changed == 0 {
		return time.Now()
	}
	return time.Now().Add(-max(0, nodeTime.Sub(file.Changed.Time())))
}

func noteUpload(tx store.Tx, name string, node wire.NodeID, changed time.Time) error {
	head, err := vault.Head(tx, name)
	return errors.Join(err, tx.PutJSON(store.Observations, lastUploadKey(name), lastUpload{head.Number, node, changed}))
}

// changedByOthers returns when name got its value or was removed. It is zero if that was by this node's upload.
func changedByOthers(tx store.Tx, name string, node wire.NodeID) (time.Time, error) {
	v, unset := vault.Head(tx, name)
	if unset != nil {
		removal, err := vault.Newest(tx, name)
		if !removal.Removed || removal.State != "" {
			return time.Time{}, err
		}
		return removal.Time, err
	}
	var last lastUpload
	_, err := tx.GetJSON(store.Observations, lastUploadKey(name), &last)
	switch {
	case last.Version != v.Number:
		return v.Time, err
	case last.Node == node:
		return time.Time{}, err
	}
	return last.Changed, err
}

// outdated returns the targets whose files are followed, and must not replace what the vault has.
func (u *Uploads) outdated(tx store.Tx, node *registry.Node, upload *wire.Upload, nodeTime time.Time) (map[string]bool, error) {
	outdated, stored := map[string]bool{}, u.of(node.ID).stored
	if !strings.HasPrefix(upload.ID, followPrefix) {
		return outdated, nil
	}
	var overtakenAt time.Time
	for _, file := range upload.Files {
		if stored[file.Target] == "" {
			// A new machine's file may be a fresh copy of an old one. Its next change counts.
			_, unset := vault.Head(tx, file.Name)
			outdated[file.Target] = unset == nil && u.followedElsewhere(node, file.Name)
			continue
		}
		at, err := changedByOthers(tx, file.Name, node.ID)
		if err != nil {
			return nil, err
		}
		outdated[file.Target] = at.After(changedAt(file, nodeTime))
		if outdated[file.Target] && at.After(overtakenAt) {
			overtakenAt = at
		}
	}
	// Another node may have renewed a certificate and kept its key. This node's key must not join that certificate.
	for _, file := range upload.Files {
		if overtakenAt.After(changedAt(file, nodeTime)) && u.followedElsewhere(node, file.Name) {
			outdated[file.Target] = true
		}
	}
	return outdated, nil
}

// storedAs is the time of a change. One that a person has asked for counts from now, however old its file is.
func storedAs(upload *wire.Upload, file wire.UploadedFile, nodeTime time.Time) time.Time {
	if strings.HasPrefix(upload.ID, followPrefix) {
		return changedAt(file, nodeTime)
	}
	return time.Now()
}

// followedElsewhere reports whether name already follows a file on another active node.
func (u *Uploads) followedElsewhere(node *registry.Node, name string) bool {
	return slices.ContainsFunc(u.Registry.Nodes(), func(other *registry.Node) bool {
		_, report := u.Fleet.Last(other.ID) // a revoked node's has no sources
		stored := func(source wire.Source) bool {
			return source.Name == name && u.of(other.ID).stored[source.Target] != ""
		}
		if other.ID == node.ID || !slices.ContainsFunc(report.Sources, stored) {
			return false
		}
		_, followed := u.mayUpload(other, name)
		return followed
	})
}
