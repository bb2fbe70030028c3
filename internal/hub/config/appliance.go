package config

import (
	"errors"

	"postern/internal/names"
	"postern/internal/tomlfile"
)

// Appliance is the keys that concern the hub's machine and its units.
type Appliance struct {
	// PassphraseFile unlocks the vault at start.
	PassphraseFile string `toml:"passphrase_file"`
	// AdminGroup is the Unix group whose members may do all that root may. Empty is none.
	AdminGroup string `toml:"admin_group"`
}

func (c *Hub) checkAppliance(file *tomlfile.File) error {
	var pathErr, groupErr error
	if c.PassphraseFile != "" {
		pathErr = tomlfile.ResolvePath(c.Path, &c.PassphraseFile)
	}
	if c.AdminGroup != "" {
		groupErr = names.CheckAccount(c.AdminGroup)
	}
	return errors.Join(file.At(pathErr, "passphrase_file"), file.At(groupErr, "admin_group"))
}
