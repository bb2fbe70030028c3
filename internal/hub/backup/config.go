package backup

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"postern/internal/durable"
	"postern/internal/hub/config"
)

// StagedConfig is a backup's config, written beside its place and not yet in it.
type StagedConfig struct {
	// StateDir is where the hub will look for its state after Commit.
	StateDir string
	// Aside is set if an operator's own config stays, and is where the backup's goes.
	Aside string

	// temporary is empty if the same config is there already.
	path, temporary string
	// made is the folders that were missing, the deepest first.
	made []string
}

// StageConfig prepares to put text at path, unless an operator's own config is
// there. The caller must Commit or Discard it.
func StageConfig(path string, text []byte) (*StagedConfig, error) {
	s := &StagedConfig{path: path}
	present, err := config.Load(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case isInUse(present.StateDir):
		return nil, fmt.Errorf("%s: %w: stop the hub first", present.StateDir, durable.ErrInUse)
	case present.AsInstalled():
	case string(present.Text) == string(text):
		s.StateDir = present.StateDir
		return s, nil
	default:
		s.StateDir, s.Aside = present.StateDir, path+".from-backup"
	}
	if err = s.write(text); err == nil && s.Aside == "" {
		err = s.load()
	}
	if err != nil {
		s.Discard()
		return nil, err
	}
	return s, nil
}

// isInUse works for a state directory of any owner.
func isInUse(path string) bool {
	folder, err := os.Open(path)
	if err != nil {
		return false
	}
	defer folder.Close()
	return errors.Is(durable.NewDir(durable.OS{}, folder).Lock(), durable.ErrInUse)
}

// write stages text in the config's own folder, where its relative paths start.
func (s *StagedConfig) write(text []byte) error {
	folder := filepath.Dir(s.path)
	for above := folder; isMissing(above); above = filepath.Dir(above) {
		s.made = append(s.made, above)
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	s.temporary = filepath.Join(folder, ".postern-"+rand.Text())
	return durable.InFolder(s.temporary, func(dir *durable.Dir, name string) error { return dir.Create(name, text, durable.Public) })
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (s *StagedConfig) load() error {
	cfg, err := config.Load(s.temporary)
	if err != nil {
		return fmt.Errorf("%s: to restore without it, write your own %s first", strings.ReplaceAll(err.Error(), s.temporary, "the backup's "+ConfigFile), s.path)
	}
	s.StateDir = cfg.StateDir
	return nil
}

// Commit puts the config in its place, durably and in one step.
func (s *StagedConfig) Commit() error {
	if s.temporary == "" {
		return nil
	}
	defer os.Remove(s.temporary)
	return durable.InFolder(cmp.Or(s.Aside, s.path), func(dir *durable.Dir, name string) error {
		return errors.Join(dir.Rename(filepath.Base(s.temporary), name), dir.Sync())
	})
}

// Discard takes away all that StageConfig wrote.
func (s *StagedConfig) Discard() {
	for _, path := range append([]string{s.temporary}, s.made...) {
		_ = os.Remove(path)
	}
}
