package admin

import (
	"fmt"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/vault"
	"postern/internal/secret"
)

// Init makes the vault and returns its recovery key.
func (ad *Admin) Init(caller Caller, passphrase api.Plain) (recovery api.Plain, err error) {
	err = ad.Perform(caller, "init", nil, func(a audit.Act) error {
		if err := vault.CheckPassphrase(passphrase.Value); err != nil {
			return err
		}
		recovery.Value, err = ad.Vault.Init(passphrase.Value, a.Record)
		return err
	})
	ad.lockChanged(err)
	return recovery, err
}

// Unlock takes the passphrase or the recovery key, and delivers what is owed.
func (ad *Admin) Unlock(caller Caller, phrase api.Plain) (none, error) {
	err := ad.Perform(caller, "unlock", nil, func(a audit.Act) error { return ad.Vault.Unlock(phrase.Value, a.Record) })
	ad.lockChanged(err)
	return none{}, err
}

// BootKey returns the master key, for unattended boot.
func (ad *Admin) BootKey(caller Caller, phrase api.Plain) (master api.Plain, err error) {
	err = ad.Perform(caller, "boot-key", nil, func(a audit.Act) error {
		if master.Value, err = ad.Vault.BootKey(phrase.Value); err != nil {
			return err
		}
		return ad.DB.Update(a.Record)
	})
	if err != nil {
		master.Clear()
	}
	return master, err
}

// UnlockAtBoot takes ownership of what BootKey returned.
func (ad *Admin) UnlockAtBoot(master secret.Value) error {
	err := ad.Perform(Itself(), "unlock", nil, func(a audit.Act) error {
		a.Detail = "by the boot key"
		return ad.Vault.UnlockAtBoot(master, a.Record)
	})
	ad.lockChanged(err)
	return err
}

// Lock forgets the master key, even if that cannot be audited.
func (ad *Admin) Lock(caller Caller, _ none) (api.Locking, error) {
	return api.Locking{}, ad.Perform(caller, "lock", nil, func(a audit.Act) error {
		ad.Vault.Lock()
		ad.NoteLockChanged()
		if err := ad.DB.Update(a.Record); err != nil {
			return fmt.Errorf("the hub is locked, but could not write that to the audit log: %w", err)
		}
		return nil
	})
}

func (ad *Admin) lockChanged(failure error) {
	if failure == nil {
		ad.NoteLockChanged()
	}
}

// NoteLockChanged tells the other parts that the vault has been locked or unlocked.
func (ad *Admin) NoteLockChanged() {
	state := ad.Vault.State()
	ad.Log.Info("the vault is " + string(state))
	ad.LockChanged.Raise()
	ad.Checks.RunAll()
	if state == vault.Unlocked {
		ad.Fleet.WakeAll()
	}
}
