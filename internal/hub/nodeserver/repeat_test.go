package nodeserver_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	ht "postern/internal/test/hubtest"
	"postern/internal/wire"
)

// timeOfBeats is how long the hub takes over so many beats, each of which must get the wanted reply.
func timeOfBeats(t *testing.T, n *ht.Node, count int, wanted func(wire.Reply) bool) time.Duration {
	t.Helper()
	started := time.Now()
	for i := range count {
		if reply := n.Beat(); !wanted(reply) {
			t.Fatalf("beat %d got %+v", i, reply)
		}
	}
	return time.Since(started)
}

func TestANodeThatIgnoresARenewalIsPacedAndShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := ht.Open(t, "")
		n := h.AddNode(api.InviteRequest{Name: "web1"}, "app/KEY")
		h.Store("app/KEY=one")
		auditRows := func() (last uint64) {
			ht.Must(t, h.DB.View(func(tx store.Tx) error {
				last = audit.Last(tx)
				return nil
			}))
			return last
		}
		before := auditRows()

		n.Report.Name = "former"
		renames := func(reply wire.Reply) bool { return reply.Renewal.Name == "web1" && reply.Pushes == nil }
		if took := timeOfBeats(t, n, 8, renames); took != 0 || !h.Fleet.Online(n.ID) {
			t.Errorf("a few replies that cross beats cost %s, and online is %v", took, h.Fleet.Online(n.ID))
		}
		if took := timeOfBeats(t, n, 100, renames); took < 90*time.Second {
			t.Errorf("100 more renewals took only %s", took)
		}
		if link, _ := h.Fleet.Last(n.ID); !strings.Contains(link.Fault, "does not take the new keys or name") {
			t.Errorf("its fault is %q", link.Fault)
		}
		if added := auditRows() - before; added != 1 {
			t.Errorf("one renewal has %d audit rows", added)
		}

		n.Report.Name = "web1"
		started := time.Now()
		if pushes := n.Catch(); len(pushes) != 1 || time.Since(started) > time.Second || !h.Fleet.Online(n.ID) {
			t.Errorf("once it has the name, it gets %d pushes in %s", len(pushes), time.Since(started))
		}
	})
}

func TestANodeThatIgnoresAWithdrawalIsPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := ht.Open(t, "")
		h.Store("app/KEY=one")
		n := h.AddNode(api.InviteRequest{Name: "web1"}, "app/KEY")
		n.Report.Keeps = wire.Keeps{"ungranted/KEY": n.Report.Targets[0].Written.Moment()}
		withdraws := func(reply wire.Reply) bool { return len(reply.Withdrawals) == 1 }
		if took := timeOfBeats(t, n, 100, withdraws); took < 80*time.Second {
			t.Errorf("100 withdrawals took only %s", took)
		}
	})
}
