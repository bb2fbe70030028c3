package units

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

// job is a command and its standard streams. A nil stream is /dev/null.
type job struct {
	argv, env             []string
	stdin, stdout, stderr *os.File
}

// serviceVariables are prefixes of the variables that systemd sets for this service. Hooks must not inherit them.
var serviceVariables = []string{"NOTIFY_SOCKET=", "WATCHDOG_", "LISTEN_", "CREDENTIALS_DIRECTORY=", "JOURNAL_STREAM="}

// LaunchChild runs a hook's command as a child of this process, until it exits or ctx ends.
func LaunchChild(ctx context.Context, argv []string, output *os.File) error {
	return job{argv: argv, stdout: output, stderr: output}.runAsChild(ctx)
}

func (j job) runAsChild(ctx context.Context) error {
	command := exec.CommandContext(ctx, j.argv[0], j.argv[1:]...)
	command.Stdout = j.stdout
	if j.stdin != nil {
		command.Stdin = j.stdin
	}
	if j.stderr != nil {
		command.Stderr = j.stderr
	}
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		matches := func(prefix string) bool { return strings.HasPrefix(variable, prefix) }
		return slices.ContainsFunc(serviceVariables, matches)
	})
	command.Env = append(command.Env, j.env...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	return command.Run()
}
