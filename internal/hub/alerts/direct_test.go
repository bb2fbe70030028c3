package alerts

import (
	"log/slog"
	"testing"
	"time"

	"postern/internal/durable"
	"postern/internal/hub/config"
)

func TestADirectAlertIsToldOnceThroughRestartsAndFailures(t *testing.T) {
	dir, err := durable.OpenState(durable.OS{}, t.TempDir()+"/state")
	must(t, err)
	defer dir.Close()
	restart := func() *Direct { return OpenDirect(dir, slog.New(slog.DiscardHandler)) }
	steady, shaky, choosy := newInbox(t, "steady", 0), newInbox(t, "shaky", 1), newInbox(t, "choosy", 0)
	choosy.Classes = []config.AlertClass{config.Outage}
	webhooks := []config.Webhook{steady.Webhook, shaky.Webhook, choosy.Webhook}
	lost := Condition{Kind: "majority", Class: config.Monitoring, Subject: "hub1", Message: "lost"}

	d := restart()
	d.End(t.Context(), webhooks)
	d.Raise(t.Context(), webhooks, lost)
	steady.expect(t, firing, "hub1")
	refused := shaky.expect(t, firing, "hub1")
	if !d.failures["shaky"].notBefore.After(refused.Time.Add(100 * time.Millisecond)) {
		t.Error("a receiver that failed is tried again with no pause")
	}

	d = restart()
	d.Raise(t.Context(), webhooks, lost)
	d.Raise(t.Context(), webhooks, lost)
	if again := shaky.expect(t, firing, "hub1"); again.ID != refused.ID {
		t.Errorf("the id changed from %s to %s", refused.ID, again.ID)
	}

	d = restart()
	d.End(t.Context(), webhooks)
	d.End(t.Context(), webhooks)
	steady.expect(t, resolved, "hub1")
	shaky.expect(t, resolved, "hub1")
	left, err := dir.Names()
	if extra := len(steady.notices) + len(shaky.notices) + len(choosy.notices); extra > 0 || len(left) > 0 || err != nil {
		t.Errorf("%d more notices were sent, and %v is left: %v", extra, left, err)
	}
}
