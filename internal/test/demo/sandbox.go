package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"postern/internal/backoff"
)

// sandbox runs commands in a temporary folder. After the first error, which
// stays in err, its methods do nothing.
type sandbox struct {
	ctx      context.Context
	stop     context.CancelCauseFunc
	bin, dir string
	daemons  sync.WaitGroup
	err      error
}

func newSandbox(ctx context.Context, bin string) (s *sandbox, err error) {
	s = new(sandbox)
	if s.bin, err = filepath.Abs(bin); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "postern-demo-"); err != nil {
		return nil, err
	}
	s.ctx, s.stop = context.WithCancelCause(ctx)
	return s, nil
}

// close ends the daemons before it removes their folder, or they would write to it again.
func (s *sandbox) close() error {
	s.stop(nil)
	s.daemons.Wait()
	return os.RemoveAll(s.dir)
}

func (s *sandbox) do(step func() error) {
	if s.err == nil {
		s.err = errors.Join(step(), context.Cause(s.ctx))
	}
}

func (s *sandbox) say(format string, args ...any) {
	s.do(func() error {
		_, err := fmt.Printf(format, args...)
		return err
	})
}

func (s *sandbox) heading(text string) { s.say("\n# %s.\n", text) }

func (s *sandbox) command(program string, args []string) *exec.Cmd {
	command := exec.CommandContext(s.ctx, filepath.Join(s.bin, program), args...)
	// A bare environment keeps the user's own hub and service manager out of it.
	command.Dir, command.Env = s.dir, []string{"POSTERN_SOCKET=" + filepath.Join(s.dir, "hub1.sock")}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

// capture prints a command and returns its stdout.
func (s *sandbox) capture(stdin, program string, args ...string) (stdout string) {
	s.say("$ %s %s\n", program, strings.Join(args, " "))
	s.do(func() error {
		var stderr bytes.Buffer
		command := s.command(program, args)
		command.Stdin, command.Stderr = strings.NewReader(stdin), &stderr
		output, err := command.Output()
		if stdout = string(output); err != nil {
			return fmt.Errorf("%s: %w\n%s", program, err, &stderr)
		}
		return nil
	})
	return stdout
}

// show prints a command and its stdout.
func (s *sandbox) show(program string, args ...string) { s.say("%s", s.capture("", program, args...)) }

// start runs a daemon. If it ends before kill is called, so does the demo, with its log.
func (s *sandbox) start(program string, args ...string) (kill func()) {
	s.say("$ %s %s &\n", program, strings.Join(args, " "))
	var log bytes.Buffer
	var killed atomic.Bool
	command := s.command(program, args)
	command.Stdout, command.Stderr = &log, &log
	s.do(command.Start)
	if command.Process != nil {
		s.daemons.Go(func() {
			if err := command.Wait(); !killed.Load() {
				s.stop(errors.Join(fmt.Errorf("%s ended early:\n%s", program, &log), err))
			}
		})
	}
	return func() {
		s.do(func() error {
			killed.Store(true)
			fmt.Printf("$ kill -9 %d\n", command.Process.Pid)
			return command.Process.Kill()
		})
	}
}

// await silently repeats a command until it succeeds and says want.
func (s *sandbox) await(want, program string, args ...string) {
	s.do(func() error {
		for {
			output, err := s.command(program, args).CombinedOutput()
			if err == nil && strings.Contains(string(output), want) {
				return nil
			}
			if !backoff.Sleep(s.ctx, 20*time.Millisecond, nil) {
				return fmt.Errorf("gave up waiting for %s:\n%s", program, output)
			}
		}
	})
}

func (s *sandbox) cat(name string) {
	s.do(func() error {
		content, err := os.ReadFile(filepath.Join(s.dir, name))
		fmt.Printf("$ cat %s\n%s", name, content)
		return err
	})
}

func (s *sandbox) appendTo(name, text string) {
	s.do(func() error {
		file, err := os.OpenFile(filepath.Join(s.dir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		_, err = file.WriteString(text)
		return errors.Join(err, file.Close())
	})
}

func (s *sandbox) freeAddress() (address string) {
	s.do(func() error {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		address = listener.Addr().String()
		return listener.Close()
	})
	return address
}
