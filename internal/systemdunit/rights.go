package systemdunit

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"
)

// WithFileRights runs work with only the file permissions of a and the groups. The caller must be root. The kernel
// then decides what work can open, so ACLs and parent folders count too.
func (a Account) WithFileRights(groups []int, work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // the ids are the thread's, which then ends with this goroutine
		err := errors.Join(unix.Setgroups(groups), unix.Setfsgid(a.GID), unix.Setfsuid(a.UID))
		if err == nil {
			err = work()
		}
		result <- err
	}()
	return <-result
}
