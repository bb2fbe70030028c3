package durable

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// OpenState opens a state directory, and makes it if need be. It refuses one
// that others can enter.
func OpenState(disk Disk, path string) (*Dir, error) {
	if err := makeDir(disk, path, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	if err := checkPrivate(file, "700"); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return NewDir(disk, file), nil
}

// makeDir is os.MkdirAll that syncs each parent it adds to.
func makeDir(disk Disk, path string, mode fs.FileMode) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	above := filepath.Dir(filepath.Clean(path))
	if err := makeDir(disk, above, 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(path, mode); err != nil {
		return err
	}
	parent, err := os.Open(above)
	if err != nil {
		return err
	}
	defer parent.Close()
	return disk.Sync(parent, false)
}

func checkPrivate(file *os.File, privateMode string) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if mode := info.Mode().Perm(); mode&0o077 != 0 {
		return fmt.Errorf("%s is open to others (mode %04o): run `chmod %s %[1]s`", file.Name(), mode, privateMode)
	}
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
		return fmt.Errorf("%s belongs to user %d: run this as that user, or run `chown -R %d %[1]s`",
			file.Name(), owner, os.Geteuid())
	}
	return nil
}

// Sub opens a state directory inside d, and makes it if need be.
func (d *Dir) Sub(name string) (*Dir, error) { return OpenState(d.disk, d.Path(name)) }

// RemoveAll deletes a state directory inside d. It goes in one step, so a
// crash cannot leave half of it.
func (d *Dir) RemoveAll(name string) error {
	renamed := "." + name + ".old"
	if err := os.RemoveAll(d.Path(renamed)); err != nil {
		return err
	}
	if err := d.Rename(name, renamed); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.RemoveAll(d.Path(renamed)); err != nil {
		return err
	}
	return d.Sync()
}

// ErrInUse is a state directory that another process has locked.
var ErrInUse = errors.New("another process is using it")

// Lock keeps other processes out until Close. It retries for half a second: if a process is killed while it starts
// a hook, the child keeps the lock until it calls exec.
func (d *Dir) Lock() error {
	err := unix.Flock(fd(d.file), unix.LOCK_EX|unix.LOCK_NB)
	for tries := 0; errors.Is(err, unix.EWOULDBLOCK) && tries < 50; tries++ {
		time.Sleep(10 * time.Millisecond)
		err = unix.Flock(fd(d.file), unix.LOCK_EX|unix.LOCK_NB)
	}
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = ErrInUse
	}
	return pathError("lock", d.file.Name(), err)
}

// OpenPrivate opens a state file. It refuses one that others can read.
func (d *Dir) OpenPrivate(name string, flags int) (*os.File, error) {
	file, err := d.Open(name, flags)
	if err != nil {
		return nil, err
	}
	if err := checkPrivate(file, "600"); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// ReadFile reads a state file.
func (d *Dir) ReadFile(name string) ([]byte, error) {
	file, err := d.OpenPrivate(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	content := make([]byte, info.Size()) // io.ReadAll would take several times that
	_, err = io.ReadFull(file, content)
	return content, pathError("read", file.Name(), err)
}

// ReadJSON reads a state file whose "version" is the given one or an earlier one.
func (d *Dir) ReadJSON(name string, version int, into any) error {
	data, err := d.ReadFile(name)
	if err != nil {
		return err
	}
	return DecodeJSON(d.Path(name), data, version, into)
}

// DecodeJSON decodes a stored object whose "version" is the given one or an
// earlier one. The caller migrates an earlier one.
func DecodeJSON(what string, data []byte, version int, into any) error {
	var header struct {
		Version int `json:"version"`
	}
	err := json.Unmarshal(data, &header)
	if err == nil && header.Version > version {
		return fmt.Errorf("%s has format %d, and this program reads format %d: upgrade it", what, header.Version, version)
	}
	if err == nil && header.Version < 1 {
		err = errors.New("no format version")
	}
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("%s is %w: %w", what, ErrDamaged, err)
	}
	return nil
}

// ErrDamaged is stored state that does not parse.
var ErrDamaged = errors.New("damaged")

// WriteJSON replaces a state file.
func (d *Dir) WriteJSON(name string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return d.WriteFile(name, append(data, '\n'))
}
