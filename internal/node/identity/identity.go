// Package identity is the node's identity/ folder: its keys, its hub's pins
// and its replay marks. The folder is made and deleted whole.
package identity

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"postern/internal/durable"
	"postern/internal/pinnedtls"
	"postern/internal/seal"
	"postern/internal/wire"
)

const (
	folder        = "identity"
	detailsFile   = "identity.json"
	signingFile   = "sign.key"
	sealingFile   = "seal.key"
	marksFile     = "marks"
	detailsFormat = 1
)

// Details is what enrolment settled.
type Details struct {
	Version    int          `json:"version"`
	ID         wire.NodeID  `json:"id"`
	Name       string       `json:"name"`
	Invite     wire.Digest  `json:"invite"`
	Hub        wire.HubPins `json:"hub"`
	HubSealing wire.SealKey `json:"hub_sealing_key"`
	// Endpoint is the last that the hub was told, or empty for "I dial".
	Endpoint string `json:"endpoint,omitempty"`
	// FingerprintKey is where the key for the digests of written files first comes from.
	FingerprintKey wire.Digest `json:"fingerprint_key"`
	// FormerTransport is the hub's key before the pinned one, and FormerKey the node's own before its present one.
	FormerTransport wire.VerifyKey `json:"former_transport_key,omitzero"`
	FormerKey       wire.VerifyKey `json:"former_key,omitzero"`
}

// Identity is an enrolled node.
type Identity struct {
	Details
	Signing wire.SigningKey
	// Sealing is nil if seal.key cannot be used, and SealingErr says why. The
	// node still runs, so that it can report that.
	Sealing    *seal.Identity
	SealingErr error
	Marks      *Marks

	// FormerSealing is set from a rotation until the cache has been sealed anew.
	FormerSealing *seal.Identity

	state, dir *durable.Dir
	mu         sync.Mutex
	stored     Details
	next       wire.NodeKeys
	hubs       wire.Hubs
}

// ErrNotEnrolled is a node that never enrolled, or was revoked.
var ErrNotEnrolled = errors.New("this node is not enrolled: run `postern invite` on the hub, then `postern-node enroll --token-file -` here")

// Exists reports whether the state directory at path has an identity.
func Exists(path string) bool {
	_, err := os.Stat(filepath.Join(path, folder))
	return err == nil
}

// IsMissing is the opposite of Exists, but for a state directory that the caller may not look into.
func IsMissing(path string) bool {
	_, err := os.Stat(filepath.Join(path, folder))
	return errors.Is(err, fs.ErrNotExist)
}

// Load reads the identity in a state directory.
func Load(state *durable.Dir) (*Identity, error) {
	if _, err := state.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotEnrolled
	}
	dir, err := state.Sub(folder)
	if err != nil {
		return nil, err
	}
	if err := finishSwitch(dir); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	id := &Identity{state: state, dir: dir}
	id.FormerSealing, _ = readKey(dir, formerSealingFile, seal.ParseIdentity) // usually there is none
	if _, err := dir.Stat(nextFolder); err == nil {
		if next, err := dir.Sub(nextFolder); err == nil {
			_, id.next, _ = readKeys(next) // half-made keys were never reported, and are made again
			_ = next.Close()
		}
	}
	id.Sealing, id.SealingErr = readKey(dir, sealingFile, seal.ParseIdentity)
	if err = dir.ReadJSON(detailsFile, detailsFormat, &id.Details); err == nil {
		id.Signing, err = readKey(dir, signingFile, wire.SigningKeyFromSeed)
	}
	if err == nil {
		id.Marks, err = OpenMarks(dir)
	}
	if err != nil {
		return nil, errors.Join(withRemedy(err), dir.Close())
	}
	id.stored, id.hubs = id.Details, decodeHubs(dir.ReadFile(hubsFile))
	return id, nil
}

// withRemedy says what to do, if err is about a file of the identity that is lost.
func withRemedy(err error) error {
	if errors.Is(err, durable.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: enrol again with a token from `postern invite --replace`", err)
	}
	return err
}

func readKey[Key any](dir *durable.Dir, name string, parse func([]byte) (Key, error)) (key Key, err error) {
	raw, err := dir.ReadFile(name)
	if err != nil {
		return key, err
	}
	defer clear(raw)
	if key, err = parse(raw); err != nil {
		err = fmt.Errorf("%s is %w: %w", dir.Path(name), durable.ErrDamaged, err)
	}
	return key, err
}

// Close releases the folder.
func (id *Identity) Close() error { return errors.Join(id.Marks.slot.Close(), id.dir.Close()) }

// Certificate loads the certificate that the hub has pinned.
func (id *Identity) Certificate() (tls.Certificate, error) {
	certificate, err := pinnedtls.LoadCertificate(id.dir)
	return certificate, withRemedy(err)
}

// Delete removes the folder, after which nothing that was sealed to the node opens.
func (id *Identity) Delete() error { return id.state.RemoveAll(folder) }
