package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/hub/lists"
	"postern/internal/hub/staging"
	"postern/internal/names"
	"postern/internal/wire"
)

// Standing is one target as the hub sees it.
type Standing struct {
	Node string
	api.Target
	// Should is nil if the target is blocked. Holds is nil if it has written nothing that the hub has sent it.
	Should, Holds *lists.List

	offer offer
	// awaited is a rollout that keeps a change from it.
	awaited *staging.Stage
}

// stand compares what t should hold with what it does.
func (f *Fleet) stand(n *node, t *target) Standing {
	o := f.offer(n, t, f.present())
	s := Standing{Node: n.Name, Should: o.list, Holds: t.Holds, offer: o, awaited: f.awaited(n, t)}
	s.Target = api.Target{Name: t.Name, Selectors: t.Selectors, State: t.State, Reason: t.Reason, Revision: t.Written.Revision, Hooks: t.Hooks}
	// A node advises the bare command, which would also overwrite hand edits on every other node.
	if advice := "`postern retry`"; strings.Contains(s.Reason, advice) {
		s.Reason = strings.ReplaceAll(s.Reason, advice, "`postern retry "+n.Name+"/"+t.Name+"`")
	}
	inStep := t.hasHad(o)
	switch idle := f.vault.CheckCanSend(); {
	case s.awaited != nil && (o.missing && !o.retract || o.state == "" && inStep && s.Good()):
		s.State, s.Reason = s.awaited.Standing()
	case o.state != "" && !o.retract:
		s.State, s.Reason = o.state, o.reason
	case inStep:
		if s.Good() && s.Reason == "" {
			s.Reason = unmatched(o.list)
		}
	case idle != nil:
		s.State, s.Reason = api.Behind, idle.Error()
	case !n.link.Online(f.now()):
		s.State, s.Reason = api.Behind, "the node is offline: "+n.link.WhyOffline()
	default:
		s.State, s.Reason = api.Behind, "the values are on their way"
	}
	if t.hasDrifted() && (s.State == wire.Held || s.State == wire.Denied) {
		s.Reason = "its file was edited by hand or by another program, and an approval replaces the edit; " + s.Reason
	}
	for _, stage := range f.stages {
		if stage.TakenBack && stage.HeldBy(t.File) {
			rest := strings.TrimPrefix(s.Reason, stage.WhyRetracted())
			s.Reason = strings.TrimSuffix(fmt.Sprintf("it still holds change %d, which was taken back: %s", stage.Revision, rest), ": ")
		}
	}
	return s
}

// unmatched notes a folder that has never had a secret, which may be mistyped.
func unmatched(list *lists.List) string {
	if i := slices.IndexFunc(list.Selections(), func(part *lists.Selection) bool { return !part.WasUsed }); i >= 0 {
		return fmt.Sprintf("no secret matches %s", list.Parts[i].Selector)
	}
	return ""
}

// View is all that the fleet knows of one node.
type View struct {
	Link
	*Report
	Standings []api.Target
}

// View returns that of a node.
func (f *Fleet) View(id wire.NodeID) View {
	view := View{Report: new(Report)}
	f.with(id, func(n *node) {
		view = View{n.link, n.report, make([]api.Target, len(n.targets))}
		for i, t := range n.targets {
			view.Standings[i] = f.stand(n, t).Target
		}
	})
	return view
}

// Count returns how many nodes are active, and how many of them online.
func (f *Fleet) Count() (active, online int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := f.now()
	for _, n := range f.nodes {
		if n.Active {
			active++
		}
		if n.Active && n.link.Online(now) {
			online++
		}
	}
	return active, online
}

// Users lists the targets that select any of the names, as NODE/TARGET.
func (f *Fleet) Users(secrets []string) (users []string) {
	watched := map[names.Selector]bool{}
	for _, selector := range f.Watching(secrets) {
		watched[selector] = true
	}
	f.each(f.users(maps.Keys(watched)), func(n *node) {
		for _, t := range n.targets {
			if slices.ContainsFunc(t.Selectors, func(s names.Selector) bool { return watched[s] }) {
				users = append(users, n.Name+"/"+t.Name)
			}
		}
	})
	slices.Sort(users)
	return users
}

// Suppliers lists the targets whose files go to the hub under any of the names, which are sorted.
func (f *Fleet) Suppliers(secrets []string) (suppliers []string) {
	f.each(f.Active(), func(n *node) {
		for _, source := range n.report.Sources {
			if _, found := slices.BinarySearch(secrets, source.Name); found {
				suppliers = append(suppliers, "the source "+n.Name+"/"+source.Target)
			}
		}
	})
	slices.Sort(suppliers)
	return suppliers
}

// Who lists the targets that select a name or still hold it, each with the version that its file has.
func (f *Fleet) Who(name string) (uses []api.Use) {
	both := names.SelectorsOf(name)
	f.each(f.Active(), func(n *node) {
		for _, t := range n.targets {
			held := t.Holds.Find(name).Number
			if held == 0 && !slices.Contains(t.Selectors, both[0]) && !slices.Contains(t.Selectors, both[1]) {
				continue
			}
			s := f.stand(n, t)
			for _, stage := range f.stages {
				// Of several rollouts that it waits for, the one with this name is the answer.
				if _, has := stage.After.Find(name); has && stage.Open && !stage.Released[n.ID] && (s.State == api.Staged || s.State == api.Halted) {
					s.State, s.Reason = stage.Standing()
				}
			}
			use := api.Use{Node: n.Name, Target: s.Target, Unknown: t.Holds == nil && t.Written != wire.Stamp{}}
			use.OverriddenBy = t.Holds.Overrider(name, t.Merges())
			if held == 0 {
				use.OverriddenBy = cmp.Or(s.Should, t.Holds).Overrider(name, t.Merges())
			}
			use.Version = t.versionInFile(name)
			uses = append(uses, use)
		}
	})
	return uses
}

// versionInFile is 0 if the file has none. A target that only observes has it if its file is as it would write it.
func (t *target) versionInFile(name string) uint64 {
	if t.Holds.Overrider(name, t.Merges()) != "" || t.Observe && t.State != wire.Current {
		return 0
	}
	return t.Holds.Find(name).Number
}

// hasDrifted also holds before the node has heard that a push is held.
func (t *target) hasDrifted() bool { return t.Drifted || t.State == wire.Drifted }
