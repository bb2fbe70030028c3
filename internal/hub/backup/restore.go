package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"postern/internal/durable"
	"postern/internal/hub/audit"
	"postern/internal/hub/cluster"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/secret"
)

// marker is in the state directory from a restore's first write to its last.
const marker = "restoring"

// Unfinished is an error for a state directory whose restore was cut short.
func Unfinished(dir *durable.Dir) error {
	if _, err := dir.Stat(marker); err == nil {
		return fmt.Errorf("the restore into %s was cut short: run `postern restore` again", dir.Path(""))
	}
	return nil
}

// Claim opens and locks a state directory for Restore. It refuses one that has a vault.
func Claim(path string) (*durable.Dir, error) {
	dir, err := durable.OpenState(durable.OS{}, path)
	if err != nil {
		return nil, err
	}
	if err = dir.Lock(); err != nil {
		err = fmt.Errorf("%w: stop the hub first", err)
	} else if Unfinished(dir) == nil {
		err = checkUnused(dir)
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// Restore fills a state directory from Claim. The hub then has a new epoch and
// no invites, and sends nothing until it is confirmed.
func Restore(dir *durable.Dir, backup io.Reader, phrase secret.Value, actor string) error {
	if err := dir.WriteFile(marker, nil); err != nil {
		return err
	}
	if err := unpack(dir, backup, phrase); err != nil {
		return err
	}
	db, err := store.Open(dir)
	if err != nil {
		return err
	}
	err = db.Update(func(tx store.Tx) error {
		return errors.Join(cluster.BeginAlone(tx),
			audit.Append(tx, audit.Row{Actor: actor, Action: "restore", Detail: fmt.Sprint("at revision ", vault.Revision(tx))}))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	return errors.Join(dir.Remove(marker), dir.Sync())
}

// checkUnused allows the files of a hub that has started and never been given a vault.
func checkUnused(dir *durable.Dir) error {
	if _, err := dir.Stat(store.File); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	db, err := store.Open(dir)
	if err != nil {
		return fmt.Errorf("%w; to restore, %s", err, makeRoom(dir))
	}
	defer db.Close()
	v, err := vault.Open(db)
	if err != nil || v.State() != vault.Uninitialised {
		return errors.Join(err, fmt.Errorf("%s already holds a vault: %s", dir.Path(""), makeRoom(dir)))
	}
	return nil
}

func makeRoom(dir *durable.Dir) string {
	return fmt.Sprintf("first move %s out of that directory, and leave %s, which knows the revocations since the backup",
		dir.Path(store.File), registry.File)
}

func unpack(dir *durable.Dir, backup io.Reader, phrase secret.Value) error {
	// These files belong to the database that was here.
	if err := errors.Join(dir.Remove(audit.JournalFile), cluster.EraseFiles(dir), registry.SetAside(dir)); err != nil {
		return err
	}
	err := Read(backup, phrase, func(name string, content io.Reader) error {
		if IsConfig(name) {
			return nil
		}
		return save(dir, name, content)
	})
	return errors.Join(err, dir.Sync())
}

func save(dir *durable.Dir, name string, content io.Reader) error {
	file, err := dir.Open(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}
