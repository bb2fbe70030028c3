package config

import (
	"errors"
	"io/fs"
	"os"

	"postern/internal/tomlfile"
)

// LoadReplacement is Load for a file that is meant to replace the config at livePath. Unless it
// has a folder of drop-ins of its own, it is read with that config's, which would stay in force.
func LoadReplacement(path, livePath string) (*Node, error) {
	d, err := readDraft(path)
	if err != nil {
		return nil, err
	}
	if _, statErr := os.Lstat(tomlfile.DropInFolder(path)); errors.Is(statErr, fs.ErrNotExist) {
		d.dropIns, err = tomlfile.ReadDropIns(livePath)
	}
	if err != nil {
		return nil, err
	}
	return d.build()
}
