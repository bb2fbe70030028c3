package testfleet

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// patience is how long anything may take before a test gives up. It is no timing assertion.
const patience = 45 * time.Second

// Eventually fails the test unless condition comes to return nil.
func Eventually(t testing.TB, condition func() error) {
	t.Helper()
	for deadline, pause := time.Now().Add(patience), time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(pause)
	}
}

// environment keeps the developer's own hub out of a test, and the race
// detector from sleeping at each exit.
func environment(more ...string) []string {
	own := []string{"POSTERN_HOST=", "POSTERN_SOCKET=", "HTTPS_PROXY=", "https_proxy=", "GORACE=atexit_sleep_ms=0"}
	return slices.Concat(os.Environ(), own, more)
}

// withTheTest ends a process when the test binary does, which runs no clean-up if it times out.
func withTheTest() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int

	t    testing.TB
	args []string
}

func run(t testing.TB, env []string, stdin, program string, args ...string) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, Binary(program), args...)
	command.Env, command.Stdin, command.Stdout, command.Stderr = environment(env...), strings.NewReader(stdin), &stdout, &stderr
	command.SysProcAttr = withTheTest()
	if err := command.Run(); err != nil && command.ProcessState == nil {
		t.Errorf("run %s: %v", program, err)
	}
	return Result{stdout.String(), stderr.String(), command.ProcessState.ExitCode(), t, args}
}

// OK fails the test unless the command succeeded, and returns its stdout.
func (r Result) OK() string {
	r.t.Helper()
	r.Exits(0, "")
	return r.Stdout
}

// Exits fails the test unless the command ended with code, and said want.
func (r Result) Exits(code int, want string) {
	r.t.Helper()
	if r.Code != code || !strings.Contains(r.Stdout+r.Stderr, want) {
		r.t.Fatalf("%q: want exit %d and %q, got exit %d\n%s%s", r.args, code, want, r.Code, r.Stdout, r.Stderr)
	}
}

// Process is a daemon that a test may stop, kill and start again.
type Process struct {
	// Env is added to the environment at the next start.
	Env []string
	// BinDir, if set, holds another build of the program to start.
	BinDir string
	// User, if set, is whom it runs as from the next start.
	User *syscall.Credential
	// OwnShare starts it in a session of its own. Linux then gives it a share of the cores, as a systemd unit has,
	// however many other tests run. Without that, a member can starve for long enough to be voted out.
	OwnShare bool

	t       testing.TB
	program string
	args    []string
	logPath string
	command *exec.Cmd
	exited  chan struct{}
}

func newProcess(t testing.TB, logPath, program string, args ...string) *Process {
	p := &Process{t: t, program: program, args: args, logPath: logPath}
	t.Cleanup(func() {
		p.Kill()
		log := p.Log()
		if at := max(strings.Index(log, "DATA RACE"), strings.Index(log, "panic")); at >= 0 {
			t.Errorf("%s raced or panicked:\n%.6000s", program, log[max(0, at-200):])
		}
		if t.Failed() {
			t.Logf("the end of %s:\n%s", logPath, log[max(0, len(log)-6000):])
		}
	})
	return p
}

// Launch starts the process and does not wait for it to be ready.
func (p *Process) Launch() {
	p.t.Helper()
	log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		p.t.Fatal(err)
	}
	defer log.Close()
	command, exited := exec.Command(filepath.Join(cmp.Or(p.BinDir, binDir), p.program), p.args...), make(chan struct{})
	command.Env, command.Stdout, command.Stderr = environment(p.Env...), log, log
	command.SysProcAttr = withTheTest()
	command.SysProcAttr.Credential, command.SysProcAttr.Setsid = p.User, p.OwnShare
	if err := command.Start(); err != nil {
		p.t.Fatal(err)
	}
	p.command, p.exited = command, exited
	go func() {
		_ = command.Wait() // Exit reads the outcome
		close(exited)
	}()
}

// start launches the process and waits until ready passes.
func (p *Process) start(ready func() error) {
	p.t.Helper()
	p.Launch()
	Eventually(p.t, func() error {
		if p.Exited() {
			p.t.Fatalf("%s exited at start", p.program)
		}
		return ready()
	})
}

// Exited reports whether the process that was last launched has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// PID is the running process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal sends a signal, if the process was started.
func (p *Process) Signal(signal syscall.Signal) {
	if p.command == nil {
		return
	}
	if err := p.command.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Error(err)
	}
	if signal == syscall.SIGSTOP {
		p.awaitStopped()
	}
}

// awaitStopped is needed on a busy machine, where some threads of a process run on after the signal was sent.
func (p *Process) awaitStopped() {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		var info unix.Siginfo
		err := unix.Waitid(unix.P_PID, p.PID(), &info, unix.WSTOPPED|unix.WNOHANG|unix.WNOWAIT, nil)
		if info.Signo != 0 || errors.Is(err, unix.ECHILD) {
			return
		}
	}
	p.t.Errorf("%s did not stop", p.program)
}

// Exit waits for the process to end, and returns its exit code.
func (p *Process) Exit() int {
	p.t.Helper()
	if p.command == nil {
		return 0
	}
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s did not exit", p.program)
	}
	return p.command.ProcessState.ExitCode()
}

// Kill is kill -9.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	p.Exit()
}

// Stop ends the process as systemd would, and fails the test unless it ends cleanly.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if code := p.Exit(); code != 0 {
		p.t.Errorf("%s exited with %d", p.program, code)
	}
}

// Log is all that the process has written, over all its starts.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.logPath) // there is none before the first start
	return string(log)
}
