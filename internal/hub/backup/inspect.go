package backup

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"postern/internal/durable"
	"postern/internal/hub/audit"
	"postern/internal/hub/portkeys"
	"postern/internal/hub/registry"
	"postern/internal/hub/selection"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/secret"
	"postern/internal/wire"
)

// opened is a backup's config, and its database in a temporary folder with the vault unlocked.
type opened struct {
	config Config
	tx     store.Tx
	keys   *vault.Keys
}

// inspect looks into a backup with no hub running.
func inspect(backup io.Reader, phrase secret.Value, look func(opened) error) error {
	scratch, err := os.MkdirTemp("", "postern-backup")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	dir, err := durable.OpenState(durable.OS{}, scratch)
	if err != nil {
		return err
	}
	defer dir.Close()
	// The database's values are encrypted, and its TLS and transport keys open none.
	files := Config{}
	err = Read(backup, phrase, func(name string, content io.Reader) error {
		if name != store.File {
			return files.Take(name, content)
		}
		return save(dir, name, content)
	})
	if err != nil {
		return err
	}
	db, err := store.Open(dir)
	if err != nil {
		return err
	}
	defer db.Close()
	v, err := vault.Open(db)
	if err == nil {
		err = v.Unlock(phrase, func(store.Tx) error { return nil })
	}
	if err != nil {
		return err
	}
	defer v.Lock()
	return v.With(func(keys *vault.Keys) error {
		return db.View(func(tx store.Tx) error { return look(opened{files, tx, keys}) })
	})
}

// Export returns the current values at and below the prefixes, with no hub running.
func Export(backup io.Reader, phrase secret.Value, prefixes ...string) (values secret.Set, err error) {
	err = inspect(backup, phrase, func(b opened) error {
		versions, err := selection.Below(b.tx, prefixes)
		if err == nil {
			values, err = b.keys.ReadAll(b.tx, versions)
		}
		return err
	})
	return values, err
}

// Contents is what Verify found.
type Contents struct {
	Time     time.Time `json:"time"`
	Revision uint64    `json:"revision"`
	Secrets  int       `json:"secrets"`
	Nodes    int       `json:"nodes"`
	// OtherFiles are named by the config, and are not in the backup. A relative path starts at the config's folder.
	OtherFiles []string `json:"other_files,omitempty"`
}

// Verify reads all of a backup that a restored hub would need.
func Verify(backup io.Reader, phrase secret.Value) (c Contents, err error) {
	err = inspect(backup, phrase, func(b opened) error {
		c.Revision = vault.Revision(b.tx)
		return errors.Join(c.readSecrets(b), c.readNodes(b), c.readAudit(b), c.readConfig(b), portkeys.Check(b.tx))
	})
	return c, err
}

// readSecrets decrypts the earlier versions too, which a rollback or a rollout may need.
func (c *Contents) readSecrets(b opened) error {
	heads, err := vault.List(b.tx, "")
	if err != nil {
		return err
	}
	c.Secrets = len(heads)
	for _, head := range heads {
		history, err := vault.History(b.tx, head.Name)
		if err != nil {
			return err
		}
		for _, version := range history {
			value, err := b.keys.Read(b.tx, version)
			value.Clear()
			if err != nil && !version.Removed {
				return err
			}
		}
	}
	return nil
}

func (c *Contents) readNodes(b opened) (err error) {
	readErr := store.EachJSON(b.tx, store.Nodes, func(_ string, node *registry.Node) {
		if node.Active() {
			c.Nodes++
			err = errors.Join(err, node.Verify(b.keys))
		}
	})
	return errors.Join(readErr, err)
}

// readAudit dates the backup by its last row, since making a backup adds one.
func (c *Contents) readAudit(b opened) error {
	if _, err := audit.Verify(b.tx, wire.Digest{}); err != nil {
		return err
	}
	last := audit.Last(b.tx)
	entries, err := audit.Read(b.tx, last, last, audit.Filter{})
	for _, entry := range entries {
		c.Time = entry.Time
	}
	return err
}

func (c *Contents) readConfig(b opened) error {
	// A backup does not say where its config was. This folder only tells relative paths
	// from others, and is deep so that those which start with ".." stay inside it.
	const level = "/?"
	folder := strings.Repeat(level, 16)
	cfg, err := b.config.parse(filepath.Join(folder, ConfigFile))
	if err != nil {
		return err
	}
	for _, file := range cfg.NamedFiles() {
		if strings.HasPrefix(file, level+"/") {
			if file, err = filepath.Rel(folder, file); err != nil {
				return err
			}
		}
		c.OtherFiles = append(c.OtherFiles, file)
	}
	slices.Sort(c.OtherFiles)
	return nil
}
