package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"postern/internal/cli"
	"postern/internal/node/appliance"
	"postern/internal/node/apply"
	"postern/internal/node/config"
	"postern/internal/node/ledger"
	"postern/internal/render"
	"postern/internal/wire"
)

func (e *exam) targets(statuses []apply.Status) {
	mounts := readMounts(os.DirFS("/proc"))
	for i := range e.cfg.Targets {
		t := &e.cfg.Targets[i]
		var fix string
		var err error
		if appliance.Writes(t) {
			fix, err = e.writable(t)
		}
		if err == nil && appliance.Writes(t) && t.Format != render.Directory {
			fix, err = "mount the file's directory into the container, not the file", mounts.checkNotBound(t.Path)
		}
		k := slices.IndexFunc(statuses, func(s apply.Status) bool { return s.Name == t.Name })
		switch subject := "target " + t.Name; {
		case err != nil || t.Source != "":
			e.Check(subject, err, fix)
		case k < 0:
			e.Skip(subject, "its folder is fine, but no running node knows it")
		case statuses[k].State == wire.Applying && !statuses[k].Retrying:
			e.Skip(subject, "it is being applied, and has no outcome yet")
		default:
			fix, err = e.stateProblem(statuses[k])
			e.Check(subject, err, fix)
		}
	}
}

// command returns the command line that runs name on the node being examined.
func (e *exam) command(name string) string {
	if e.cfg.Path == config.DefaultPath {
		return "postern-node " + name
	}
	return "postern-node " + name + " --config " + cli.ShellQuote(e.cfg.Path)
}

func (e *exam) pruneFix() string {
	return e.command("prune") + "  # with --release, it keeps the files and stops listing them"
}

func (e *exam) leftovers(leftovers []ledger.Leftover) {
	for _, l := range leftovers {
		e.Check("leftover of target "+l.Target, fmt.Errorf("%s is left over: %s", l.Where(), l.Reason), e.pruneFix())
	}
}

// abandoned lists the leftover files of a node that has no identity.
func (e *exam) abandoned() {
	if paths := ledger.Peek(e.cfg.StateDir).Files(); len(paths) > 0 {
		e.Check("leftover files", errors.New(strings.Join(paths, "\n")), e.pruneFix())
	}
}

func (e *exam) writable(t *config.Target) (fix string, err error) {
	dir := appliance.RealDir(t)
	info, err := os.Stat(dir)
	for errors.Is(err, fs.ErrNotExist) {
		dir = filepath.Dir(dir)
		info, err = os.Stat(dir)
	}
	if err == nil {
		err = unix.Access(dir, unix.W_OK|unix.X_OK)
	}
	if err != nil {
		return "make it writable, or give the target another path", fmt.Errorf("cannot write in %s: %w", dir, err)
	}
	// If a group may write there, only the running node can find out whether it may too.
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	if e.account.UID != 0 && dir == appliance.RealDir(t) && owner != e.account.UID && info.Mode()&0o022 == 0 {
		fix = fmt.Sprintf("chown %s %s  # if it holds nothing else; or use the default profile",
			appliance.User, cli.ShellQuote(dir))
		return fix, fmt.Errorf("the user %s cannot write in %s", appliance.User, dir)
	}
	return "", nil
}

// stateProblem returns an error and its fix, if the target's state needs attention.
func (e *exam) stateProblem(status apply.Status) (fix string, err error) {
	switch status.State {
	case wire.Failed, wire.Applying:
		fix = e.command("status") + "  # shows what a hook printed; once that is corrected, " +
			"`postern retry NODE/" + status.Name + "` on the hub"
		if strings.Contains(status.Reason, unix.EROFS.Error()) {
			fix = "systemctl restart postern-node  # builds the sandbox again"
		}
	case wire.Blocked:
		fix = "on the hub, set the secret or grant it to this node"
		if status.Reason == config.WhyPaused {
			fix = e.command("check-config") + "  # shows the error"
		}
	case wire.Waiting:
		fix = "on the hub: postern status  # says why it has sent no values"
		if status.Reason != "" {
			fix = "on the hub: postern status  # says what the other target needs"
		}
	case wire.Held, wire.Denied:
		fix = "on the hub: postern approve"
	case wire.Drifted:
		fix = "on the hub: postern retry NODE/" + status.Name + "  # overwrites the edit"
	default:
		return "", nil
	}
	return fix, fmt.Errorf("it is %s", strings.TrimSuffix(string(status.State)+": "+status.Reason, ": "))
}
