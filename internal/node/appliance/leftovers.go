package appliance

import (
	"context"
	"os"
	"slices"
	"syscall"

	"postern/internal/names"
	"postern/internal/node/config"
	"postern/internal/node/ledger"
	"postern/internal/systemdunit"
)

// OpenFormerFolders lets the service, from its next start, write in the folders where it has
// leftover files. Otherwise its sandbox would keep it from seeing or deleting them.
func OpenFormerFolders(ctx context.Context, cfg *config.Node) error {
	account, err := Account(cfg)
	if err != nil {
		return err
	}
	open := reach(cfg).Write
	former := slices.DeleteFunc(ledger.Peek(cfg.StateDir).Folders(), func(folder string) bool {
		alreadyOpen := slices.ContainsFunc(open, func(above string) bool { return names.Under(folder, above) })
		return alreadyOpen || !mayHaveWritten(account, folder)
	})
	f := new(systemdunit.File)
	f.Uncover(nil, former)
	return Service.Add(ctx, Service.Unit(), "former-folders", f)
}

// mayHaveWritten reports whether account can write in folder. The service writes the list of folders
// itself, so without this test an unprivileged service could widen its own sandbox.
func mayHaveWritten(account systemdunit.Account, folder string) bool {
	info, err := os.Lstat(folder)
	if err != nil || !info.IsDir() {
		return false
	}
	return account.UID == 0 || int(info.Sys().(*syscall.Stat_t).Uid) == account.UID || info.Mode()&0o022 == 0o020
}
