package testserver

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	startLimit = 2 * time.Minute
	stopLimit  = 20 * time.Second

	// nobody runs the servers when the tests run as root, which several refuse.
	nobody = 65534
)

// Server is a running server.
type Server struct {
	Addr    string // 127.0.0.1:port
	TLSAddr string // where it speaks TLS: Addr again, if the protocol negotiates it
	Socket  string // the path of its Unix socket
	CA      string // in PEM, the authority of its certificate
	Dir     string // its temporary directory

	// Certificate is its own, which it also takes from a client if it asks for one.
	Certificate Certificate

	port, tlsPort string
	process       *os.Process
	stop          func()
	// argv, ready and quit are as the last start had them, and earlierLogs what the starts before it printed.
	argv        []string
	ready       string
	quit        syscall.Signal
	earlierLogs []byte
	// keepsRoot is a server that runs as the test's own user, even if that is root.
	keepsRoot bool
}

// Stop ends the server and waits for it. It may be called more than once.
func (s *Server) Stop() { s.stop() }

// Restart stops the server if it runs, and starts it again on the same ports and data.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.stop()
	s.earlierLogs = append(s.earlierLogs, s.Log(t)...)
	must(t, s.start(t, s.argv, s.ready, s.quit))
}

// Freeze stops the server's process, as if it were hung, until thaw is called.
func (s *Server) Freeze(t testing.TB) (thaw func()) {
	t.Helper()
	must(t, s.process.Signal(syscall.SIGSTOP))
	must(t, unix.Waitid(unix.P_PID, s.process.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WNOWAIT, nil))
	return func() { must(t, s.process.Signal(syscall.SIGCONT)) }
}

// newServer makes the directory, with ca.crt, tls.crt and tls.key in it.
func newServer(t testing.TB) *Server {
	t.Helper()
	// t.TempDir is closed to other users, and can be too long for a socket's path.
	dir, err := os.MkdirTemp("", "postern-server-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	handOver(t, dir)

	certificate := NewCertificate(t, time.Now().Add(CertificateLife))
	s := &Server{Dir: dir, CA: certificate.CA, Certificate: certificate}
	s.write(t, "ca.crt", certificate.CA)
	s.write(t, "tls.crt", certificate.Leaf)
	s.write(t, "tls.key", certificate.Key)
	return s
}

func (s *Server) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *Server) write(t testing.TB, name, content string) string {
	t.Helper()
	must(t, os.WriteFile(s.path(name), []byte(content), 0o600))
	if !s.keepsRoot {
		handOver(t, s.path(name))
	}
	return s.path(name)
}

func handOver(t testing.TB, path string) {
	t.Helper()
	if os.Geteuid() == 0 {
		must(t, os.Chown(path, nobody, nobody))
	}
}

func (s *Server) command(argv []string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = s.Dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Dir, "TMPDIR=" + s.Dir, "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a test that times out runs no clean-up
	if os.Geteuid() == 0 && !s.keepsRoot {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// prepare runs a command to its end, as the server's user.
func (s *Server) prepare(t testing.TB, argv ...string) {
	t.Helper()
	if output, err := s.command(argv).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", argv[0], err, output)
	}
}

// launch chooses ports, runs the command that configure returns for them, and
// waits for the server to log ready. A port can be taken before the server
// binds it, so a server that exits is given two more tries.
func (s *Server) launch(t testing.TB, ready string, quit syscall.Signal, configure func() []string) {
	t.Helper()
	var err error
	for range 3 {
		s.port, s.tlsPort = freePort(t), freePort(t)
		s.Addr, s.TLSAddr = "127.0.0.1:"+s.port, "127.0.0.1:"+s.tlsPort
		if err = s.start(t, configure(), ready, quit); err == nil {
			return
		}
	}
	t.Fatal(err)
}

func (s *Server) start(t testing.TB, argv []string, ready string, quit syscall.Signal) error {
	t.Helper()
	log, err := os.Create(s.path("log"))
	must(t, err)
	defer func() { _ = log.Close() }()
	cmd := s.command(argv)
	cmd.Stdout, cmd.Stderr = log, log
	must(t, cmd.Start())
	s.process, s.argv, s.ready, s.quit = cmd.Process, argv, ready, quit

	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	s.stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(quit)
		defer time.AfterFunc(stopLimit, func() { _ = cmd.Process.Kill() }).Stop()
		<-exited
	})
	t.Cleanup(s.stop)

	for limit := time.After(startLimit); ; {
		select {
		case <-exited:
			return fmt.Errorf("%s exited:\n%s", argv[0], s.Log(t))
		case <-limit:
			t.Fatalf("%s did not start:\n%s", argv[0], s.Log(t))
		case <-time.After(10 * time.Millisecond):
			if bytes.Contains(s.Log(t), []byte(ready)) {
				return nil
			}
		}
	}
}

// Log returns what the server has printed.
func (s *Server) Log(t testing.TB) []byte {
	t.Helper()
	log, err := os.ReadFile(s.path("log"))
	must(t, err)
	return log
}

func freePort(t testing.TB) string {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	must(t, listener.Close())
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
