package durable

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Access is who may use a file. An id of -1 is the process's own.
type Access struct {
	UID  int         `json:"uid"`
	GID  int         `json:"gid"`
	Mode fs.FileMode `json:"mode"`
	ACL  ACL         `json:"acl,omitempty"`
}

// Private is the Access of state files.
var Private = Access{UID: -1, GID: -1, Mode: 0o600}

// Public is the Access of a config, which a service's own user reads.
var Public = Access{UID: -1, GID: -1, Mode: 0o644}

// ACL is what a POSIX ACL says beyond the mode: the kernel's entries for named
// users and groups and for the file's group, in hex. With one, the mode's group
// bits are only the most that any of those entries may give.
type ACL string

// The attributes that hold ACLs, their format and the tags of their entries, from linux/posix_acl.h.
const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
	aclVersion = "\x02\x00\x00\x00"
	entrySize  = 8

	ownerEntry, groupEntry, maskEntry, otherEntry = 0x01, 0x04, 0x10, 0x20
)

// AccessOf reads the Access of an open file or directory.
func AccessOf(file *os.File) (Access, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd(file), &stat); err != nil {
		return Access{}, pathError("stat", file.Name(), err)
	}
	acl, err := readACL(file, accessACL)
	return Access{int(stat.Uid), int(stat.Gid), fs.FileMode(stat.Mode).Perm(), acl}, err
}

// DefaultACL is the ACL that d hands to new files.
func (d *Dir) DefaultACL() (ACL, error) { return readACL(d.file, defaultACL) }

func noAttribute(err error) bool { return errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) }

func readACL(file *os.File, attribute string) (ACL, error) {
	size, err := unix.Fgetxattr(fd(file), attribute, nil)
	var raw []byte
	if err == nil {
		raw = make([]byte, size)
		size, err = unix.Fgetxattr(fd(file), attribute, raw)
	}
	if noAttribute(err) {
		return "", nil
	}
	if err != nil {
		return "", pathError("read the ACL of", file.Name(), err)
	}
	var kept []byte
	for entry := range slices.Chunk(raw[min(len(aclVersion), size):size], entrySize) {
		if tag := entry[0]; tag != ownerEntry && tag != maskEntry && tag != otherEntry {
			kept = append(kept, entry...)
		}
	}
	if len(kept) == entrySize { // only the group's, which the mode can say
		return "", nil
	}
	return ACL(hex.EncodeToString(kept)), nil
}

func (acl ACL) entries() []byte {
	entries, _ := hex.DecodeString(string(acl)) // the kernel refuses what is left of a damaged one
	return entries[:len(entries)/entrySize*entrySize]
}

// WithMode gives the owner, the group and others what mode says. The users and
// groups that the ACL names gain nothing by it.
func (a Access) WithMode(mode fs.FileMode) Access {
	entries := a.ACL.entries()
	for entry := range slices.Chunk(entries, entrySize) {
		if entry[0] == groupEntry {
			entry[2] = byte(mode >> 3 & 7)
		} else {
			entry[2] &= byte(a.Mode >> 3 & 7)
		}
	}
	a.Mode, a.ACL = mode, ACL(hex.EncodeToString(entries))
	return a
}

// grant gives a private file its final access.
func (a Access) grant(file *os.File) error {
	if err := chown(file, a); err != nil {
		return err
	}
	// Before the mode, which would put in force an ACL that the folder has handed down.
	if err := a.setACL(file); err != nil {
		return pathError("set the ACL of", file.Name(), err)
	}
	return file.Chmod(a.Mode)
}

func (a Access) setACL(file *os.File) error {
	if a.ACL == "" {
		if err := unix.Fremovexattr(fd(file), accessACL); !noAttribute(err) {
			return err
		}
		return nil
	}
	entry := func(tag uint16, bits fs.FileMode) []byte {
		return append(binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(nil, tag), uint16(bits&7)), 0xff, 0xff, 0xff, 0xff)
	}
	whole := slices.Concat([]byte(aclVersion), entry(ownerEntry, a.Mode>>6), a.ACL.entries(), entry(maskEntry, a.Mode>>3), entry(otherEntry, a.Mode))
	return unix.Fsetxattr(fd(file), accessACL, whole, 0)
}

// chown makes no call that would change nothing, since an unprivileged service's sandbox forbids it.
func chown(file *os.File, access Access) error {
	var stat unix.Stat_t
	err := unix.Fstat(fd(file), &stat)
	if err == nil && (access.UID < 0 || access.UID == int(stat.Uid)) && (access.GID < 0 || access.GID == int(stat.Gid)) {
		return nil
	}
	return file.Chown(access.UID, access.GID)
}
