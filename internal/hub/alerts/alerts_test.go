package alerts

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"postern/internal/durable"
	"postern/internal/hub/config"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openAlerts(t *testing.T) *Alerts {
	dir, err := durable.OpenState(durable.OS{}, t.TempDir()+"/state")
	must(t, err)
	db, err := store.Open(dir)
	must(t, err)
	a, err := Open(db, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return a
}

func startAlerts(t *testing.T) *Alerts {
	a := openAlerts(t)
	stopped := make(chan error)
	go func() { stopped <- a.Deliver(t.Context()) }()
	t.Cleanup(func() { must(t, <-stopped) })
	return a
}

// inbox is a receiver that notes every notice, and refuses the first few.
type inbox struct {
	config.Webhook
	notices chan Notice
}

func newInbox(t *testing.T, name string, refusals int32) inbox {
	notices := make(chan Notice, 100)
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var n Notice
		if err := json.NewDecoder(r.Body).Decode(&n); err != nil {
			t.Error(err)
		}
		if notices <- n; calls.Add(1) <= refusals {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(server.Close)
	return inbox{config.Webhook{Name: name, Format: config.JSON, URL: server.URL}, notices}
}

func (i inbox) expect(t *testing.T, status, subject string) (n Notice) {
	t.Helper()
	select {
	case n = <-i.notices:
	case <-time.After(time.Minute):
	}
	if n.Status != status || n.Subject != subject {
		t.Fatalf("%s got %+v, want %s %s", i.Name, n, status, subject)
	}
	return n
}

func outages(subjects ...string) (conditions []Condition) {
	for _, subject := range subjects {
		conditions = append(conditions, Condition{Kind: "check", Class: config.Outage, Subject: subject})
	}
	return conditions
}

func TestRefusedNoticeIsSentAgainBeforeTheNext(t *testing.T) {
	a, hook := startAlerts(t), newInbox(t, "hook", 1)
	must(t, a.Configure([]config.Webhook{hook.Webhook}))
	must(t, a.Update(outages("db")))
	must(t, a.Update(nil))
	if first, second := hook.expect(t, firing, "db"), hook.expect(t, firing, "db"); first.ID != second.ID {
		t.Errorf("the id changed from %s to %s", first.ID, second.ID)
	}
	hook.expect(t, resolved, "db")
}

func TestAFullQueueLosesNoAlertThatStillFiresAndCountsTheRest(t *testing.T) {
	a, hook := openAlerts(t), newInbox(t, "hook", 0)
	must(t, a.Configure([]config.Webhook{hook.Webhook}))
	must(t, a.Update(outages("first")))
	must(t, a.db.Update(func(tx store.Tx) error { // as if so many had been queued since
		return tx.In(store.Outbox).Bucket([]byte("hook")).SetSequence(maxQueued)
	}))
	must(t, a.Update(outages("first", "brief", "lasting")))
	must(t, a.Update(outages("lasting")))
	if got := a.Refused()["hook"]; !strings.HasPrefix(got, "1 so far") || !strings.Contains(got, "brief") {
		t.Errorf("of the alert that began and ended meanwhile, status says %q", got)
	}

	stopped := make(chan error)
	go func() { stopped <- a.Deliver(t.Context()) }()
	t.Cleanup(func() { must(t, <-stopped) })
	hook.expect(t, firing, "first")
	hook.expect(t, resolved, "first")
	for tries := 0; len(hook.notices) == 0 && tries < 6000; tries++ { // as the monitor does
		must(t, a.Update(outages("lasting")))
		time.Sleep(10 * time.Millisecond)
	}
	hook.expect(t, firing, "lasting")
}

func TestTheLogHasTheNoticesOfAWebhookThatIsRemoved(t *testing.T) {
	a, log := openAlerts(t), new(strings.Builder)
	must(t, a.Configure([]config.Webhook{{Name: "hook"}}))
	must(t, a.Update(outages("orders-db")))
	a.log = slog.New(slog.NewTextHandler(log, nil))
	must(t, a.Configure(nil))
	if !strings.Contains(log.String(), "orders-db") {
		t.Errorf("the log has only %q", log)
	}
}

func TestNewReceiverHearsOfWhatIsFiring(t *testing.T) {
	a, old, added := startAlerts(t), newInbox(t, "old", 0), newInbox(t, "added", 0)
	must(t, a.Configure([]config.Webhook{old.Webhook}))
	must(t, a.Update(outages("cache", "db")))

	must(t, a.Configure([]config.Webhook{added.Webhook}))
	must(t, a.Update(outages("db")))
	added.expect(t, firing, "db") // and nothing of cache, which it never knew to be down

	later := newInbox(t, "later", 0)
	must(t, a.Configure([]config.Webhook{later.Webhook}))
	must(t, a.Update(outages("db")))
	later.expect(t, firing, "db")
	must(t, a.Update(nil))
	later.expect(t, resolved, "db")
}

func TestAFlappingNodeHoldsUpOnlyItsOwnAlerts(t *testing.T) {
	a := startAlerts(t)
	raised := 0
	for round := range 20 {
		var flaps []Condition
		for i := range wire.MaxTargets {
			flaps = append(flaps, Condition{Kind: "apply", Subject: fmt.Sprint(round, "/", i), Node: "rogue"})
		}
		must(t, a.Update(flaps))
		raised += len(a.firing)
	}
	if raised < wire.MaxTargets || raised > 3*wire.MaxTargets {
		t.Errorf("one node raised %d alerts", raised)
	}
	must(t, a.Update([]Condition{{Kind: "apply", Subject: "web1/env", Node: "honest"}, {Kind: "locked", Subject: "hub"}}))
	if len(a.firing) != 2 {
		t.Errorf("of the others' alerts, these fire: %v", a.firing)
	}
}
