package safepath

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"postern/internal/durable"
)

// trustedUsers is root, this process's user, and the user with this id.
type trustedUsers int

// onlyUs is root and this process's user.
const onlyUs trustedUsers = 0

func (c trustedUsers) has(uid uint32) bool {
	return uid == 0 || int(uid) == os.Geteuid() || int(uid) == int(c)
}

// hasGroup assumes that root's group, and a user's private group, have no other members.
func (c trustedUsers) hasGroup(gid uint32) bool {
	return gid == 0 || int(gid) == int(c) || int(gid) == os.Getegid() && os.Getegid() == os.Geteuid()
}

// openTo reports whether users outside c can add entries to the directory p.
func (p *place) openTo(c trustedUsers) bool {
	groupWrites := p.stat.Mode&0o020 != 0
	return !c.has(p.stat.Uid) || p.stat.Mode&0o002 != 0 || groupWrites && (!c.hasGroup(p.stat.Gid) || p.hasACL)
}

// protects reports whether only users in c could have put an entry in the directory p.
func (p *place) protects(entry *unix.Stat_t, c trustedUsers) bool {
	// In a sticky directory others can add entries, but not move ours. They may add a second name, though.
	sticks := p.stat.Mode&unix.S_ISVTX != 0 && c.has(p.stat.Uid) && c.has(entry.Uid) &&
		(entry.Mode&unix.S_IFMT == unix.S_IFDIR || entry.Nlink == 1)
	return !p.openTo(c) || sticks
}

// findACL notes an ACL that may let others write, where the mode shows only its mask.
func (p *place) findACL() {
	if p.is(unix.S_IFDIR) && p.stat.Mode&0o022 == 0o020 {
		_, err := unix.Getxattr(fmt.Sprint("/proc/self/fd/", p.fd), "system.posix_acl_access", nil)
		p.hasACL = !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.ENOTSUP)
	}
}

// Folder is an open directory, and what the walk to it found out about other users.
type Folder struct {
	*durable.Dir
	place        place
	trustedUsers trustedUsers
}

// Trusted reports whether only root, this process's user or the Resolver's
// Owner could have put the folder there, or chosen its group and default ACL.
func (f Folder) Trusted() bool { return f.place.trusted && f.trustedUsers.has(f.place.stat.Uid) }

// Vouches reports whether only those users could have put the file name in the folder.
func (f Folder) Vouches(name string) bool {
	stat, err := f.Stat(name)
	return err == nil && f.place.trusted && f.place.protects(&stat, f.trustedUsers)
}
