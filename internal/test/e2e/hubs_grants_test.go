package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

func TestAFailoverDoesNotUndoTheWithdrawalOfAGrant(t *testing.T) {
	t.Parallel()
	const (
		shop  = "[[grant]]\nto = ['web1']\nprefixes = ['shop']\n"
		ci    = "[[access]]\nuser = '61001'\nverbs = ['get']\nprefixes = ['shop']\n"
		extra = "[[grant]]\nto = ['web1']\nprefixes = ['extra']\n"
	)
	hubs := testfleet.StartHubs(t, 3)
	for _, hub := range hubs {
		hub.Reconfigure(shop + ci)
	}
	first := hubs.Active()
	first.Set("shop/KEY", "one").OK()
	first.Set("extra/KEY", "new").OK()
	node := first.AddNode("web1", config.Dial, testfleet.RawTarget("shop", "shop/KEY")+testfleet.RawTarget("extra", "extra/KEY"))
	node.AwaitFile("shop", "one")

	first.Reconfigure("")
	first.Kill()
	next := hubs.Without(first).Active()
	next.Run("status").Exits(0, "is not in force, since the config of "+first.Name)
	next.Set("shop/KEY", "two").OK()
	next.Reconfigure(shop + ci + extra) // what a reload adds counts at once, and brings nothing else back
	node.AwaitFile("extra", "new")
	next.AwaitTarget("web1", "shop", wire.Blocked)
	if got := node.File("shop"); got != "one" {
		t.Fatalf("the node was sent %q after its grant was withdrawn", got)
	}

	hasRule := func() bool { return strings.Contains(next.Run("access", "ls").OK(), "61001") }
	if hasRule() {
		t.Error("the withdrawn [[access]] rule is in force again")
	}

	if os.Geteuid() == 0 { // only root can act as another user
		testfleet.Must(t, os.Chmod(next.Dir, 0o711), os.Chmod(filepath.Dir(next.Dir), 0o711))
		unixUser{t, next, 61001, nil}.expect(1, "needs the verb", "", "get shop/KEY")
	}

	next.Set("old/KEY", "gone").OK()
	next.Run("rm", "old/KEY", "--purge").Exits(0, first.Name+" is away or behind")
	next.Run("hub", "ls").Exits(0, first.Name+" does not answer")

	first.Configure(shop + ci + extra)
	first.Start()
	node.AwaitFile("shop", "two")
	next.Eventually(func() error {
		if by := next.Status().GrantsLimitedBy; by != nil || !hasRule() {
			return fmt.Errorf("the configs agree, and are not all in force: limited by %v", by)
		}
		return nil
	})
}
