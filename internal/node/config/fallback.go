package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"postern/internal/tomlfile"
)

// Reason says why a config cannot be used. It holds paths, line numbers and
// names, and no other text of the config or of a template, so it may leave the node.
type Reason string

func (r Reason) Error() string { return string(r) }

// FallBack returns the last good copy in place of the config at path, which
// cannot be used because of cause. It fails if there is no copy, or no config.
func FallBack(path string, cause error) (*Node, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	c, err := LoadLastGood(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil, cause
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nthe last good config cannot be used either: %w", cause, err)
	}
	c.Fallback = reasonFor(path, cause)
	c.pauseIfEdited()
	return c, nil
}

// reasonFor keeps only the place of an error, since the error's text may quote the file.
func reasonFor(path string, cause error) Reason {
	if reason, ok := errors.AsType[Reason](cause); ok {
		return reason
	}
	if failure, ok := errors.AsType[*fs.PathError](cause); ok {
		return Reason(fmt.Sprintf("%s cannot be read (%v)", failure.Path, failure.Err))
	}
	if failure, ok := errors.AsType[templateFileError](cause); ok {
		return Reason(fmt.Sprintf("%s, or the target that uses it, has an error", failure.path))
	}
	if fault, ok := errors.AsType[*tomlfile.Error](cause); ok {
		return Reason(fault.Summary())
	}
	return Reason(path + " has an error")
}

// templateFileError is a fault that may lie in the template file at path.
type templateFileError struct {
	error
	path string
}

func (e templateFileError) Unwrap() error { return e.error }
