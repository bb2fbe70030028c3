package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"postern/internal/cli"
	"postern/internal/command"
	"postern/internal/localapi"
	"postern/internal/systemdunit"
	"postern/internal/tomlfile"
)

const onlyRoot = "only root can look"

// NeedsRoot reports whether err only means that this user may not look.
func NeedsRoot(err error) bool {
	_, refused := errors.AsType[localapi.ServiceError](err)
	return os.Geteuid() != 0 && (refused || errors.Is(err, fs.ErrPermission))
}

// Require is Check for something that later tests depend on. If only root can look, the fix is to use sudo.
func (r *Report) Require(subject string, err error, fix string) (ok bool) {
	if NeedsRoot(err) {
		fix = "run this with sudo"
	}
	return r.Check(subject, err, fix)
}

// Owner examines whether the service's user could rewrite the config at path. Root derives the service's sandbox
// from that config.
func (r *Report) Owner(path, user string, account systemdunit.Account) {
	var err error
	owned := path
	for _, entry := range append([]string{filepath.Dir(path)}, tomlfile.Paths(path)...) {
		if info, statErr := os.Stat(entry); statErr == nil && ownerOf(info) == account.UID {
			err = fmt.Errorf("%s belongs to %s, so the service could widen its own sandbox", entry, user)
			owned = entry
		}
	}
	if owned != path && owned != filepath.Dir(path) {
		folder := cli.ShellQuote(tomlfile.DropInFolder(path))
		fix := fmt.Sprintf("chown -R root:%s %s/ && chmod -R g+rX %[2]s/", user, folder)
		r.Check("owner of "+owned, err, fix)
		return
	}
	fixFolder := fmt.Sprintf("chown root %s && chmod 755 %[1]s", cli.ShellQuote(filepath.Dir(path)))
	fixFile := fmt.Sprintf("chown root:%s %s && chmod g+r %[2]s", user, cli.ShellQuote(path))
	r.Check("owner of "+path, err, fixFolder+"\n"+fixFile)
}

// ConfigModes examines whether others can write a config. Of its drop-ins it names only those at fault.
func (r *Report) ConfigModes(path string) {
	const writable = 0o022
	for _, entry := range tomlfile.Paths(path) {
		if info, err := os.Stat(entry); entry == path || err == nil && info.Mode()&writable != 0 {
			r.Mode(entry, writable, "go-w")
		}
	}
}

// FileAtFault is the file of the config at path that err is about.
func FileAtFault(err error, path string) string {
	if fault, ok := errors.AsType[*tomlfile.Error](err); ok {
		return fault.Path
	}
	return path
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// Mode examines whether path has any of the forbidden permission bits. letters is how chmod removes them.
func (r *Report) Mode(path string, forbidden fs.FileMode, letters string) {
	info, err := os.Stat(path)
	if NeedsRoot(err) {
		r.Skip("permissions of "+path, onlyRoot)
		return
	}
	if err != nil {
		r.Check(path, err, "create it, or correct the config")
		return
	}
	if info.Mode()&forbidden != 0 {
		err = fmt.Errorf("it is open to others (mode %04o)", info.Mode().Perm())
	}
	r.Check("permissions of "+path, err, "chmod "+letters+" "+cli.ShellQuote(path))
}

// State examines whether only owner can use a state directory. An owner of -1 means the directory's own.
func (r *Report) State(dir string, owner int) {
	subject, fix := "permissions of "+dir, "chmod -R go= "+cli.ShellQuote(dir)
	err := filepath.WalkDir(dir+"/", func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		uid := ownerOf(info)
		if owner < 0 {
			owner = uid
		}
		switch {
		case uid != owner:
			// Without the slash, only a link to the directory would change.
			fix = fmt.Sprintf("chown -R %d %s", owner, cli.ShellQuote(dir+"/"))
			return fmt.Errorf("%s belongs to user %d", path, uid)
		case info.Mode()&0o077 != 0:
			return fmt.Errorf("%s is open to others (mode %04o)", path, info.Mode().Perm())
		}
		return nil
	})
	if NeedsRoot(err) {
		r.Skip(subject, onlyRoot)
		return
	}
	r.Check(subject, err, fix)
}

// Units examines whether systemd has the drop-ins that the config calls for.
func (r *Report) Units(service systemdunit.Service, derive func() (systemdunit.Set, error)) {
	set, err := derive()
	if err != nil {
		r.Check("units", err, "edit the config")
		return
	}
	if stale := service.Stale(set); len(stale) > 0 {
		err = fmt.Errorf("the config has changed since the last start of %s", strings.Join(stale, " and "))
	}
	r.Check("units", err, "systemctl restart "+string(service))
}

// Clock examines whether anything keeps the machine's time.
func (r *Report) Clock(ctx context.Context) {
	answer, err := command.Output(ctx, nil, "timedatectl", "show",
		"--property=NTPSynchronized", "--property=CanNTP", "--property=NTP")
	has := func(line string) bool { return strings.Contains("\n"+string(answer), "\n"+line+"\n") }
	switch {
	case err == nil && has("NTPSynchronized=yes"):
		r.Check("time synchronisation", nil, "")
	case err == nil && has("CanNTP=yes") && has("NTP=no"):
		err = errors.New("it is switched off, and a clock that is wrong by a minute stops all delivery")
		r.Check("time synchronisation", err, "timedatectl set-ntp true")
	default:
		r.Skip("time synchronisation", "systemd cannot confirm it")
	}
}
