package daemon

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"postern/internal/cli"
	"postern/internal/hub"
	"postern/internal/hub/api"
	"postern/internal/hub/config"
	"postern/internal/secret"
)

// BootCredential is the systemd credential that holds the master key.
const BootCredential = "postern-boot-key"

// unlockUnattended unlocks the vault if the operator has provided for that.
func (d *daemon) unlockUnattended() error {
	if credentials := os.Getenv("CREDENTIALS_DIRECTORY"); credentials != "" {
		master, err := os.ReadFile(filepath.Join(credentials, BootCredential))
		if err == nil {
			return d.hub.UnlockAtBoot(secret.New(master))
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if d.config.PassphraseFile == "" {
		return nil
	}
	phrase, err := cli.ReadLine(config.Locate(d.config.PassphraseFile), "")
	defer phrase.Clear()
	if err != nil {
		return err
	}
	_, err = d.hub.Unlock(hub.Itself(), api.Plain{Value: phrase})
	return err
}
