package apply

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"

	"golang.org/x/sys/unix"

	"postern/internal/durable"
	"postern/internal/node/config"
)

// ownership is a target's owner, group and mode, with the names looked up.
// An id of -1 and a mode of 0 are not configured.
type ownership struct {
	durable.Access
	// ownersGroup is the group of a new file when only the owner is configured.
	ownersGroup int
}

// lookUpOwnership is done for each job, since a user may be made after boot.
func lookUpOwnership(c *config.Target) (ownership, error) {
	o := ownership{durable.Access{UID: numeric(c.Owner), GID: numeric(c.Group), Mode: fs.FileMode(c.Mode)}, -1}
	if c.Owner != "" && o.UID < 0 {
		account, err := user.Lookup(c.Owner)
		if err != nil {
			return o, fmt.Errorf("owner %q is not in /etc/passwd: make the user, or give its number", c.Owner)
		}
		o.UID, o.ownersGroup = numeric(account.Uid), numeric(account.Gid)
	}
	if c.Group != "" && o.GID < 0 {
		group, err := user.LookupGroup(c.Group)
		if err != nil {
			return o, fmt.Errorf("group %q is not in /etc/group: make the group, or give its number", c.Group)
		}
		o.GID = numeric(group.Gid)
	}
	return o, nil
}

func numeric(id string) int {
	number, err := strconv.ParseUint(id, 10, 32)
	if err != nil {
		return -1
	}
	return int(number)
}

// forFile decides a file's access. What is not configured is kept from the
// file as it is, or else as it was last written. Either may be nil.
func (o ownership) forFile(dir *durable.Dir, existing, recorded *durable.Access) durable.Access {
	access := durable.Access{UID: os.Geteuid(), GID: os.Getegid(), Mode: 0o600}
	switch {
	case existing != nil && (existing.Mode&0o007 == 0 || recorded == nil):
		access = *existing
	case recorded != nil:
		access = *recorded
	case o.ownersGroup >= 0:
		access.GID = o.ownersGroup
	default:
		if stat, err := dir.Stat("."); err == nil && stat.Mode&unix.S_ISGID != 0 {
			access.GID = int(stat.Gid)
		}
	}
	access.Mode &^= 0o007
	if o.UID >= 0 {
		access.UID = o.UID
	}
	if o.GID >= 0 {
		access.GID = o.GID
	}
	if o.Mode != 0 {
		access.Mode = o.Mode
	}
	return access
}
