package tomlfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Source is one file of a config.
type Source struct {
	Path string
	Data []byte
	// Err is why a drop-in could not be read. [Decode] fails with it.
	Err error
}

// Read reads the main file of a config.
func Read(path string) (Source, error) {
	data, err := readUpTo(path, maxSize)
	return Source{Path: path, Data: data}, err
}

// readUpTo reads at most size+1 bytes, so that the caller can tell if the file is too large.
func readUpTo(path string, size int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, int64(size)+1))
}

// DropInFolder is X.d for the config X.toml.
func DropInFolder(config string) string { return strings.TrimSuffix(config, ".toml") + ".d" }

// IsDropIn reports whether a file of that name in the folder is read. What editors
// and package managers leave behind is hidden, or has another ending.
func IsDropIn(name string) bool {
	return strings.HasSuffix(name, ".toml") && !strings.HasPrefix(name, ".") && !strings.Contains(name, "/")
}

// ReadDropIns reads the drop-ins of a config, in the order of their names. It
// fails only if there is a folder, and that cannot be listed.
func ReadDropIns(config string) (dropIns []Source, err error) {
	folder := DropInFolder(config)
	if _, err := os.Lstat(folder); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, syscall.ENOTDIR) {
		return nil, unreadable(folder, err)
	}
	room := maxSize
	for _, entry := range entries {
		if IsDropIn(entry.Name()) {
			dropIn := readDropIn(filepath.Join(folder, entry.Name()), room)
			dropIns, room = append(dropIns, dropIn), room-len(dropIn.Data)
		}
	}
	return dropIns, nil
}

func readDropIn(path string, room int) Source {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // a pipe might never end
		return Source{Path: path, Err: &Error{Path: path, Err: errors.New("it is not a regular file")}}
	}
	data, err := readUpTo(path, room)
	switch {
	case err != nil:
		return Source{Path: path, Err: unreadable(path, err)}
	case len(data) > room:
		return Source{Path: path, Err: &Error{Path: path, Err: errDropInsSize}}
	}
	return Source{Path: path, Data: data}
}

// unreadable never wraps fs.ErrNotExist, because to callers that means that the machine has no config.
func unreadable(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return &Error{Path: path, Err: errors.New("it is a link that leads nowhere")}
	}
	return &Error{Path: path, Err: fmt.Errorf("it cannot be read: %w", errors.Unwrap(err))}
}

// Paths lists the files of a config, with the folder of its drop-ins if there is one.
func Paths(config string) []string {
	paths := []string{config}
	if info, err := os.Stat(DropInFolder(config)); err == nil && info.IsDir() {
		paths = append(paths, DropInFolder(config))
	}
	entries, _ := os.ReadDir(DropInFolder(config)) // whoever reads the config says why not
	for _, entry := range entries {
		if IsDropIn(entry.Name()) {
			paths = append(paths, filepath.Join(DropInFolder(config), entry.Name()))
		}
	}
	return paths
}

// LinkedFolders lists the folders, outside the config's own, into which links lead
// a reader of its drop-ins. A sandbox must leave them open.
func LinkedFolders(config string) (folders []string) {
	own, _ := filepath.EvalSymlinks(filepath.Dir(config)) // without it there are no drop-ins
	seen := map[string]bool{own: true, filepath.Join(own, filepath.Base(DropInFolder(config))): true}
	for _, path := range Paths(config)[1:] {
		real, err := filepath.EvalSymlinks(path)
		if path != DropInFolder(config) {
			real = filepath.Dir(real)
		}
		if err == nil && filepath.IsAbs(real) && !seen[real] {
			seen[real] = true
			folders = append(folders, real)
		}
	}
	return folders
}
