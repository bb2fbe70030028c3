package identity

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"postern/internal/durable"
	"postern/internal/names"
	"postern/internal/pinnedtls"
	"postern/internal/seal"
	"postern/internal/wire"
)

const (
	// nextFolder holds keys that the hub has yet to store. Renaming it to
	// switchingFolder commits the node to them.
	nextFolder      = "next"
	switchingFolder = "switching"
	// formerSealingFile opens the cache until that has been sealed to the new key.
	formerSealingFile = "seal.former.key"
)

// amend changes the details on disk. A running Identity keeps those that it was loaded with.
func (id *Identity) amend(change func(*Details)) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	next := id.stored
	change(&next)
	if next == id.stored {
		return nil
	}
	if err := id.dir.WriteJSON(detailsFile, next); err != nil {
		return err
	}
	id.stored = next
	return nil
}

// SetEndpoint records what the hub has been told. A node that dials takes no
// requests, so it needs no former transport key.
func (id *Identity) SetEndpoint(endpoint string) error {
	return id.amend(func(d *Details) {
		d.Endpoint = endpoint
		if endpoint == "" {
			d.FormerTransport = wire.VerifyKey{}
		}
	})
}

// HubKeys are the pins, as a beat reports them.
func (d *Details) HubKeys() wire.HubKeys {
	return wire.HubKeys{
		Certificate: d.Hub.Certificate, Transport: d.Hub.Transport, Approval: d.Hub.Approval, Sealing: d.HubSealing,
	}
}

// VerifyRequest checks a claim against the hub's transport key. The key before
// it counts until the new one is first used, since only that shows that the
// hub knows of the change.
func (id *Identity) VerifyRequest(claim wire.Claim, route wire.Route) error {
	err := claim.Verify(id.Hub.Transport, route, id.ID, time.Now())
	id.mu.Lock()
	former := id.stored.FormerTransport
	id.mu.Unlock()
	switch {
	case former == wire.VerifyKey{}:
		return err
	case err == nil:
		return id.amend(func(d *Details) {
			if d.Hub.Transport == id.Hub.Transport {
				d.FormerTransport = wire.VerifyKey{}
			}
		})
	case errors.Is(err, wire.ErrSignature):
		return claim.Verify(former, route, id.ID, time.Now())
	}
	return err
}

// Renew applies the change of keys or name in a verified reply. If it returns true, the identity on disk has
// changed and must be loaded again.
func (id *Identity) Renew(r wire.Renewal) (changed bool, err error) {
	switch {
	case r.Hub != wire.HubKeys{}:
		err := id.amend(func(d *Details) {
			if d.Hub.Transport != r.Hub.Transport {
				d.FormerTransport = d.Hub.Transport
			}
			d.Hub.Certificate = r.Hub.Certificate
			d.Hub.Transport = r.Hub.Transport
			d.Hub.Approval = r.Hub.Approval
			d.HubSealing = r.Hub.Sealing
			if d.Name == "" {
				d.Name = r.Name
			}
		})
		return err == nil, err
	case r.Renames():
		if err := names.CheckShort(r.Name); err != nil {
			return false, fmt.Errorf("the hub's new name for this node: %w", err)
		}
		err := id.amend(func(d *Details) { d.Name = r.Name })
		return err == nil, err
	case r.MakeKeys:
		return false, id.makeNextKeys()
	case r.UseKeys != wire.NodeKeys{} && r.UseKeys == id.NextKeys():
		if err := id.amend(func(d *Details) { d.FormerKey = id.Signing.Public() }); err != nil {
			return false, err
		}
		err := errors.Join(id.dir.Rename(nextFolder, switchingFolder), id.dir.Sync())
		_, statErr := id.dir.Stat(switchingFolder)
		return statErr == nil, err
	}
	return false, errors.New("the hub names keys that this node has not made")
}

// NextKeys are the keys that wait for the hub to store them, or zero.
func (id *Identity) NextKeys() wire.NodeKeys {
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.next
}

// makeNextKeys makes new keys, unless the node has some already. It discards any that a crash left half made.
func (id *Identity) makeNextKeys() error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.next != (wire.NodeKeys{}) {
		return nil
	}
	if err := id.dir.RemoveAll(nextFolder); err != nil {
		return err
	}
	dir, err := id.dir.Sub(nextFolder)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := createKeys(dir); err != nil {
		return err
	}
	_, id.next, err = readKeys(dir)
	return err
}

// readKeys returns the signing key in dir, and the public halves of all its keys.
func readKeys(dir *durable.Dir) (wire.SigningKey, wire.NodeKeys, error) {
	signing, signingErr := readKey(dir, signingFile, wire.SigningKeyFromSeed)
	sealing, sealingErr := readKey(dir, sealingFile, seal.ParseIdentity)
	certificate, certificateErr := pinnedtls.LoadCertificate(dir)
	if err := errors.Join(signingErr, sealingErr, certificateErr); err != nil {
		return signing, wire.NodeKeys{}, err
	}
	keys := wire.NodeKeys{
		Signing: signing.Public(), Sealing: sealing.Recipient(), Certificate: pinnedtls.Pin(certificate),
	}
	return signing, keys, nil
}

// finishSwitch copies committed keys into place. It can be cut short and run again.
func finishSwitch(dir *durable.Dir) error {
	if _, err := dir.Stat(switchingFolder); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	from, err := dir.Sub(switchingFolder)
	if err != nil {
		return err
	}
	defer from.Close()
	files, err := from.Names()
	if err != nil {
		return err
	}
	for _, name := range files {
		if err := installKey(from, dir, name); err != nil {
			return err
		}
	}
	return dir.RemoveAll(switchingFolder)
}

// installKey copies one file. A sealing key that it replaces is kept, since the cache is still sealed to it.
func installKey(from, to *durable.Dir, name string) error {
	content, err := from.ReadFile(name)
	if err != nil {
		return err
	}
	defer clear(content)
	if name == sealingFile {
		old, err := to.ReadFile(name)
		defer clear(old)
		if err == nil && !bytes.Equal(old, content) {
			if err := to.WriteFile(formerSealingFile, old); err != nil {
				return err
			}
		}
	}
	return to.WriteFile(name, content)
}

// ForgetFormerSealing deletes the old sealing key, once nothing is sealed to it.
func (id *Identity) ForgetFormerSealing() error {
	id.FormerSealing = nil
	return errors.Join(id.dir.Remove(formerSealingFile), id.dir.Sync())
}
