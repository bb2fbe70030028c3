package safepath

import (
	"fmt"
	"io"
	"os"
	"syscall"

	"postern/internal/durable"
	"postern/internal/secret"
)

// maxFile is the largest file that is read, and so the largest that is replaced.
const maxFile = 64 << 20

// ReadIn reads the regular file name in dir. The caller clears the content.
func ReadIn(dir *durable.Dir, name string) (secret.Value, durable.Access, error) {
	file, err := dir.Open(name, os.O_RDONLY)
	if err != nil {
		return secret.Value{}, durable.Access{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		err = fmt.Errorf("%s is not a regular file", file.Name())
	case info.Size() > maxFile:
		err = fmt.Errorf("%s is larger than 64 MiB: move it away", file.Name())
	}
	if err != nil {
		return secret.Value{}, durable.Access{}, err
	}
	content := make([]byte, info.Size())
	size, err := file.ReadAt(content, 0)
	if err == io.EOF { //nolint:errorlint // ReadAt returns it unwrapped, for a file that shrank
		err = nil
	}
	stat := info.Sys().(*syscall.Stat_t)
	return secret.New(content[:size]), durable.Access{UID: int(stat.Uid), GID: int(stat.Gid), Mode: info.Mode().Perm()}, err
}

// ReadFile reads the regular file at path.
func (r Resolver) ReadFile(path string) (secret.Value, error) {
	dir, name, err := r.File(path)
	if err != nil {
		return secret.Value{}, err
	}
	defer dir.Close()
	content, _, err := ReadIn(dir, name)
	return content, err
}
