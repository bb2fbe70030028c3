package members

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/audit"
	"postern/internal/hub/portkeys"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// PublicKeys are the keys that every node should pin. The vault must be unlocked.
func (m *Members) PublicKeys() wire.HubKeys {
	keys := m.Keyring.Public()
	keys.Approval, keys.Sealing = m.Vault.Public()
	return keys
}

// WithKeysFixed runs use while no key of the hub is rotated.
func (m *Members) WithKeysFixed(use func() error) error {
	m.rotating.Lock()
	defer m.rotating.Unlock()
	return use()
}

// Rotate replaces one of the hub's keys. Nodes learn of it in a reply that the
// approval key signs, and the old key stays until the last of them has. Open
// invites pin the old one, so they are void.
func (m *Members) Rotate(a audit.Act, request api.RotateRequest, result *api.Rotated) error {
	m.rotating.Lock()
	defer m.rotating.Unlock()
	if err := m.Vault.CheckCanSend(); err != nil {
		return err
	}
	// Even a rotation that fails half way may have changed a key.
	defer m.Fleet.WakeAll()
	defer m.PinsMoved.Raise()
	a.Detail, a.Also = string(request.Key), countRotation
	change := registry.Change{VoidInvites: true, Record: a.Record}
	rotate := portkeys.RotateCertificate
	switch request.Key {
	case api.TransportKey:
		rotate = portkeys.RotateTransport
	case api.Certificate:
	case api.ApprovalKey:
		return m.renewVault(nil, change, result)
	case api.Passphrase:
		if err := vault.CheckPassphrase(request.NewPassphrase.Value); err != nil {
			return err
		}
		fallthrough
	case api.RecoveryKey:
		return m.renewVault(&vault.Rekey{Phrase: request.Phrase.Value, NewPassphrase: request.NewPassphrase.Value}, change, result)
	default:
		return api.CodeInvalid.Errorf("the hub has no key %q", request.Key)
	}
	change.Record = func(tx store.Tx) error { return errors.Join(rotate(tx), a.Record(tx)) }
	_, err := m.Registry.Apply(func() (registry.Change, error) { return change, nil })
	return err
}

const rotationsRow = "rotations"

// Rotations counts them. A backup from before the last lacks a key that nodes have moved to.
func Rotations(tx store.Tx) (count uint64, err error) {
	_, err = tx.GetJSON(store.Meta, rotationsRow, &count)
	return count, err
}

func countRotation(tx store.Tx) error {
	count, err := Rotations(tx)
	return errors.Join(err, tx.PutJSON(store.Meta, rotationsRow, count+1))
}

// renewVault commits new vault keys, with all that is encrypted or authenticated under the old.
func (m *Members) renewVault(rekey *vault.Rekey, change registry.Change, result *api.Rotated) error {
	return m.Vault.Renew(rekey, func(r *vault.Renewal) error {
		result.RecoveryKey.Value, change.Fresh = r.RecoveryKey, rekey != nil
		record := change.Record
		change.Record = func(tx store.Tx) error {
			return errors.Join(m.OnRenew(tx, r), r.Store(tx), record(tx))
		}
		_, err := m.Registry.Apply(func() (registry.Change, error) {
			for _, node := range m.Registry.Nodes() {
				if renewed := *node; rekey != nil && node.Verify(r.Old) == nil {
					renewed.Authenticate(r.New)
					change.Nodes = append(change.Nodes, &renewed)
				}
			}
			return change, nil
		})
		if rekey != nil && (errors.Is(err, store.ErrInDoubt) || errors.Is(err, store.ErrUnknownOutcome)) {
			err = fmt.Errorf("%w. If it was kept, you have no recovery key or boot key: run `postern rotate recovery-key` again", err)
		}
		return err
	})
}

// noticeTime is how long old keys are kept for a revoked node to fetch its notice.
const noticeTime = 7 * 24 * time.Hour

// RetireKeys deletes each old certificate and transport key once no node pins it.
func (m *Members) RetireKeys(ctx context.Context) error {
	for backoff.Sleep(ctx, time.Hour, m.PinsMoved) && backoff.Sleep(ctx, 200*time.Millisecond, nil) {
		if m.Keyring.Retiring() == 0 {
			continue
		}
		certificates, transports := map[wire.Digest]bool{}, map[wire.VerifyKey]bool{}
		m.rotating.Lock()
		for _, node := range m.Registry.Nodes() {
			if node.Active() || !node.Notified && time.Since(node.Revoked) < noticeTime {
				pins := m.PinsOf(node)
				certificates[pins.Certificate], transports[pins.Transport] = true, true
			}
		}
		err := m.Keyring.Retire(certificates, transports)
		m.rotating.Unlock()
		if err != nil {
			m.Log.Error("cannot retire an old key", "error", err)
		}
	}
	return nil
}

// PinsOf returns the hub's keys as a node last reported them, or was given them.
func (m *Members) PinsOf(node *registry.Node) wire.HubKeys {
	_, report := m.Fleet.Last(node.ID)
	return cmp.Or(report.Hub, node.Hub)
}
