package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/dropin"
	"postern/internal/durable"
	"postern/internal/hub/api"
	"postern/internal/hub/backup"
	"postern/internal/hub/config"
	"postern/internal/secret"
	"postern/internal/wire"
)

func (h *hubClient) backup() *cobra.Command {
	return &cobra.Command{
		Use:     "backup [FILE]",
		Short:   "Write the whole hub, config included, to one encrypted file",
		Example: "  postern backup hub.age\n  postern --host ssh://hub backup > hub.age",
		Args:    cli.Args(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			write := func(to io.Writer) error {
				return api.Backup.Each(command.Context(), h.api(), none{}, func(chunk []byte) error {
					_, err := to.Write(chunk)
					return err
				})
			}
			if len(args) == 0 || args[0] == "-" {
				if cli.IsTerminal(os.Stdout) {
					return cli.Misuse("name a file, or send the backup to one")
				}
				return write(os.Stdout)
			}
			err := h.working(command, "Backing up", func() error { return durable.Replace(args[0], write) })
			if err == nil {
				cli.Say("Wrote %s. The present passphrase or recovery key opens it.", args[0])
			}
			return err
		},
	}
}

// openBackup opens a backup, and asks for what decrypts it.
func openBackup(path, passphraseFile string) (*os.File, secret.Value, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, secret.Value{}, err
	}
	phrase, err := cli.ReadLine(passphraseFile, "The backup's passphrase or recovery key")
	return file, phrase, err
}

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
	configPath := command.Flags().String("config", config.DefaultPath, "the hub's config file")
	command.RunE = func(_ *cobra.Command, args []string) error {
		file, phrase, err := openBackup(args[0], *passphraseFile)
		defer phrase.Clear()
		if err != nil {
			return err
		}
		defer file.Close()
		if _, err := file.Seek(0, io.SeekStart); err != nil {
			return errors.New("a restore reads the backup twice, so it takes no pipe: save it to a file first")
		}
		// Nothing is written until all of the backup has proved whole.
		var configText []byte
		err = backup.Read(file, phrase, func(name string, content io.Reader) (err error) {
			if name == backup.ConfigFile {
				configText, err = io.ReadAll(content)
			}
			return err
		})
		if err != nil {
			return err
		}
		cfg, err := restoreConfig(*configPath, configText)
		if err != nil {
			return err
		}
		if _, err := file.Seek(0, io.SeekStart); err != nil {
			return err
		}
		if err := cli.Working("Restoring", func() error { return restoreState(cfg.StateDir, file, phrase) }); err != nil {
			return err
		}
		cli.Say("Restored into %s. Start the hub, run `postern unlock`, and then `postern confirm`.", cfg.StateDir)
		return nil
	}
	return command
}

// restoreConfig writes the backup's config at path, unless an operator's own is there.
func restoreConfig(path string, text []byte) (*config.Hub, error) {
	to := path
	present, err := config.Load(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case isInUse(present.StateDir):
		return nil, fmt.Errorf("%s: %w: stop the hub first", present.StateDir, durable.ErrInUse)
	case present.AsInstalled():
	case string(present.Text) == string(text):
		return present, nil
	default:
		to += ".from-backup"
		defer cli.Say("Kept %s. The backup's config is in %s.", path, to)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	err = durable.Replace(to, func(w io.Writer) error {
		_, err := w.Write(text)
		return err
	})
	if err := errors.Join(err, os.Chmod(to, 0o644)); err != nil { // the hub's own user reads it
		return nil, err
	}
	return config.Load(path)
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

func restoreState(path string, file io.Reader, phrase secret.Value) error {
	actor := fmt.Sprint("uid ", os.Getuid())
	// The service's directory belongs to its user, and so must all that root puts in it.
	if info, err := os.Stat(path); err == nil && os.Geteuid() == 0 {
		owner := info.Sys().(*syscall.Stat_t)
		if err := (dropin.Account{UID: int(owner.Uid), GID: int(owner.Gid)}).Become(); err != nil {
			return err
		}
	}
	dir, err := durable.OpenState(durable.OS{}, path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Lock(); err != nil {
		return fmt.Errorf("%w: stop the hub first", err)
	}
	return backup.Restore(dir, file, phrase, actor)
}

func (h *hubClient) confirm() *cobra.Command {
	command := &cobra.Command{
		Use:   "confirm",
		Short: "Let a restored hub send again, after a look at its nodes",
		Long: "A backup knows nothing of what came after it: a node that was revoked since, or that lost\n" +
			"a grant, has it back. Revoke those again first, and then confirm the list.",
		Example: "  postern confirm\n  postern confirm --yes",
		Args:    cli.Args(0, 0),
	}
	yes := command.Flags().BoolP("yes", "y", false, "confirm without asking")
	command.RunE = func(command *cobra.Command, _ []string) error {
		var seen []wire.NodeID
		status, err := api.GetStatus.Do(command.Context(), h.api(), none{})
		if err != nil {
			return err
		}
		for _, node := range status.Nodes {
			seen = append(seen, node.ID)
		}
		if status.Unconfirmed {
			if err := printNodes(status.Nodes); err != nil {
				return err
			}
			if !*yes && (!cli.IsTerminal(os.Stdin) || !cli.Agree("Should every one of these nodes get its secrets?")) {
				return errors.New("not confirmed: revoke the nodes that should not be here, then answer yes or pass --yes")
			}
		}
		if _, err = api.Confirm.Do(command.Context(), h.api(), seen); err == nil {
			cli.Say("Confirmed. Targets that are ahead of the backup stay held: see `postern approve`.")
		}
		return err
	}
	return command
}
