package config

import (
	"fmt"

	"postern/internal/tomlfile"
)

// Appliance is the keys that concern the node's machine and its units.
type Appliance struct {
	Profile string `toml:"profile"`
}

func (c *Node) checkAppliance(file *tomlfile.File) error {
	if c.Profile != "" && c.Profile != "default" {
		return file.At(fmt.Errorf("there is no profile %q", c.Profile), "profile")
	}
	return nil
}
