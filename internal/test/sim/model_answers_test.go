package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/wire"
)

// statesIn is each target's state, of the nodes that have not been revoked.
func (w *walk) statesIn(status api.Status) map[*file]api.Target {
	states := map[*file]api.Target{}
	for _, n := range status.Nodes {
		for _, t := range n.Targets {
			if n.State != api.Revoked {
				states[w.file(n.Name, t.Name)] = t
			}
		}
	}
	return states
}

func (w *walk) checkStatus(f *file, t api.Target) {
	wanted := w.render(f, w.inForce())
	inRollout := slices.ContainsFunc(w.open, func(r rollout) bool { return r.hasName(f.selects) })
	hasWanted := func(c Content) bool { return wanted != nil && maps.Equal(c, wanted) }
	var right bool
	switch t.State {
	case wire.Current:
		// A removal that is being rolled out alters no file that it would block.
		right = slices.ContainsFunc(f.trail, hasWanted) || wanted == nil && inRollout
		f.unsure = f.unsure && !w.isOnline(f.node)
	case api.Staged, api.Halted:
		right = inRollout
	case wire.Held, wire.Denied:
		right = w.guards(f) || f.mayBeAhead
	case wire.Blocked:
		right = len(wanted) == 0 || inRollout || !w.isOnline(f.node)
	case wire.Waiting:
		right = w.isHeldBack(f) || !w.isOnline(f.node)
	case wire.Failed:
		right = f.partners != nil || f.now.Has(Bad, Slow) || slices.ContainsFunc(w.views(f, isOut), f.refuses) || !w.isOnline(f.node)
	default:
		right = !w.isOnline(f.node)
	}
	w.require(right, "status says that %s is %s (%s), but it has [%s] and [%s] is in force", f, t.State, t.Reason, f.now, wanted)
}

func (w *walk) checkWho(name string) {
	found, err := w.Hub.Who(Root, name)
	if api.CodeOf(err) == api.CodeNotFound && w.inForce()[name] == "" {
		return
	}
	w.require(err == nil, "who %s: %v", name, err)
	for _, f := range w.files {
		i := slices.IndexFunc(found.Targets, func(u api.Use) bool { return u.Node == f.node.Name && u.Name == f.Name })
		w.require(i >= 0 == f.selects(name), "who %s lists %s: %t", name, f, i >= 0)
		if i < 0 {
			continue
		}
		use := found.Targets[i]
		values := w.versions[api.Ref{Name: name, Version: use.Version}]
		w.require(use.Unknown && f.unsure || !use.Unknown && slices.ContainsFunc(f.trail, func(c Content) bool {
			if by := f.overrider(c, name); use.State == wire.Current && use.OverriddenBy != by {
				return false
			}
			return use.Version == 0 && c[name] == "" || slices.Contains(values, c[name])
		}), "who %s says %+v, and that version is %q, but the file has [%s]", name, use, values, f.now)
	}
}

// checkVault is that get and export give what is in force.
func (w *walk) checkVault() {
	values, err := w.Hub.Export(Root, "")
	w.require(err == nil || len(w.inForce()) == 0, "export: %v", err)
	got := textOf(values)
	w.require(maps.Equal(got, w.inForce()), "export gives [%s], but [%s] is in force", got, w.inForce())
	w.checkSnapshots()
}

// checkCounts is that a rollout counts the nodes that hold its change, and is listed while any does.
func (w *walk) checkCounts(listed []api.Rollout) {
	w.aborted = slices.DeleteFunc(w.aborted, func(r rollout) bool {
		_, most := w.holdersOf(r)
		return most == 0 && w.isTraceable(r)
	})
	for _, r := range slices.Concat(w.open, w.aborted) {
		if !w.isTraceable(r) {
			continue
		}
		var got api.Rollout
		if i := slices.IndexFunc(listed, func(l api.Rollout) bool { return l.Revision == r.revision }); i >= 0 {
			got = listed[i]
		}
		least, most := w.holdersOf(r)
		w.require(least <= got.Released && got.Released <= most, "rollout %d is %+v, but %d to %d nodes hold it", r.revision, got, least, most)
		if len(w.open) == 1 && got.State.Open() && len(w.ungranted) == 0 && least == most {
			w.require(got.Nodes == w.alteredBy(r), "rollout %d is %+v, but it alters the files of %d nodes", r.revision, got, w.alteredBy(r))
		}
	}
}

// holdersOf counts the nodes that hold a change by all that they may have reported, and by any of it.
func (w *walk) holdersOf(r rollout) (least, most int) {
	surely, perhaps := map[*Node]bool{}, map[*Node]bool{}
	for _, f := range w.files {
		// A node that has an earlier form of the change may be counted or not, until that is taken back too.
		holds := func(c Content) bool {
			return r.hasName(func(name string) bool {
				return c[name] == r.after[name] && (r.takenBack || w.madeAt[c[name]] == r.revision)
			})
		}
		if slices.ContainsFunc(f.trail, r.leftTraceIn) {
			perhaps[f.node] = true
		}
		if !f.unsure && !slices.ContainsFunc(f.trail, func(c Content) bool { return !holds(c) }) {
			surely[f.node] = true
		}
	}
	return len(surely), len(perhaps)
}

func (w *walk) alteredBy(r rollout) int {
	nodes := map[*Node]bool{}
	for _, f := range w.files {
		after := w.render(f, with(w.settled, r.after))
		if after != nil && !maps.Equal(after, w.render(f, w.settled)) || slices.ContainsFunc(f.trail, r.leftTraceIn) {
			nodes[f.node] = true
		}
	}
	return len(nodes)
}

// checkDryRun compares it with the change that was then made, and is in the model.
func (w *walk) checkDryRun(dry, made api.Edited, change Content) {
	plan := func(e api.Edited) string { return fmt.Sprint(e.Secrets, e.Rollouts, e.Queued, e.TakenOver, e.Carried) }
	w.require(plan(dry) == plan(made), "the dry run said %s, and the change %s", plan(dry), plan(made))
	whole := rollout{after: change}
	// With other rollouts about, there is no one file that the change leads to.
	if len(made.TakenOver) > 0 || !w.wasCalm || whole.hasName(func(name string) bool { return w.copied[change[name]] }) {
		return
	}
	for _, f := range w.files {
		i := slices.IndexFunc(dry.Targets, func(u api.Use) bool { return u.Node == f.node.Name && u.Name == f.Name })
		w.require(i >= 0 == whole.hasName(f.selects), "the dry run lists %s: %t", f, i >= 0)
		if i < 0 || !w.isOnline(f.node) || f.unsure || f.mayBeAhead || w.states[f].State != wire.Current {
			continue
		}
		after, want := w.render(f, w.inForce()), api.Rewritten
		switch {
		case after == nil:
			want = api.WouldBlock
		case maps.Equal(after, f.now):
			want = api.Untouched
		case w.guards(f):
			want = api.WouldHold
		}
		w.require(dry.Targets[i].Effect == want, "the dry run said %+v, but it goes from [%s] to [%s]", dry.Targets[i], f.now, after)
	}
}

// checkScope is that a caller's listings name no secret outside their scope.
func (w *walk) checkScope() {
	status, err := w.Hub.Status(User(deputy), api.StatusRequest{RolloutSecrets: true})
	reviews, reviewsErr := w.Hub.ListHeld(User(deputy), api.HeldRequest{})
	w.Must(err, reviewsErr)
	seen := fmt.Sprintf("%+v %+v", status, reviews)
	for _, name := range secrets {
		w.require(folderOf(name) == reverting || !strings.Contains(seen, name), "%s is shown %s: %s", deputy, name, seen)
	}
}
