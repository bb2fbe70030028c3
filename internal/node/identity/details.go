package identity

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"postern/internal/durable"
)

// ReadDetails reads the public part of an identity, whoever owns it and while the node runs.
func ReadDetails(stateDir string) (details Details, err error) {
	path := filepath.Join(stateDir, folder, detailsFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrNotEnrolled
	}
	if err == nil {
		err = durable.DecodeJSON(path, data, detailsFormat, &details)
	}
	return details, err
}
