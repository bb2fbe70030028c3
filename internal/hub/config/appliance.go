package config

import "postern/internal/tomlfile"

// Appliance is the keys that concern the hub's machine and its units.
type Appliance struct {
	// PassphraseFile unlocks the vault at start.
	PassphraseFile string `toml:"passphrase_file"`
}

func (c *Hub) checkAppliance(file *tomlfile.File) error {
	if c.PassphraseFile == "" {
		return nil
	}
	return file.At(tomlfile.ResolvePath(c.Path, &c.PassphraseFile), "passphrase_file")
}
