package e2e

import (
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

func TestAFailoverDoesNotUndoTheWithdrawalOfAGrant(t *testing.T) {
	t.Parallel()
	const (
		shop  = "[[grant]]\nto = ['web1']\nprefixes = ['shop']\n"
		extra = "[[grant]]\nto = ['web1']\nprefixes = ['extra']\n"
	)
	hubs := testfleet.StartHubs(t, 3)
	for _, hub := range hubs {
		hub.Reconfigure(shop)
	}
	first := hubs.Active()
	first.Set("shop/KEY", "one").OK()
	first.Set("extra/KEY", "new").OK()
	node := first.AddNode("web1", config.Dial, testfleet.RawTarget("shop", "shop/KEY")+testfleet.RawTarget("extra", "extra/KEY"))
	node.AwaitFile("shop", "one")

	first.Reconfigure("")
	first.Kill()
	next := hubs.Without(first).Active()
	next.Run("status").Exits(0, "Part of [[grant]] is not in force, since the config of "+first.Name)
	next.Set("shop/KEY", "two").OK()
	next.Reconfigure(shop + extra) // what a reload adds counts at once, and brings nothing else back
	node.AwaitFile("extra", "new")
	next.AwaitTarget("web1", "shop", wire.Blocked)
	if got := node.File("shop"); got != "one" {
		t.Fatalf("the node was sent %q after its grant was withdrawn", got)
	}

	next.Set("old/KEY", "gone").OK()
	next.Run("rm", "old/KEY", "--purge").Exits(0, first.Name+" is away or behind")
	next.Run("hub", "ls").Exits(0, first.Name+" does not answer")

	first.Configure(shop + extra)
	first.Start()
	node.AwaitFile("shop", "two")
	if by := testfleet.JSON[api.Status](next, "status").GrantsLimitedBy; by != nil {
		t.Errorf("the configs agree, and the grants are limited by %v", by)
	}
}
