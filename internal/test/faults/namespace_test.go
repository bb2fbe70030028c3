package faults

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
)

// isolated is testserver.Isolated, for a test that needs these programs and Postern's own.
func isolated(t *testing.T, programs ...string) bool {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("needs", program)
		}
	}
	return testserver.Isolated(t, func(command *exec.Cmd) {
		flag.Visit(func(f *flag.Flag) {
			if !strings.HasPrefix(f.Name, "test.") {
				command.Args = append(command.Args, fmt.Sprintf("-%s=%s", f.Name, f.Value))
			}
		})
		command.Env = append(command.Env, "POSTERN_BIN="+filepath.Dir(testfleet.Binary("postern")))
	})
}

func execute(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
	return string(output)
}

// host is a network namespace.
type host struct {
	t *testing.T
	*os.File
}

func currentHost(t *testing.T) host {
	file, err := os.Open("/proc/thread-self/ns/net")
	testfleet.Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return host{t, file}
}

func newHost(t *testing.T) (made host) {
	currentHost(t).do(func() {
		testfleet.Must(t, unix.Unshare(unix.CLONE_NEWNET))
		made = currentHost(t)
	})
	return made
}

// do has the processes that act starts run on h.
func (h host) do(act func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home := currentHost(h.t)
	defer func() { testfleet.Must(h.t, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET)) }()
	testfleet.Must(h.t, unix.Setns(int(h.Fd()), unix.CLONE_NEWNET))
	act()
}
