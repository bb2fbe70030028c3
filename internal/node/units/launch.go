package units

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
)

// Launcher returns what runs the commands of hooks, or nil for children of
// this process. The shipped unit asks for transient units: a child would
// inherit a sandbox in which `nginx -t` cannot open its log.
func Launcher() func(context.Context, []string, *os.File) error {
	if !hooksAreUnits() {
		return nil
	}
	return launch
}

func hooksAreUnits() bool { return os.Getenv("POSTERN_HOOKS") == "units" }

// Codes of a process's end, from waitid(2), and systemd's status for a failed execve.
const (
	exited       = 1
	cannotExecve = 203
)

func launch(ctx context.Context, argv []string, output *os.File) error {
	if underSELinux() {
		socket, err := socketTo(output)
		if err != nil {
			return err
		}
		defer socket.Close()
		output = socket
	}
	return job{argv: argv, stdout: output, stderr: output}.runAsUnit(ctx)
}

func (j job) runAsUnit(ctx context.Context) error {
	dial := connect
	if underSELinux() {
		dial = connectDirectly
	}
	properties, err := j.unit(ctx)
	if err != nil {
		return err
	}
	// The connection outlives ctx, to end a hook that has run out of time.
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(5*time.Second, cancel) })()
	conn, err := dial(lasting)
	if err != nil {
		return err
	}
	defer conn.Close()

	unit := "postern-hook-" + rand.Text()[:12] + ".service"
	result := make(chan string, 1)
	if _, err := conn.StartTransientUnitContext(lasting, unit, "fail", properties, result); err != nil {
		return err
	}
	var outcome string
	select {
	case outcome = <-result:
	case <-ctx.Done():
		_ = conn.KillUnitWithTarget(lasting, unit, dbus.All, int32(syscall.SIGKILL))
		select {
		case outcome = <-result:
		case <-lasting.Done():
			return context.Cause(ctx)
		}
	}
	if outcome == "done" {
		return nil
	}
	ended, _ := conn.GetUnitTypePropertiesContext(lasting, unit, "Service")
	_ = conn.ResetFailedUnitContext(lasting, unit) // or the machine would count as degraded
	code, _ := ended["ExecMainCode"].(int32)
	status, _ := ended["ExecMainStatus"].(int32)
	switch {
	case status == 0:
		return fmt.Errorf("its job ended as %q", outcome)
	case code != exited:
		return fmt.Errorf("signal: %s", syscall.Signal(status))
	case status == cannotExecve:
		return fmt.Errorf("exit status %d: it is missing or not executable", status)
	}
	return fmt.Errorf("exit status %d", status)
}

// unit returns the properties of the transient unit that runs j.
func (j job) unit(ctx context.Context) ([]dbus.Property, error) {
	argv := j.argv
	program, err := filepath.Abs(argv[0]) // it is not checked, since the sandbox may hide it
	if filepath.Base(argv[0]) == argv[0] {
		program, err = exec.LookPath(argv[0])
	}
	if err != nil {
		return nil, err
	}
	type command struct {
		Path        string
		Argv, Flags []string
	}
	values := map[string]any{
		"Description":         "Postern hook " + filepath.Base(program),
		"Type":                "oneshot",
		"DefaultDependencies": false,
		"ExecStartEx":         []command{{program, argv, []string{"no-env-expand"}}},
		"User":                "root", // which sets HOME
		"Environment":         append([]string{"PATH=" + os.Getenv("PATH")}, j.env...),
		"LimitCORE":           uint64(0),
		"KillMode":            "process", // a hook may leave a daemon behind
	}
	streams := map[string]*os.File{"StandardInput": j.stdin, "StandardOutput": j.stdout, "StandardError": j.stderr}
	for stream, file := range streams {
		if file != nil {
			values[stream+"FileDescriptor"] = godbus.UnixFD(file.Fd())
		} else {
			values[stream] = "null"
		}
	}
	// systemd then ends the hook, even if the node dies first.
	if deadline, ok := ctx.Deadline(); ok {
		values["TimeoutStartUSec"] = uint64((max(0, time.Until(deadline)) + 10*time.Second).Microseconds())
	}
	var properties []dbus.Property
	for name, value := range values {
		properties = append(properties, dbus.Property{Name: name, Value: godbus.MakeVariant(value)})
	}
	return properties, nil
}

func connect(ctx context.Context) (*dbus.Conn, error) {
	conn, err := dbus.NewWithContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot reach systemd: %w", err)
	}
	return conn, nil
}
