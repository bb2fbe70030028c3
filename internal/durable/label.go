package durable

import (
	"bytes"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// labelAttributes hold a file's security label, under SELinux and under Smack.
var labelAttributes = []string{"security.selinux", "security.SMACK64"}

// maxLabel is far above what either accepts in practice.
const maxLabel = 4096

// CreateSuccessor is Create for a file that will replace old, which need not exist. The new file has old's
// security label before it has any content. The folder's label might let other services read it, or shut its own out.
func (d *Dir) CreateSuccessor(name, old string, data []byte, access Access) error {
	predecessor, err := d.Open(old, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return d.Create(name, data, access)
	}
	if err != nil {
		return err
	}
	defer predecessor.Close()
	return d.create(name, bytes.NewReader(data), access, predecessor)
}

func copyLabels(from, to *os.File) error {
	for _, attribute := range labelAttributes {
		wanted, err := readLabel(from, attribute)
		if err != nil {
			return err
		}
		if wanted == "" {
			continue
		}
		given, err := readLabel(to, attribute)
		if err != nil {
			return err
		}
		if given == wanted {
			continue
		}
		// A kernel that enforces labels gives every new file one. Under any other the old label means nothing.
		if err := unix.Fsetxattr(fd(to), attribute, []byte(wanted), 0); err != nil && given != "" {
			return pathError("keep the security label of", from.Name(), err)
		}
	}
	return nil
}

// readLabel returns "" if the file has none.
func readLabel(file *os.File, attribute string) (string, error) {
	var label [maxLabel]byte
	size, err := unix.Fgetxattr(fd(file), attribute, label[:])
	if noAttribute(err) {
		return "", nil
	}
	if err != nil {
		return "", pathError("read the security label of", file.Name(), err)
	}
	return string(label[:size]), nil
}
