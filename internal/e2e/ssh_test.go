package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"postern/internal/hub/api"
	"postern/internal/node/config"
	"postern/internal/testfleet"
	"postern/internal/testserver"
)

// remoteOperator runs commands on a machine whose only way to the hub is SSH.
type remoteOperator struct {
	t    *testing.T
	host string
	env  []string
}

func (o remoteOperator) run(stdin string, args ...string) testfleet.Result {
	o.t.Helper()
	return testfleet.Command(o.t, o.env, stdin, "postern", append([]string{"--host", o.host}, args...)...)
}

// overSSH starts an sshd whose one key has the forced command that the docs give.
func overSSH(t *testing.T, hub *testfleet.Hub) remoteOperator {
	t.Helper()
	sshd, ssh := testserver.Need(t, "sshd", "openssh-server"), testserver.Need(t, "ssh", "openssh-client")
	// An sshd that is not root's can log in only its own user, and takes these entries for locked.
	account, err := exec.Command("getent", "passwd", fmt.Sprint(os.Geteuid())).Output()
	if err != nil || regexp.MustCompile(`^[^:]*:[!*]|(nologin|false)\n$`).Match(account) {
		t.Skip("this account cannot log in")
	}
	hostKey, hostPublic := sshKey(t, "ed25519", "")
	userKey, userPublic := sshKey(t, "ed25519", "")
	dir, address := t.TempDir(), testfleet.Address()
	if os.Geteuid() == 0 {
		testfleet.Must(t, os.MkdirAll("/run/sshd", 0o755)) // its service would make this
	}
	testfleet.WriteFile(t, dir+"/authorized", fmt.Sprintf("command=\"%s proxy --socket %s\",restrict %s\n", testfleet.Binary("postern"), hub.Socket, userPublic))
	testfleet.WriteFile(t, dir+"/known", "hub "+hostPublic+"\n")
	testfleet.WriteFile(t, dir+"/sshd", fmt.Sprintf("ListenAddress %s\nHostKey %s\nAuthorizedKeysFile %s/authorized\nStrictModes no\nPidFile none\nUsePAM no\nSetEnv GORACE=atexit_sleep_ms=0\n", address, hostKey, dir))
	server := exec.Command(sshd, "-D", "-e", "-f", dir+"/sshd")
	server.Stderr = t.Output()
	testfleet.Must(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	testfleet.Eventually(t, func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err
	})
	// ssh finds its config by the password file, so a wrapper gives it the test's.
	bin := fakeSSH(t, fmt.Sprintf(`exec %s -F none -i %s -o IdentitiesOnly=yes -o BatchMode=yes -o HostKeyAlias=hub -o UserKnownHostsFile=%s/known "$@"`, ssh, userKey, dir))
	return remoteOperator{t, "ssh://" + address, []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "SSH_AUTH_SOCK=", "POSTERN_SOCKET=/nowhere"}}
}

// fakeSSH returns a folder whose ssh is a shell script. Another process writes it:
// a child that this one forked meanwhile would hold it open, and it could not be run.
func fakeSSH(t *testing.T, script string) (dir string) {
	dir = t.TempDir()
	testfleet.Must(t, exec.Command("sh", "-c", `printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod 700 "$0"`, dir+"/ssh", script).Run())
	return dir
}

func TestOperatorWorksOverSSH(t *testing.T) {
	t.Parallel()
	hub := testfleet.NewHub(t)
	hub.Start()
	remote := overSSH(t, hub)
	remote.run(testfleet.Passphrase, "init").OK()
	node := hub.NewNode("web1", config.Dial, passwordTarget)
	node.Pipe(remote.run("", "invite", "web1", "--grant", "app").OK(), "enroll").OK()
	node.Start()
	hub.AwaitNode("web1", api.Online)

	value := strings.Repeat("\x00\xff\r\n", 200_000)
	remote.run(value, "set", "app/PASSWORD", "--wait").Exits(0, "current")
	if remote.run("", "get", "app/PASSWORD").OK() != value || node.File("password") != value {
		t.Fatal("the value changed on its way")
	}
	for _, command := range []string{"status", "ls", "who app/PASSWORD", "node show web1", "audit verify", "checks", "rollout status", "rotate certificate", "lock"} {
		remote.run("", strings.Fields(command)...).OK()
	}
	remote.run("", "get", "app/PASSWORD").Exits(1, "the hub is locked")
	remote.run(testfleet.Passphrase, "unlock").OK()
	backup := filepath.Join(t.TempDir(), "hub.age")
	remote.run("", "backup", backup).OK()
	hub.Stop()
	remote.run("", "status").Exits(1, "no hub answers")
	hub.Pipe(testfleet.Passphrase, "export", "app", backup+".d", "--format", "directory", "--backup", backup).OK()
}

func TestHostIsNeverAnOptionOfSSH(t *testing.T) {
	t.Parallel()
	remote := remoteOperator{t, "ssh://-oProxyCommand=false", []string{"PATH=" + fakeSSH(t, `echo "ssh $*" >&2`)}}
	remote.run("", "status").Exits(1, " -- ssh://-oProxyCommand=false ")
}
