package dashboard

import (
	"slices"

	"postern/internal/api"
	"postern/internal/wire"
)

// total is one kind of thing, counted by state.
type total struct {
	// Good of All are in the state that Word names.
	Good, All int
	// Page lists the things, and Parts are worst first.
	Title, Word, Page string
	Parts             []part
}

// part is one state's count, and its stretch of a bar that is plotWidth long.
type part struct {
	State    string
	Count    int
	X, Width float64
}

func (t total) of(parts []part) total {
	t.Parts = slices.DeleteFunc(parts, func(p part) bool { return p.Count == 0 })
	for _, p := range t.Parts {
		t.All += p.Count
		if p.State == t.Word {
			t.Good = p.Count
		}
	}
	// One failure among ten thousand must still show.
	weight := func(p part) float64 { return max(float64(p.Count), float64(t.All)/60) }
	var whole, x float64
	for _, p := range t.Parts {
		whole += weight(p)
	}
	for i, p := range t.Parts {
		t.Parts[i].X, t.Parts[i].Width = round(x), round(plotWidth*weight(p)/whole)
		x += t.Parts[i].Width
	}
	return t
}

func partsOf[State ~string](counts map[State]int, order []State) (parts []part) {
	for _, state := range order {
		parts = append(parts, part{State: string(state), Count: counts[state]})
	}
	return parts
}

// NodeTotal counts the nodes.
func (v *view) NodeTotal() total {
	word := api.Online
	if v.Stale != nil { // "0 of 6 online" would be a guess
		word = api.StateUnknown
	}
	states := []api.NodeState{api.Offline, api.Cloned, api.StateUnknown, api.Online}
	return total{Title: "Nodes", Word: string(word), Page: "./"}.of(partsOf(v.NodeCounts, states))
}

// TargetTotal counts the targets.
func (v *view) TargetTotal() total {
	return total{Title: "Targets", Word: "current", Page: "./"}.of(partsOf(v.TargetCounts, api.TargetStates))
}

// reach counts the targets that a change concerns.
func reach(c api.ChangeBrief) total {
	return total{Word: string(wire.Current)}.of(partsOf(c.Targets, api.TargetStates))
}

// StillOn counts the nodes that have a change which was taken back.
func (v *view) StillOn(revision uint64) int {
	for _, r := range v.Rollouts {
		if r.Revision == revision && r.TakenBack {
			return r.Released
		}
	}
	return 0
}

// CheckTotal counts the checks.
func (v *view) CheckTotal() total {
	return total{Title: "Checks", Word: "up", Page: "checks"}.of(partsOf(v.CheckCounts, api.Verdicts))
}

// Failing counts the checks with a bad verdict, which an unmeasured one lacks.
func (v *view) Failing() int { return v.CheckCounts[wire.Down] + v.CheckCounts[wire.Rejected] }

// Waiting counts the pushes that await a decision.
func (v *view) Waiting() int { return v.TargetCounts[wire.Held] }

// Halted reports whether any rollout has.
func (v *view) Halted() bool {
	return slices.ContainsFunc(v.Rollouts, func(r api.RolloutBrief) bool { return r.State == api.RolloutHalted })
}

// Staged counts the targets that wait for a rollout.
func (v *view) Staged() int { return v.TargetCounts[api.Staged] + v.TargetCounts[api.Halted] }
