// Package identity is the node's identity/ folder: its keys, its hub's pins
// and its replay marks. The folder is made and deleted whole. Start at Enroll and Load.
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

// Details is what the node and its hub agreed at enrolment, as stored in identity.json.
type Details struct {
	Version    int          `json:"version"`
	ID         wire.NodeID  `json:"id"`
	Name       string       `json:"name"`
	Invite     wire.Digest  `json:"invite"`
	Hub        wire.HubPins `json:"hub"`
	HubSealing wire.SealKey `json:"hub_sealing_key"`
	// Endpoint is the listening address that the hub was last told. It is empty for a dialling node.
	Endpoint string `json:"endpoint,omitempty"`
	// FingerprintKey is the initial key for the digests of written files.
	FingerprintKey wire.Digest `json:"fingerprint_key"`
	// FormerTransport is the hub's previous transport key, and FormerKey is the node's previous signing key.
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

	// FormerSealing is the previous sealing key. After a key rotation it is kept until the cache is sealed again.
	FormerSealing *seal.Identity

	state, dir *durable.Dir
	mu         sync.Mutex
	stored     Details
	next       wire.NodeKeys
	hubs       wire.Hubs
}

// ErrNotEnrolled is a node that never enrolled, or was revoked.
var ErrNotEnrolled = errors.New("this node is not enrolled: " +
	"run `postern invite` on the hub, then `postern-node enroll --token-file -` here")

// Exists reports whether the state directory at path has an identity.
func Exists(path string) bool {
	_, err := os.Stat(filepath.Join(path, folder))
	return err == nil
}

// IsMissing reports whether there is certainly no identity. If the caller may not
// look into the state directory, both it and Exists are false.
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
	err = dir.ReadJSON(detailsFile, detailsFormat, &id.Details)
	if err == nil {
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

// withRemedy adds what to do, if err is about a missing or damaged file of the identity.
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
