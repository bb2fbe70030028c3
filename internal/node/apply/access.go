package apply

import (
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"postern/internal/account"
	"postern/internal/durable"
	"postern/internal/node/config"
	"postern/internal/node/ledger"
)

// ownership is a target's owner, group and mode, with the names looked up.
// An id of -1 and a mode of 0 are not configured.
type ownership struct {
	durable.Access
	// ownersGroup is the group of a new file when only the owner is configured.
	ownersGroup int
}

// accountError is a user or group that does not exist yet, or that cannot be looked up because its service is down.
type accountError struct{ error }

// lookUpOwnership is done for each job, since a user may be made after boot.
func lookUpOwnership(c *config.Target) (ownership, error) {
	o := ownership{durable.Access{UID: numeric(c.Owner), GID: numeric(c.Group), Mode: fs.FileMode(c.Mode)}, -1}
	if c.Owner != "" && o.UID < 0 {
		user, err := account.FindUser(c.Owner)
		if err != nil {
			return o, accountError{fmt.Errorf("owner %w: make the user, or give its number", err)}
		}
		o.UID, o.ownersGroup = user.UID, user.GID
	}
	if c.Group != "" && o.GID < 0 {
		gid, err := account.FindGroup(c.Group)
		if err != nil {
			return o, accountError{fmt.Errorf("group %w: make the group, or give its number", err)}
		}
		o.GID = gid
	}
	return o, nil
}

func numeric(id string) int {
	if number, ok := account.Number(id); ok {
		return number
	}
	return -1
}

// forFile decides a file's access. What is not configured stays as it was last written (last), or
// else as the file that is being taken over has it (existing). Either may be nil.
// notAdopted says that the existing file's access differs, and was not kept because it cannot be trusted.
func (o ownership) forFile(
	at place, existing *ledger.Found, last *ledger.File,
) (access durable.Access, notAdopted bool, err error) {
	adopts := last == nil && existing != nil && at.Vouches(at.name)
	switch {
	case last != nil:
		access = last.Access
	case adopts:
		access = existing.Access
	default:
		access, err = o.forNewFile(at)
	}
	access.Mode &^= 0o007
	if at.fromWildcard {
		access.Mode &^= 0o111
	}
	if o.UID >= 0 {
		access.UID = o.UID
	}
	if o.GID >= 0 {
		access.GID = o.GID
	}
	if o.Mode != 0 {
		access = access.WithMode(o.Mode)
	}
	allConfigured := o.UID >= 0 && o.GID >= 0 && o.Mode != 0
	return access, last == nil && existing != nil && !adopts && existing.Access != access && !allConfigured, err
}

// withoutRoot is for a node that wrote its files as root, and now runs as a user who cannot give a file
// to root. It puts that user in root's place. Nothing is taken from the file itself.
func withoutRoot(access durable.Access) durable.Access {
	if os.Geteuid() == 0 {
		return access
	}
	if access.UID == 0 {
		access.UID = os.Geteuid()
	}
	if access.GID == 0 {
		if groups, _ := os.Getgroups(); !slices.Contains(groups, 0) {
			access.GID = os.Getegid()
		}
	}
	return access
}

// forRewrite is withoutRoot, except that a configured owner or group stays.
func (o ownership) forRewrite(access durable.Access) durable.Access {
	own := withoutRoot(access)
	if o.UID < 0 {
		access.UID = own.UID
	}
	if o.GID < 0 {
		access.GID = own.GID
	}
	return access
}

// forNewFile takes a group and an ACL from the folder, as the kernel would, unless another user chose them.
func (o ownership) forNewFile(at place) (access durable.Access, err error) {
	access = durable.Access{UID: os.Geteuid(), GID: os.Getegid(), Mode: 0o600}
	if at.Trusted() {
		if stat, err := at.Stat("."); err == nil && stat.Mode&unix.S_ISGID != 0 {
			access.GID = int(stat.Gid)
		}
		if o.Mode&0o070 != 0 { // otherwise its entries would give nothing
			access.Mode = o.Mode
			access.ACL, err = at.DefaultACL()
		}
	}
	if o.ownersGroup >= 0 {
		access.GID = o.ownersGroup
	}
	return access, err
}

// completeACL is for a file whose record, from the first format, has no ACL. It takes the ACL that the file has.
func completeACL(written ledger.File, at place, existing *ledger.Found) *ledger.File {
	if written.ACLUnknown && existing != nil && at.Vouches(at.name) {
		recorded := written.Access
		recorded.ACL = existing.ACL
		if recorded == existing.Access {
			written.Access = recorded
		}
	}
	return &written
}
