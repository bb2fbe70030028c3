package main

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/localapi"
)

// dialSSH runs `postern proxy` on the hub's host, so the operator's own SSH
// config, keys and account decide who they are.
func dialSSH(host, socket string) (net.Conn, error) {
	u, err := url.Parse(host)
	if err != nil || u.Scheme != "ssh" || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" {
		return nil, cli.Misuse("--host must be ssh://[USER@]HOST[:PORT]")
	}
	if _, hasPassword := u.User.Password(); hasPassword {
		return nil, cli.Misuse("--host takes no password: ssh asks for one if it needs it")
	}
	remote := "postern proxy"
	if socket != "" {
		remote += " --socket " + cli.ShellQuote(socket)
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	defer theirs.Close()
	u.Path = ""
	ssh := exec.Command("ssh", "-T", "--", u.String(), remote)
	ssh.Stdin, ssh.Stdout, ssh.Stderr = theirs, theirs, os.Stderr
	if err := ssh.Start(); err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		_ = ssh.Wait() // it ends with the connection, and says why itself
		close(ended)
	}()
	file, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	_ = theirs.Close() // or the end of ssh would not be seen
	conn := sshConn{file, u.Hostname(), ssh.Process, ended}
	// Wait for the hub before sending a call, so that a failed login is known to have changed nothing.
	if err := localapi.Greet(conn); err != nil {
		_ = conn.Close()
		const sshFailed = 255 // any other status is the remote command's
		if ssh.ProcessState.ExitCode() == sshFailed {
			return nil, fmt.Errorf("%w: %w", localapi.ErrLogin, conn.errEnded())
		}
		return nil, conn.errEnded()
	}
	return conn, nil
}

// socketPair blocks every fork until both ends are marked close-on-exec, because macOS has no SOCK_CLOEXEC.
func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	return os.NewFile(uintptr(pair[0]), "ssh"), os.NewFile(uintptr(pair[1]), "ssh"), nil
}

type sshConn struct {
	net.Conn
	host  string
	ssh   *os.Process
	ended <-chan struct{}
}

// Close returns once ssh is gone. It has a second to log out.
func (c sshConn) Close() error {
	err := c.Conn.Close()
	kill := time.AfterFunc(time.Second, func() { _ = c.ssh.Kill() })
	defer kill.Stop()
	<-c.ended
	return err
}

func (c sshConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		err = c.errEnded()
	}
	return n, err
}

func (c sshConn) errEnded() error {
	return fmt.Errorf("ssh to %s ended before the hub answered", c.host)
}

func (h *hubClient) proxy() *cobra.Command {
	return &cobra.Command{
		Use:     "proxy",
		Short:   "Join stdin and stdout to the admin socket; --host runs this over SSH",
		Example: `  command="postern proxy",restrict ssh-ed25519 AAAA...   # in authorized_keys`,
		Args:    cli.Args(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			conn, err := h.dialSocket(command.Context())
			if err != nil {
				return err
			}
			go func() {
				_, _ = io.Copy(conn, os.Stdin)
				_ = conn.(*net.UnixConn).CloseWrite()
			}()
			_, err = io.Copy(os.Stdout, conn)
			return err
		},
	}
}
