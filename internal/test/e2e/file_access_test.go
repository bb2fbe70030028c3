package e2e

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// Users and a group that the machine need not know.
const stranger, colleague, staff = 4242, 4243, 4343

// startForUsers is startWithNode, with a folder that other users can reach.
func startForUsers(t *testing.T) (*testfleet.Hub, *testfleet.Node) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as other users")
	}
	hub, node := startWithNode(t, config.Dial)
	testfleet.Must(t, os.Chmod(node.Dir, 0o755), os.Chmod(filepath.Dir(node.Dir), 0o755))
	return hub, node
}

func targetAt(name, path, secret string) string {
	return fmt.Sprintf("[[target]]\nname = %q\npath = %q\nsecrets = [%q]\n", name, path, secret)
}

func makeFile(t *testing.T, path string, uid, gid int, mode os.FileMode) {
	t.Helper()
	testfleet.WriteFile(t, path, "by hand")
	testfleet.Must(t, os.Chown(path, uid, gid), os.Chmod(path, mode))
}

func makeFolder(t *testing.T, path string, uid, gid int, mode os.FileMode) {
	t.Helper()
	testfleet.Must(t, os.Mkdir(path, 0o700), os.Chown(path, uid, gid), os.Chmod(path, mode))
}

// canRead asks the kernel, as that user.
func canRead(path string, uid, gid uint32) bool {
	cat := exec.Command("cat", path)
	cat.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: gid}}
	return cat.Run() == nil
}

// setACL is `setfacl -m u:UID:BITS` on something whose group has no access.
func setACL(t *testing.T, path, kind string, uid uint16, bits byte) {
	t.Helper()
	raw, _ := hex.DecodeString(fmt.Sprintf("02000000"+"01000600ffffffff"+"0200%02x00%02x%02x0000"+"04000000ffffffff"+"1000%02[1]x00ffffffff"+"20000000ffffffff",
		bits, uid&0xff, uid>>8))
	err := unix.Setxattr(path, "system.posix_acl_"+kind, raw, 0)
	if errors.Is(err, unix.ENOTSUP) {
		t.Skip("this file system has no ACLs")
	}
	testfleet.Must(t, err)
}

func TestPlantedFileGivesNoAccess(t *testing.T) {
	t.Parallel()
	hub, node := startForUsers(t)
	makeFolder(t, node.Path("theirs"), stranger, stranger, 0o755)
	makeFolder(t, node.Path("theirs/root"), 0, 0, 0o755) // which they could have moved there
	makeFolder(t, node.Path("group"), 0, stranger, 0o775)
	makeFolder(t, node.Path("acl"), 0, 0, 0o755)
	setACL(t, node.Path("acl"), "access", stranger, 7)
	paths := map[string]string{
		"theirs/plain": "", "theirs/owned": `owner = "root"`, "theirs/repaired": `on_drift = "repair"`, "theirs/root/key": "", "group/key": "", "acl/key": "",
	}
	var targets []string
	plant := func() {
		for path := range paths {
			makeFile(t, node.Path(path+".new"), stranger, stranger, 0o660)
			testfleet.Must(t, os.Rename(node.Path(path+".new"), node.Path(path)))
		}
	}
	for path, more := range paths {
		targets = append(targets, targetAt(strings.ReplaceAll(path, "/", "-"), path, "app/KEY")+more+"\n")
	}
	plant()
	withTargets(t, node, targets...)
	for _, value := range []string{"adopted", "changed"} {
		hub.Set("app/KEY", value, "--wait").OK()
		for path := range paths {
			expectFiles(t, node, path, value)
			expectAccess(t, node.Path(path), 0, 0, 0o600)
		}
		if value == "adopted" {
			node.Stop()
			node.Start()
			awaitSaid(t, "another user could have put "+node.Path("theirs/plain"), func() string { return node.Run("status").OK() })
		}
		plant()
		node.AwaitFile("theirs/repaired", value)
		expectAccess(t, node.Path("theirs/repaired"), 0, 0, 0o600)
		hub.AwaitTarget("web1", "theirs-plain", wire.Drifted)
	}
	if !strings.Contains(node.Log(), "another user could have put "+node.Path("theirs/plain")) {
		t.Error("it did not say why the owner changed")
	}
}

func TestAnotherUsersFolderHandsNothingDown(t *testing.T) {
	t.Parallel()
	hub, node := startForUsers(t)
	for name, owner := range map[string]int{"theirs": stranger, "ours": 0} {
		makeFolder(t, node.Path(name), owner, staff, 0o755|os.ModeSetgid)
		setACL(t, node.Path(name), "default", colleague, 4)
	}
	withTargets(t, node, targetAt("theirs", "theirs/key", "app/KEY")+"mode = \"0640\"\n", targetAt("ours", "ours/key", "app/KEY")+"mode = \"0640\"\n")
	hub.Set("app/KEY", "value", "--wait").OK()
	for path, want := range map[string]bool{"theirs/key": false, "ours/key": true} {
		if byACL, byGroup := canRead(node.Path(path), colleague, colleague), canRead(node.Path(path), stranger, staff); byACL != want || byGroup != want {
			t.Errorf("%s can be read by the folder's ACL: %t, and by its group: %t", path, byACL, byGroup)
		}
	}
}

func TestOwnersOwnFileIsAdopted(t *testing.T) {
	t.Parallel()
	hub, node := startForUsers(t)
	makeFolder(t, node.Path("home"), stranger, stranger, 0o755)
	makeFile(t, node.Path("home/env"), stranger, staff, 0o640)
	owner := fmt.Sprintf("owner = \"%d\"\n", stranger)
	withTargets(t, node, targetAt("env", "home/env", "app/KEY")+owner, targetAt("key", "home/.ssh/keys/key", "app/KEY")+owner,
		targetAt("other", "new/key", "app/KEY")+owner)
	hub.Set("app/KEY", "value", "--wait").OK()
	expectAccess(t, node.Path("home/env"), stranger, staff, 0o640)
	expectAccess(t, node.Path("home/.ssh"), stranger, stranger, 0o755)
	expectAccess(t, node.Path("home/.ssh/keys"), stranger, stranger, 0o755)
	expectAccess(t, node.Path("new"), 0, 0, 0o755)
}

func TestLaterChangeOfAccessIsDrift(t *testing.T) {
	t.Parallel()
	hub, node := startForUsers(t)
	withTargets(t, node, passwordTarget)
	path := node.Path("password")
	for name, change := range map[string]func(){
		"chmod": func() { testfleet.Must(t, os.Chmod(path, 0o660)) },
		"chown": func() { testfleet.Must(t, os.Chown(path, stranger, stranger)) },
		"ACL":   func() { setACL(t, path, "access", stranger, 4) },
	} {
		hub.Set("app/PASSWORD", "before "+name, "--wait").OK()
		change()
		if got := hub.AwaitTarget("web1", "password", wire.Drifted); !strings.Contains(got.Reason, "the owner, mode or ACL") {
			t.Errorf("after %s it says %q", name, got.Reason)
		}
		hub.Set("app/PASSWORD", "after "+name, "--wait").OK()
		if expectAccess(t, path, 0, 0, 0o600); canRead(path, stranger, stranger) {
			t.Errorf("the %s outlasted a change", name)
		}
	}
}

func TestReplacingAFileNeverWidensAccess(t *testing.T) {
	t.Parallel()
	hub, node := startForUsers(t)
	makeFolder(t, node.Path("etc"), 0, 0, 0o755)
	makeFile(t, node.Path("etc/acl"), 0, staff, 0o600)
	makeFile(t, node.Path("etc/plain"), 0, 0, 0o640)
	setACL(t, node.Path("etc/acl"), "access", colleague, 4)
	setACL(t, node.Path("etc"), "default", stranger, 4)
	withTargets(t, node, targetAt("acl", "etc/acl", "app/KEY"), targetAt("plain", "etc/plain", "app/KEY"))
	check := func() {
		t.Helper()
		if !canRead(node.Path("etc/acl"), colleague, colleague) {
			t.Error("the ACL is gone")
		}
		if canRead(node.Path("etc/acl"), stranger, staff) || canRead(node.Path("etc/plain"), stranger, stranger) {
			t.Error("someone has gained access")
		}
	}
	for _, value := range []string{"first", "second"} {
		hub.Set("app/KEY", value, "--wait").OK()
		check()
	}
	node.Stop()
	testfleet.Must(t, os.Remove(node.Path("etc/acl")))
	node.Start()
	node.AwaitFile("etc/acl", "second")
	check()
}

func TestWildcardNameReachesNothingElse(t *testing.T) {
	t.Parallel()
	hub, node := startWithNode(t, config.Dial)
	site := func(name string) string { return node.Path("site/" + name) }
	const program = "#!/bin/sh\nexit 0\n"
	for _, name := range []string{"reload", "tool", "linked-hook", "add-key", "retire-key"} {
		testfleet.WriteFile(t, site(name), program)
		testfleet.Must(t, os.Chmod(site(name), 0o755))
	}
	testfleet.WriteFile(t, site("script"), "true")
	testfleet.WriteFile(t, site("cert"), "by hand")
	testfleet.WriteFile(t, node.Path("victim"), "untouched")
	testfleet.Must(t, os.Symlink("../victim", site("link")), os.Symlink("../listed", site("listed")),
		os.Symlink("site/linked-hook", node.Path("hook")), os.Symlink("site/guarded", node.Path("guarded")))
	withTargets(t, node,
		"[[rotation]]\nname = \"vendor\"\nadd = "+tomlList(site("add-key"))+"\nretire = "+tomlList("sh", site("retire-key"))+"\n",
		testfleet.RawTarget("guarded", "app/GUARDED")+"require_approval = true\n",
		passwordTarget+"reload = "+tomlList(node.Path("hook"))+"\n"+script(node, "validate", "timeout 5 sh -e site/script && test -s site/cert"),
		formatTarget("site", "directory", "app/site/*", "app/site/listed")+"reload = "+tomlList(site("reload"))+"\n")
	setTogether(t, hub, "app/site/listed", "followed", "app/site/tool", "value", "app/site/cert", "value").OK()
	expectFiles(t, node, "listed", "followed", "site/tool", "value", "site/cert", "value")
	expectAccess(t, site("tool"), os.Geteuid(), os.Getegid(), 0o640)

	for name, want := range map[string]string{
		"link": "follows none", "reload": "run by a hook of target site", "linked-hook": "run by a hook of target password",
		"script": "run by a hook of target password", "guarded": "target guarded's", ".postern-x": "node's own files",
		"add-key": "run by rotation vendor", "retire-key": "run by rotation vendor",
	} {
		before := node.File("site/" + name)
		hub.Set("app/site/"+name, "exit 1", "--wait").Exits(3, want)
		expectFiles(t, node, "site/"+name, before, "victim", "untouched")
		hub.Run("rm", "app/site/"+name, "--force", "--wait").OK()
	}
}

func TestOnlyWrittenOrApprovedValuesSkipApproval(t *testing.T) {
	t.Parallel()
	hub, node := startWithNode(t, config.Dial)
	template := func(key string) string {
		return formatTarget("page", "template", "app/*") + fmt.Sprintf("template = '{{ index (secrets \"app/*\") %q }}'\n", key)
	}
	withTargets(t, node, testfleet.RawTarget("observed", "app/A")+"observe = true\n", testfleet.RawTarget("written", "app/A"), template("A"))
	setTogether(t, hub, "app/A", "a", "app/B", "b").OK()

	hub.Run("lock").OK() // so that the node alone decides
	node.Reconfigure("require_approval = true\n" + testfleet.RawTarget("observed", "app/A") + testfleet.RawTarget("written", "app/A") + "mode = \"0400\"\n" + template("B"))
	hub.AwaitTarget("web1", "written", wire.Current)
	hub.AwaitTarget("web1", "observed", wire.Held)
	hub.AwaitTarget("web1", "page", wire.Held)
	expectAccess(t, node.Path("written"), os.Geteuid(), os.Getegid(), 0o400)
	node.Stop()
	node.Start()
	hub.Unlock()
	awaitSaid(t, "awaits `postern approve`", func() string { return node.Run("status").OK() })
	hub.AwaitTarget("web1", "page", wire.Held)
	expectFiles(t, node, "observed", "<missing>", "page", "a")

	hub.Run("approve", "web1").OK()
	node.AwaitFile("observed", "a")
	node.AwaitFile("page", "b")
}
