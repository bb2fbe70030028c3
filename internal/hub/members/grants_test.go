package members_test

import (
	"testing"

	"postern/internal/api"
	"postern/internal/hub/config"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	ht "postern/internal/test/hubtest"
)

func TestConfigGrantsRestOnTheRecordAndStayOutOfIt(t *testing.T) {
	t.Parallel()
	h := ht.Open(t, "[[grant]]\nto = ['role=db']\nprefixes = ['db']\n")
	h.Store("db/PW=one")
	db := h.AddNode(api.InviteRequest{Name: "db1", Labels: []string{"role=db"}}, "db/PW")
	web := h.AddNode(api.InviteRequest{Name: "web1"}, "db/PW")
	if db.Has("db/PW") != 1 || web.Has("db/PW") != 0 || h.Registry.Node(db.ID).Grants.Cover("db/PW") {
		t.Fatalf("db1 has version %d, and web1 %d", db.Has("db/PW"), web.Has("db/PW"))
	}

	// A label that was written without the vault's keys gains nothing.
	forged := *h.Registry.Node(web.ID)
	forged.Labels = map[string]string{"role": "db"}
	ht.Must(t, ht.ErrOf(h.Registry.Apply(func() (registry.Change, error) {
		return registry.Change{Nodes: []*registry.Node{&forged}, Record: func(store.Tx) error { return nil }}, nil
	})))
	if answer, err := h.Process(t.Context(), web.Arrival()); err == nil || answer.Body != nil {
		t.Errorf("the forged record was answered: %v", err)
	}

	// The tag stays as it is, so a reply that is under way must learn of the reload by other means.
	work := h.Fleet.Next(db.ID, h.Registry.Node(db.ID).Tag, &db.Report)
	before := h.Fleet.Regranted(&work)
	ht.Must(t, h.Members.FollowGrants(new(config.Hub), api.Hubs{}))
	if before || !h.Fleet.Regranted(&work) {
		t.Error("work that was planned under the old grants would still be sent")
	}
}
