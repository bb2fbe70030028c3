//go:build linux

package main

import (
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"postern/internal/account"
	"postern/internal/cli"
	"postern/internal/durable"
	"postern/internal/hub/backup"
	"postern/internal/hub/config"
	"postern/internal/secret"
	"postern/internal/systemdunit"
)

func restore() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring a hub back from a backup, on a machine with no vault",
		Long: "Bring a hub back from a backup. The hub must be stopped. Where there is no config, the\n" +
			"backup's is written. Start the hub, unlock it, and run `postern confirm`.",
		Example: "  postern restore hub.age",
		Args:    cli.Args(1, 1),
	}
	passphraseFile := passphraseFlag(command)
	configPath := configFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		file, phrase, err := openBackup(args[0], *passphraseFile)
		defer phrase.Clear()
		if err != nil {
			return err
		}
		defer file.Close()
		return restoreFrom(file, phrase, *configPath)
	}
	return command
}

// restoreFrom replaces nothing until the backup, its config and the state directory have all passed.
func restoreFrom(file io.ReadSeeker, phrase secret.Value, configPath string) error {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return errors.New("a restore reads the backup twice, so it takes no pipe: save it to a file first")
	}
	configFiles := backup.Config{}
	err := backup.Read(file, phrase, configFiles.Take)
	if err != nil {
		return err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	staged, err := backup.StageConfig(configPath, configFiles)
	if err != nil {
		return err
	}
	var dir *durable.Dir
	owner := serviceAccount(staged.StateDir)
	err = actAs(owner, func() (err error) {
		dir, err = backup.Claim(staged.StateDir)
		return err
	})
	if err != nil {
		staged.Discard()
		return err
	}
	defer dir.Close()
	if err := staged.Commit(); err != nil {
		return err
	}
	if staged.Aside != "" {
		cli.Say("Kept %s. The backup's config is in %s.", configPath, staged.Aside)
	}
	cfg, err := config.Load(configPath)
	if err != nil {
		return err
	}
	if sayUnusableFiles(cfg) > 0 {
		cli.Say("A backup holds no such file. The hub starts without it, but it is best to put it back first.")
	}
	actor := account.NameOf(os.Getuid())
	if owner != nil {
		if err := owner.Become(); err != nil {
			return err
		}
	}
	if err := cli.Working("Restoring", func() error { return backup.Restore(dir, file, phrase, actor) }); err != nil {
		return err
	}
	cli.Say("Restored into %s. Start the hub, run `postern unlock`, and then `postern confirm`.", staged.StateDir)
	return nil
}

// serviceAccount is who must own all that root puts in a state directory. It is
// nil if this is not root, or the directory is yet to be made.
func serviceAccount(stateDir string) *systemdunit.Account {
	info, err := os.Stat(stateDir)
	if err != nil || os.Geteuid() != 0 {
		return nil
	}
	owner := info.Sys().(*syscall.Stat_t)
	return &systemdunit.Account{UID: int(owner.Uid), GID: int(owner.Gid)}
}

// actAs runs work as account, and then becomes root again, because only root can write the config.
func actAs(account *systemdunit.Account, work func() error) error {
	if account == nil {
		return work()
	}
	// A change of user resets the dumpable flag.
	err := errors.Join(syscall.Seteuid(account.UID), secret.ProtectProcess())
	if err == nil {
		err = work()
	}
	return errors.Join(err, syscall.Seteuid(0), secret.ProtectProcess())
}
