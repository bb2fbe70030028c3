//go:build linux

package backup

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"filippo.io/age"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/audit"
	"postern/internal/hub/config"
	"postern/internal/hub/members"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Runner makes backups of a hub that runs: when asked, and for backup_command. It is safe for concurrent use.
type Runner struct {
	DB      *store.DB
	Vault   *vault.Vault
	Members *members.Members
	Config  func() *config.Hub
	Log     *slog.Logger
	// Soon is to be raised when backup_command may be due before its delay is over.
	Soon backoff.Signal
	// Patience is how long backup_command may go without progress. Zero stands for two minutes.
	Patience time.Duration
	// Shared, if set, reports whether there are several hubs.
	Shared func() bool

	// failure is why backup_command last failed.
	failure atomic.Value
}

// backupState is all that a backup is worth making again for.
type backupState struct {
	Revision     uint64      `json:"revision"`
	Generation   uint64      `json:"generation"`
	RolloutSteps uint64      `json:"rollout_steps"`
	Rotations    uint64      `json:"rotations"`
	Config       wire.Digest `json:"config"`
}

// lastBackup is the meta row of the last backup that was written to its end.
type lastBackup struct {
	backupState
	Time time.Time `json:"time"`
}

const (
	lastBackupRow = "last-backup"
	// lastPipedRow counts only backup_command, which an operator's own backup does not stand in for.
	lastPipedRow = "last-piped-backup"
)

// backupStates returns the present state, and that of the backup in row.
func (r *Runner) backupStates(row string) (present backupState, last lastBackup, err error) {
	cfg := r.configDigest()
	err = r.DB.View(func(tx store.Tx) error {
		present = backupState{Revision: vault.Revision(tx), Generation: tx.In(store.Nodes).Sequence(), Config: cfg}
		present.RolloutSteps = tx.In(store.Rollouts).Sequence()
		present.Rotations, err = members.Rotations(tx)
		_, lastErr := tx.GetJSON(store.Meta, row, &last)
		return errors.Join(err, lastErr)
	})
	return present, last, err
}

// configDigest leaves out what differs between hubs, or each failover would be worth a backup.
func (r *Runner) configDigest() wire.Digest {
	if r.Shared == nil || !r.Shared() {
		return ConfigOf(r.Config()).digest()
	}
	return sha256.Sum256(fmt.Append(nil, r.Config().Digests())) // in the order of the keys
}

// Status says when the last backup was made, and why backup_command fails.
func (r *Runner) Status() api.BackupStatus {
	present, last, _ := r.backupStates(lastBackupRow) // unreadable is as good as never
	failure, _ := r.failure.Load().(string)
	status := api.BackupStatus{Last: last.Time, Failure: failure}
	if last.Time.IsZero() {
		return status
	}
	status.Outdated = last.Rotations != present.Rotations
	_ = r.DB.View(func(tx store.Tx) error { // as above
		status.LacksRevocation = registry.LastWithdrawal(tx) > last.Generation
		return nil
	})
	return status
}

// OwedSince reports whether backup_command is due, and has not succeeded since the given time.
func (r *Runner) OwedSince(start time.Time) bool {
	present, last, err := r.backupStates(lastPipedRow)
	return err != nil || last.Time.Before(start) && present != last.backupState
}

// begunBackup is all that a backup takes under the hub's locks. Nothing in it grows with the vault.
type begunBackup struct {
	buffered  *bufio.Writer
	encrypted io.WriteCloser
	files     map[string][]byte
	database  store.Snapshot
	state     backupState
}

// beginBackup fixes what a backup to w holds. Unless it fails, write must follow.
func (r *Runner) beginBackup(a audit.Act, w io.Writer) (*begunBackup, error) {
	// The header waits in the buffer, so that no slow reader is waited for with the keys in hand.
	b := &begunBackup{buffered: bufio.NewWriterSize(w, 256<<10)}
	begin := func(keys *vault.Keys) (err error) {
		if err := r.DB.Update(a.Record); err != nil {
			return err
		}
		wrap := func(fileKey []byte) ([]byte, error) { return r.Vault.WrapForBackup(keys, fileKey) }
		if b.encrypted, err = age.Encrypt(b.buffered, Wrapper(wrap)); err != nil {
			return err
		}
		b.files = ConfigOf(r.Config())
		if b.state, _, err = r.backupStates(lastBackupRow); err == nil {
			b.database, err = r.DB.Snapshot()
		}
		return err
	}
	return b, r.Members.WithKeysFixed(func() error { return r.Vault.With(begin) })
}

// write holds no lock, so that neither a revocation nor `lock` waits for it.
func (b *begunBackup) write() error {
	database, err := b.database.Copy()
	if err != nil {
		return err
	}
	defer database.Close()
	return errors.Join(Write(b.encrypted, b.files, database), b.buffered.Flush())
}

// writeBackup writes one backup to w. done must be called once it is safely stored, and notes it in the given rows.
func (r *Runner) writeBackup(a audit.Act, w io.Writer) (done func(rows ...string) error, err error) {
	b, err := r.beginBackup(a, w)
	if err != nil {
		return nil, err
	}
	return func(rows ...string) error {
		return r.DB.Update(func(tx store.Tx) (err error) {
			for _, row := range rows {
				err = errors.Join(err, tx.PutJSON(store.Meta, row, lastBackup{b.state, audit.Now()}))
			}
			return err
		})
	}, b.write()
}

// Make writes one consistent, encrypted backup.
func (r *Runner) Make(a audit.Act, w io.Writer) error {
	done, err := r.writeBackup(a, w)
	if err != nil {
		return err
	}
	return done(lastBackupRow)
}

var backupRetry = backoff.Policy{First: 10 * time.Second, Most: 30 * time.Minute}

// Run gives backup_command a backup whenever the last is out of date.
func (r *Runner) Run(ctx context.Context) error {
	for failures, delay := 0, time.Duration(0); backoff.Sleep(ctx, delay, r.Soon); {
		cfg := r.Config()
		delay = max(time.Duration(cfg.BackupDelay), 100*time.Millisecond)
		present, last, err := r.backupStates(lastPipedRow)
		switch {
		case cfg.BackupCommand == nil:
			delay = time.Hour
		case r.Vault.CheckCanSend() != nil:
			continue
		case err == nil && present != last.backupState:
			err = r.pipeBackup(ctx, cfg.BackupCommand)
		}
		failure := ""
		if failures++; err != nil && ctx.Err() == nil {
			failure, delay = wire.Printable("backup_command failed: "+err.Error()), max(delay, backupRetry.After(failures))
			r.Log.Error("backup_command failed, and will be tried again", "error", err)
		} else {
			failures = 0
		}
		r.failure.Store(failure)
	}
	return nil
}
