package testfleet

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// Begin starts a postern command that runs for a while. Its Log has stdout and stderr.
func Begin(t testing.TB, env []string, args ...string) *Process {
	p := newProcess(t, filepath.Join(t.TempDir(), "command.log"), "postern", args...)
	p.Env = env
	p.Launch()
	return p
}

// Begin is the package's Begin, against the hub.
func (h *Hub) Begin(args ...string) *Process {
	return Begin(h.t, []string{"POSTERN_SOCKET=" + h.Socket}, args...)
}

// AwaitLog waits until the process has written text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	Eventually(p.t, func() error {
		if log := p.Log(); !strings.Contains(log, text) {
			return fmt.Errorf("no %q in %q", text, log)
		}
		return nil
	})
}
