//go:build bench

package bench

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"

	"postern/internal/testfleet"
	"postern/internal/testserver"
)

// overSSH puts OpenSSH and the round trip between operator and hub, and returns
// the operator's environment. Commands share one login, as with ControlMaster,
// so that ssh's own round trips do not hide Postern's. Two are left, to open a session.
func (s *scene) overSSH() []string {
	t, dir, address := s.t, s.t.TempDir(), testfleet.Address()
	ssh := testserver.Need(t, "ssh", "openssh-client")
	testfleet.Must(t, exec.Command(testserver.Need(t, "ssh-keygen", "openssh-client"), "-q", "-t", "ed25519", "-N", "", "-f", dir+"/key").Run())
	public := readFile(t, dir+"/key.pub") // of both the host and the user
	if os.Geteuid() == 0 {
		testfleet.Must(t, os.MkdirAll("/run/sshd", 0o755)) // its service would make this
	}
	for name, content := range map[string]string{
		"authorized": fmt.Sprintf("command=\"%s proxy --socket '%s'\",restrict %s", testfleet.Binary("postern"), s.hub.Socket, public),
		"known":      "hub " + public,
		"sshd":       fmt.Sprintf("ListenAddress %s\nHostKey %s/key\nAuthorizedKeysFile %[2]s/authorized\nStrictModes no\nPidFile none\nUsePAM no\n", address, dir),
		"config":     fmt.Sprintf("IdentityFile %s/key\nIdentityAgent none\nBatchMode yes\nHostKeyAlias hub\nUserKnownHostsFile %[1]s/known\nControlPath %[1]s/login\n", dir),
		// On the test's pipe, its stderr would add the round trip of its goodbye, which nobody at a terminal waits for.
		"bin/ssh": fmt.Sprintf("#!/bin/sh\nexec %s -F %s/config \"$@\" 2>>%[2]s/log\n", ssh, dir),
	} {
		testfleet.WriteFile(t, dir+"/"+name, content)
	}
	testfleet.Must(t, os.Chmod(dir+"/bin/ssh", 0o700))
	t.Cleanup(func() {
		if log, _ := os.ReadFile(dir + "/log"); t.Failed() { // there is none before the first ssh
			t.Logf("ssh said:\n%s", log)
		}
	})
	reach := func(network, address string) {
		testfleet.Eventually(t, func() error {
			conn, err := net.Dial(network, address)
			if err == nil {
				conn.Close()
			}
			return err
		})
	}
	daemon(t, testserver.Need(t, "sshd", "openssh-server"), "-D", "-e", "-f", dir+"/sshd")
	reach("tcp", address)
	host := strings.Replace(s.urlOf(address), "https", "ssh", 1)
	figure(s.name+": ssh's login, which no row includes", "%s", ms(timed(func() {
		daemon(t, dir+"/bin/ssh", "-M", "-N", host)
		reach("unix", dir+"/login")
	})))
	return []string{"POSTERN_HOST=" + host, "PATH=" + dir + "/bin:" + os.Getenv("PATH")}
}
