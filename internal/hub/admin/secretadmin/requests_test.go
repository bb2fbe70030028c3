package secretadmin_test

import (
	"testing"

	"postern/internal/api"
	ht "postern/internal/test/hubtest"
)

func TestNoPartOfARequestIsIgnored(t *testing.T) {
	h, ctx := ht.Open(t, ""), t.Context()
	h.Store("app/USER=1", "app/PW=1")
	last := h.Store("app/USER=2", "app/PW=2").Revision
	for what, err := range map[string]error{
		"a condition on another name": ht.ErrOf(h.Set(ctx, ht.Root,
			api.SetRequest{Values: ht.Values("app/PW=3"), IfVersion: map[string]uint64{"app/PASS": 1}})),
		"a name and a revision": ht.ErrOf(h.Rollback(ctx, ht.Root,
			api.RollbackRequest{Ref: api.Ref{Name: "app/PW"}, Revision: last})),
		"a link and a template": ht.ErrOf(h.Derive(ctx, ht.Root,
			api.DeriveRequest{Name: "app/URL", Link: "app/PW", Template: ht.Plain(`{{ secret "app/USER" }}`)})),
	} {
		if api.CodeOf(err) != api.CodeInvalid || h.Fleet.Revision() != last {
			t.Errorf("%s gives %v", what, err)
		}
	}
}

func TestADryRunSaysWhetherItsChangeNeedsForce(t *testing.T) {
	h := ht.Open(t, "")
	h.Store("app/USED=1", "app/IDLE=1")
	h.AddNode(api.InviteRequest{Name: "web1"}, "app/USED")
	for _, name := range []string{"app/USED", "app/IDLE"} {
		for _, force := range []bool{false, true} {
			removed, err := h.Remove(ht.Root, api.RemoveRequest{Names: []string{name}, Force: force, DryRun: true})
			ht.Must(t, err)
			moved, err := h.Move(t.Context(), ht.Root, api.CopyRequest{From: name, To: "app/NEW", Force: force, Care: api.Care{DryRun: true}})
			ht.Must(t, err)
			if want := name == "app/USED" && !force; removed.NeedsForce != want || moved.NeedsForce != want {
				t.Errorf("%s with force %t: rm says %t, and mv %t", name, force, removed.NeedsForce, moved.NeedsForce)
			}
		}
	}
}
