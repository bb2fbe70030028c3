package doctor

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"postern/internal/names"
)

// mount is a line of a process's mountinfo: root, a path on device, is seen at point.
type mount struct{ pid, device, root, point string }

// mounts holds this process's mounts, and those of one process in each other namespace.
type mounts struct{ own, all []mount }

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func readMounts(proc fs.FS) mounts {
	read := func(pid string) (list []mount) {
		text, _ := fs.ReadFile(proc, pid+"/mountinfo")
		for line := range strings.Lines(string(text)) {
			if fields := strings.Split(line, " "); len(fields) > 4 {
				// The kernel adds this suffix to a file that has since been replaced.
				root := strings.TrimSuffix(unescape.Replace(fields[3]), "//deleted")
				list = append(list, mount{pid: pid, device: fields[2], root: root, point: unescape.Replace(fields[4])})
			}
		}
		return list
	}
	m := mounts{own: read("self")}
	seen := map[string]bool{}
	pids, _ := fs.Glob(proc, "[0-9]*")
	for _, pid := range pids {
		if namespace, err := fs.ReadLink(proc, pid+"/ns/mnt"); err == nil && !seen[namespace] {
			seen[namespace] = true
			m.all = append(m.all, read(pid)...)
		}
	}
	return m
}

// checkNotBound fails for a file that is a mount, or is mounted somewhere by itself.
func (m mounts) checkNotBound(file string) error {
	if resolved, err := filepath.EvalSymlinks(file); err == nil {
		file = resolved
	}
	var holder mount
	for _, candidate := range m.own {
		if names.Under(file, strings.TrimSuffix(candidate.point, "/")) && len(candidate.point) >= len(holder.point) {
			holder = candidate
		}
	}
	if holder.point == file {
		return fmt.Errorf("%s is a mount point, which cannot be replaced", file)
	}
	onDevice := path.Join(holder.root, strings.TrimPrefix(file, holder.point))
	for _, other := range m.all {
		if other.device == holder.device && other.root == onDevice {
			return fmt.Errorf("process %s has %s bind-mounted at %s, and keeps seeing the old file after a change",
				other.pid, file, other.point)
		}
	}
	return nil
}
