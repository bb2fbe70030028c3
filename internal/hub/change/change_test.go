package change_test

import (
	"testing"

	"postern/internal/api"
	ht "postern/internal/test/hubtest"
)

func rollback(t *testing.T, h *ht.Hub, request api.RollbackRequest) error {
	return ht.ErrOf(h.Rollback(t.Context(), ht.Root, request))
}

func TestUndoingARevisionPutsAllOfItBackOrNothing(t *testing.T) {
	h := ht.Open(t, "keep_versions = 2")
	h.Store("app/USER=old", "app/PW=old")
	pair := h.Store("app/USER=new", "app/PW=new", "app/EXTRA=new")
	later := h.Store("app/EXTRA=later")
	all := func() string { return h.Value("app/USER") + "," + h.Value("app/PW") + "," + h.Value("app/EXTRA") }
	if err := rollback(t, h, api.RollbackRequest{Revision: pair.Revision}); api.CodeOf(err) != api.CodeConflict || all() != "new,new,later" {
		t.Errorf("under a later change, it gives %s and %v", all(), err)
	}
	ht.Must(t, rollback(t, h, api.RollbackRequest{Revision: later.Revision}))
	// The version that the revision gave EXTRA has now been pruned, and with it the fact that there was none before.
	if err := rollback(t, h, api.RollbackRequest{Revision: pair.Revision}); err == nil || all() != "new,new,new" {
		t.Errorf("with a version pruned, it gives %s and %v", all(), err)
	}
	again := h.Store("app/USER=third", "app/PW=third", "app/NEW=third")
	ht.Must(t, rollback(t, h, api.RollbackRequest{Revision: again.Revision}))
	if all() != "new,new,new" || h.Value("app/NEW") != "" {
		t.Errorf("it gives %s and %q", all(), h.Value("app/NEW"))
	}
	if err := rollback(t, h, api.RollbackRequest{Revision: 99}); api.CodeOf(err) != api.CodeNotFound {
		t.Errorf("a revision that is yet to come gives %v", err)
	}
}

func TestADryRunSaysWhatWouldHappenAndLeavesNoTrace(t *testing.T) {
	h := ht.Open(t, "")
	first := h.Store("app/KEY=1", "app/SHARED=1", "common/SHARED=1")
	n := h.AddNode(api.InviteRequest{Name: "web1"}, "app/*", "common/*")
	for word, want := range map[string]api.TargetEffect{"app/KEY=2": api.Rewritten, "app/SHARED=2": api.Untouched, "app/not-a-key=1": api.WouldFail} {
		dry, err := h.Set(t.Context(), ht.Root, api.SetRequest{Values: ht.Values(word), Care: api.Care{DryRun: true}})
		ht.Must(t, err)
		if len(dry.Targets) != 1 || dry.Targets[0].Effect != want || dry.Revision != first.Revision {
			t.Errorf("%s gives %+v", word, dry)
		}
	}
	dry, err := h.Set(t.Context(), ht.Root, api.SetRequest{Values: ht.Values("app/KEY=2"), Care: api.Care{DryRun: true}})
	if ht.Must(t, err); dry.Targets[0].Version != 1 {
		t.Errorf("the target has version 1, and the dry run says %+v", dry.Targets[0])
	}
	if pushes := n.Catch(); pushes != nil || h.Store("app/KEY=2").Revision != first.Revision+1 {
		t.Errorf("a dry run has made a revision, or %d pushes", len(pushes))
	}
}

func TestADryRunKnowsAFileThatWouldKeepItsBytes(t *testing.T) {
	h := ht.Open(t, "")
	h.Store("app/KEY=good")
	n := h.AddNode(api.InviteRequest{Name: "web1"}, "app/*")
	h.Store("app/KEY=bad")
	n.Fails = true
	n.Catch()
	dry, err := h.Rollback(t.Context(), ht.Root, api.RollbackRequest{Ref: api.Ref{Name: "app/KEY"}, Care: api.Care{DryRun: true}})
	if err != nil || dry.Targets[0].Effect != api.Untouched {
		t.Errorf("it gives %+v, %v", dry.Targets, err)
	}
}
