package appliance

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"postern/internal/account"
	"postern/internal/hub/config"
	"postern/internal/systemdunit"
	"postern/internal/tomlfile"
)

// CheckFiles finds the files that a hub with this config could not use on this
// machine. unseen is those that the caller, who is not root, may not look at.
func CheckFiles(cfg *config.Hub) (faults, unseen []config.FileFault) {
	cfg.LoadFilesWith(readerFor(cfg))
	found := cfg.Unusable
	if cfg.PassphraseFile != "" {
		err := checkFilled(cfg.PassphraseFile)
		found = append(found, config.FileFault{Key: "passphrase_file", Loss: "it does not unlock the hub", Err: err})
	}
	// Any other name is looked up by the service, in its own PATH or working directory.
	if cfg.BackupCommand != nil && filepath.IsAbs(cfg.BackupCommand[0]) {
		found = append(found, cfg.BackupProgramFaults()...)
	}
	for _, fault := range found {
		switch {
		case errors.Is(fault.Err, fs.ErrPermission) && os.Geteuid() != 0:
			unseen = append(unseen, fault)
		case fault.Err != nil:
			faults = append(faults, fault)
		}
	}
	return faults, unseen
}

// checkFilled looks at a file without reading it.
func checkFilled(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir(), info.Mode().IsRegular() && info.Size() == 0:
		return fmt.Errorf("%s is empty, or a folder", path)
	}
	return nil
}

// asService has root work with the rights of the service's user, if the shipped units run this config.
func asService(cfg *config.Hub, work func() error) error {
	user, err := systemdunit.LookUp(User)
	if err != nil || os.Geteuid() != 0 || cfg.Path != config.DefaultPath || !Service.Managed() {
		return work()
	}
	groups, _ := account.GroupsOf(User)
	return user.WithFileRights(groups, work)
}

func readerFor(cfg *config.Hub) func(path string) ([]byte, error) {
	return func(path string) (text []byte, err error) {
		err = asService(cfg, func() error {
			text, err = config.ReadText(path)
			return err
		})
		return text, err
	}
}

// CheckReadable fails if the service may not read the config or one of its drop-ins. Only root can find that out.
func CheckReadable(cfg *config.Hub) error {
	paths := tomlfile.Paths(cfg.Path)
	return asService(cfg, func() error {
		for _, path := range paths {
			file, err := os.Open(path)
			if errors.Is(err, fs.ErrPermission) {
				return fmt.Errorf("the user %s cannot read %s", User, path)
			}
			if err == nil {
				_ = file.Close()
			}
		}
		return nil
	})
}
