package daemon

import (
	"errors"
	"fmt"
	"os"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/hub/appliance"
	"postern/internal/secret"
)

// unlockUnattended unlocks the vault if the operator has provided for that.
func (d *daemon) unlockUnattended(k keys) {
	err := unlockByBootKey(k)
	if err != nil {
		err = fmt.Errorf("%w: run `postern unlock`, then `postern boot-key`", err)
	}
	if d.started.PassphraseFile != "" {
		err = errors.Join(err, d.unlockByPassphraseFile(k))
	}
	if err != nil {
		d.log.Error("unattended unlock failed", "error", err)
		d.bootFault.Store(err.Error())
	}
}

func (d *daemon) unlockFailure() string {
	fault, _ := d.bootFault.Load().(string)
	return fault
}

func unlockByBootKey(k keys) error {
	if !appliance.InUnit() {
		return nil
	}
	master, _ := os.ReadFile(appliance.HandedBootKey) // without it, the hub starts locked
	switch {
	case len(master) > 0:
		if err := k.unlockAtBoot(secret.New(master)); err != nil {
			return fmt.Errorf("the boot key is stale: %w", err)
		}
	case appliance.HasBootKey():
		return errors.New("the boot key does not decrypt on this machine")
	}
	return nil
}

// unlockByPassphraseFile reads the file even if it is not needed now, to find out that it is missing.
func (d *daemon) unlockByPassphraseFile(k keys) error {
	path := d.started.PassphraseFile
	if appliance.InUnit() {
		path = appliance.HandedPassphrase
	}
	phrase, err := cli.ReadPassphrase(path, "")
	defer phrase.Clear()
	if errors.Is(err, cli.ErrEmpty) { // a file that is missing is handed over empty
		err = errors.New("it is missing or empty")
	}
	if err == nil && d.cluster.Keys.State() == api.Locked {
		err = k.unlock(d.itself(), api.Plain{Value: phrase})
	}
	if err != nil {
		return fmt.Errorf("passphrase_file %s: %w", d.started.PassphraseFile, err)
	}
	return nil
}
