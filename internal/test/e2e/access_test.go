package e2e

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// unixUser runs postern under ids that no account needs to have.
type unixUser struct {
	t      *testing.T
	hub    *testfleet.Hub
	uid    uint32
	groups []uint32
}

func (u unixUser) command(args ...string) *exec.Cmd {
	command := exec.Command(testfleet.Binary("postern"), args...)
	command.Env = []string{"GORACE=atexit_sleep_ms=0", "POSTERN_SOCKET=" + u.hub.Socket}
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: u.uid, Gid: u.uid, Groups: u.groups}}
	return command
}

func (u unixUser) expect(code int, want, stdin, args string) string {
	u.t.Helper()
	command := u.command(strings.Fields(args)...)
	command.Stdin = strings.NewReader(stdin)
	output, _ := command.CombinedOutput()
	if command.ProcessState.ExitCode() != code || !strings.Contains(string(output), want) {
		u.t.Errorf("user %d, %s: want exit %d and %q, got %s:\n%s", u.uid, args, code, want, command.ProcessState, output)
	}
	return string(output)
}

// startSharedHub is a hub that other users can reach, for a test that is parallel and needs root.
func startSharedHub(t *testing.T) *testfleet.Hub {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as other users")
	}
	t.Parallel()
	hub := testfleet.StartHub(t)
	testfleet.Must(t, os.Chmod(hub.Dir, 0o711), os.Chmod(filepath.Dir(hub.Dir), 0o711))
	return hub
}

func TestScopedAccess(t *testing.T) {
	hub := startSharedHub(t)
	shop := hub.AddNode("shop1", config.Dial, testfleet.RawTarget("key", "shop/KEY")+formatTarget("mixed", "json", "shop/KEY", "payroll/MISSING"), "--grant", "shop,payroll")
	hub.AddNode("payroll1", config.Dial, testfleet.RawTarget("key", "payroll/KEY")+guarded, "--grant", "payroll")
	setTogether(t, hub, "shop/KEY", "s", "payroll/KEY", "p", "shopping/payroll", "x")
	hub.AwaitTarget("payroll1", "key", wire.Held)
	ci, colleague := unixUser{t, hub, 61001, nil}, unixUser{t, hub, 61002, []uint32{62000}}
	stranger, admin := unixUser{t, hub, 61003, nil}, unixUser{t, hub, 61004, []uint32{1}}
	stranger.expect(1, "you may not open", "", "ls")

	group, err := user.LookupGroupId("1")
	testfleet.Must(t, err)
	hub.Reconfigure(`admin_group = "` + group.Name + `"
		[[access]]
		user = "61001"
		verbs = ["set"]
		prefixes = ["shop"]
		[[access]]
		group = "62000"
		verbs = ["ls", "get", "audit", "approve"]
		prefixes = ["shop/"]
		[[rollout]]
		prefix = "payroll"
		` + strings.Replace(redisCheck("payroll-db", "127.0.0.1:1", `"payroll1"`), "db/", "payroll/", 1))
	hub.Set("payroll/KEY", "p2").OK()

	const refused = "no [[access]] rule allows that"
	if said := ci.expect(3, "shop1/key    current", "from ci", "set shop/KEY --wait"); strings.Contains(said, "payroll") {
		t.Errorf("--wait shows another project:\n%s", said)
	}
	expectFiles(t, shop, "key", "from ci")
	for _, args := range []string{"set payroll/KEY", "set shopping/KEY", "set shop/KEY --dry-run", "set shop/KEY --no-rollout", "get shop/KEY", "ls", "status", "audit", "rm shop/KEY", "export shop"} {
		ci.expect(1, refused, "x", args)
	}
	colleague.expect(0, "from ci", "", "get shop/KEY")
	for _, args := range []string{
		"get payroll/KEY", "history payroll/KEY", "who payroll/KEY", "export", "set shop/KEY", "checks show payroll-db", "checks mute --all", "rollout abort payroll",
		"invite x", "node grant shop1 x", "node revoke shop1", "node rotate --all", "rotate certificate", "backup", "lock", "reload", "retry", "pull shop1/x", "confirm --yes",
	} {
		colleague.expect(1, refused, "x", args)
	}
	for _, args := range []string{"ls", "status --all", "node ls", "node show shop1", "who shop/KEY", "checks", "approve", "rollout status", "audit", "export shop"} {
		if said := colleague.expect(0, "", "", args) + colleague.expect(0, "", "", args+" --json"); strings.Contains(said, "payroll") {
			t.Errorf("%s shows another project:\n%s", args, said)
		}
	}
	colleague.expect(1, "you can see no node", "", "node show payroll1")
	colleague.expect(0, "61001", "", "audit")
	stranger.expect(1, "may not use this hub", "", "ls")
	admin.expect(0, "p2", "", "get payroll/KEY")
	hub.Run("audit").Exits(0, "payroll/KEY REFUSED: "+refused)
	if hub.Status().Vault != "unlocked" || len(hub.Status().Nodes) != 2 {
		t.Errorf("a scoped user changed the hub: %+v", hub.Status())
	}
}

func TestPurgeNeedsOperateToo(t *testing.T) {
	hub := startSharedHub(t)
	setTogether(t, hub, "a/KEY", "x", "b/KEY", "x", "c/KEY", "x")
	hub.Reconfigure(`[[access]]
		user = "61001"
		verbs = ["rm"]
		prefixes = ["a", "b"]
		[[access]]
		user = "61001"
		verbs = ["operate"]
		prefixes = ["b", "c"]`)
	caller := unixUser{t, hub, 61001, nil}
	caller.expect(1, `needs the verb "operate"`, "", "rm --purge a/KEY b/KEY")
	caller.expect(1, `needs the verb "rm"`, "", "rm --purge c/KEY")
	caller.expect(0, "removed", "", "rm a/KEY")
	caller.expect(0, "removed", "", "rm --purge b/KEY")
}

func TestALinkStopsWithItsAuthorsAccessUntilItIsTakenOver(t *testing.T) {
	hub := startSharedHub(t)
	setTogether(t, hub, "db/PW", "first")
	const rules = `[[access]]
		user = "61001"
		verbs = ["set"]
		prefixes = ["app"]
		[[access]]
		group = "61500"
		verbs = ["get"]
		prefixes = ["db"]
		`
	hub.Reconfigure(rules)
	author, root := unixUser{t, hub, 61001, []uint32{61500}}, unixUser{t, hub, 0, nil}
	author.expect(1, "would not follow its sources", "", "link app/PW db/PW") // only the process has that group

	hub.Reconfigure(strings.Replace(rules, `group = "61500"`, `user = "61001"`, 1))
	author.expect(0, "created", "", "link app/PW db/PW")
	author.expect(0, "created", "", `set app/URL --template u:{{"db/PW"|secret}}`)
	hub.Reconfigure(rules)
	root.expect(3, "STOPPED: 61001, who defined it, or a group cannot be looked up", "second", "set db/PW --dry-run")
	hub.Reconfigure(strings.Replace(rules, `["db"]`, `["other"]`, 1))
	root.expect(3, "do not follow this change (app/PW, app/URL)", "second", "set db/PW --dry-run")
	root.expect(3, "STOPPED: 61001, who defined it, may no longer get its sources", "second", "set db/PW --wait")
	root.expect(0, "first", "", "get app/PW")
	root.expect(0, "STOPPED", "", "ls app")
	root.expect(0, "What uses app/PW, app/URL has an earlier value", "", "who db/PW")
	root.expect(0, "It has stopped following db/PW", "", "who app/PW")
	root.expect(0, "stopped following their sources: app/PW, app/URL", "", "status")

	root.expect(0, "changed", "", "link app/PW db/PW")
	root.expect(0, "changed", root.expect(0, "secret", "", "get app/URL --template"), "set app/URL --template-file /dev/stdin")
	root.expect(0, "second\nu:second", "", "get app/PW app/URL")
}
