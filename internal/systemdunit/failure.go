package systemdunit

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"postern/internal/command"
	"postern/internal/service"
)

// unixSockets lists the paths on which each loaded socket unit listens.
func unixSockets(ctx context.Context) map[Service][]string {
	// Without systemd, the table is empty.
	table, _ := command.Output(ctx, nil, "systemctl", "list-sockets", "--all", "--full", "--no-legend")
	sockets := map[Service][]string{}
	for line := range strings.Lines(string(table)) {
		// The columns are the path, which may hold spaces, the socket and the service.
		before, _, found := strings.Cut(line, ".socket ")
		if gap := strings.LastIndexByte(before, ' '); found && gap > 0 && strings.HasPrefix(line, "/") {
			name := Service(before[gap+1:])
			sockets[name] = append(sockets[name], strings.TrimSpace(before[:gap]))
		}
	}
	return sockets
}

// SocketPath is the Unix socket that systemd has for s, or "".
func (s Service) SocketPath(ctx context.Context) string {
	if paths := unixSockets(ctx)[s]; paths != nil {
		return paths[0]
	}
	return ""
}

// ServiceForSocket finds the service that systemd starts for a connection to the socket at path.
func ServiceForSocket(ctx context.Context, path string) (s Service, found bool) {
	wanted := canonical(path)
	for s, paths := range unixSockets(ctx) {
		if slices.ContainsFunc(paths, func(path string) bool { return canonical(path) == wanted }) {
			return s, true
		}
	}
	return "", false
}

// canonical follows the links to a socket's folder, as from /var/run. The socket itself may be gone.
func canonical(path string) string {
	path, _ = filepath.Abs(path)
	if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		return filepath.Join(folder, filepath.Base(path))
	}
	return path
}

// Failure is why the service is down, if it or its socket has failed, and systemd
// has given up or waits to try again. It is nil while the service starts or runs.
func (s Service) Failure(ctx context.Context) error {
	state := properties(ctx, s.Unit())
	switch {
	case state["ActiveState"] == "failed", strings.HasPrefix(state["SubState"], "auto-restart"):
		// Anyone may read the status, and only some the journal.
		if why, said := strings.CutPrefix(state["StatusText"], service.FailurePrefix); said {
			return fmt.Errorf("%s has failed: %s", s.Unit(), why)
		}
		message := fmt.Sprintf("%s has failed (%s, status %s)", s.Unit(), state["Result"], state["ExecMainStatus"])
		return withLog(ctx, message, s.Unit())
	case state["ActiveState"] == "inactive":
		if socket := properties(ctx, s.Socket()); socket["ActiveState"] == "failed" {
			return withLog(ctx, fmt.Sprintf("%s has failed (%s)", s.Socket(), socket["Result"]), s.Socket(), s.Unit())
		}
	}
	return nil
}

func properties(ctx context.Context, unit string) map[string]string {
	const asked = "--property=LoadState,ActiveState,SubState,Result,ExecMainStatus,StatusText"
	text, _ := command.Output(ctx, nil, "systemctl", "show", asked, "--", unit) // none without systemd
	values := map[string]string{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[key] = value
	}
	return values
}

// withLog adds the units' last lines to a message, if this user may read them.
func withLog(ctx context.Context, message string, units ...string) error {
	var chosen []string
	for _, unit := range units {
		chosen = append(chosen, "--unit="+unit)
	}
	log, _ := command.Output(ctx, nil, "journalctl", append(chosen, "--boot", "--quiet", "--output=cat", "--lines=6")...)
	message += ": see `sudo journalctl " + strings.Join(chosen, " ") + "`"
	for line := range strings.Lines(string(log)) {
		message += "\n  " + strings.TrimSpace(line)
	}
	return errors.New(message)
}
