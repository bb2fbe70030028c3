// Package redundancy reads the list of members, and says what would spoil a
// failover. `postern doctor` and the alerts both use its words.
package redundancy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/names"
)

// Kind is a kind of weakness.
type Kind int

// The kinds.
const (
	// Away is a member that does not answer, or does not keep up.
	Away Kind = iota
	LockedStandby
	ConfigDiffers
	// Upkeep is a standby whose own config is not in force, or which failed to unlock itself.
	Upkeep
	ShutOut
	VersionsDiffer
	// TooFew is a number of members of which none may fail.
	TooFew
)

// Weakness is one thing that is wrong. Member is empty if it concerns them all.
type Weakness struct {
	Kind         Kind
	Member       string
	Problem, Fix string
}

// mostLag is more commits than a member that keeps up is ever behind, even under constant writes.
const mostLag = 1000

// Weaknesses is empty for a hub that is alone.
func Weaknesses(hubs api.Hubs) (found []Weakness) {
	for _, member := range hubs.Members {
		found = append(found, ofMember(member)...)
	}
	return slices.Concat(found, ofConfigs(hubs), ofVersions(hubs), ofNumber(hubs))
}

func ofMember(m api.HubMember) (found []Weakness) {
	add := func(kind Kind, problem, fix string) {
		found = append(found, Weakness{kind, m.Name, "hub " + m.Name + " " + problem, fix})
	}
	readLog := "read the hub's log on " + m.Name
	switch {
	case m.Role == api.HubUnreachable:
		add(Away, "does not answer at "+m.URL, "start it, or open its port; if it is gone for good: postern hub remove "+m.Name)
	case m.Fault != "":
		add(Away, "cannot keep up: "+m.Fault, readLog)
	case m.Role == api.HubJoining:
		add(Away, "is still joining, and has no vote", "wait for it, or "+readLog)
	case m.Lag > mostLag:
		add(Away, fmt.Sprintf("is %d commits behind", m.Lag), "look at its disk and its network")
	}
	if m.Role == api.HubStandby && m.Vault == api.Locked {
		add(LockedStandby, "is a locked standby, and could not take over", "run `postern unlock` there, and `postern boot-key`")
	}
	if m.Role == api.HubStandby && len(m.Upkeep) > 0 {
		add(Upkeep, "says: "+strings.Join(m.Upkeep, " "), "mend that on "+m.Name)
	}
	if len(m.ShutOutBy) > 0 {
		add(ShutOut, "is not in the hub_addresses of "+names.Summarise(m.ShutOutBy), "add its address there, and run `postern-node reload`")
	}
	return found
}

// ofConfigs gives one weakness for all, since who differs depends on who is active.
func ofConfigs(hubs api.Hubs) []Weakness {
	var differences []string
	for _, m := range hubs.Members {
		if len(m.ConfigDiffers) > 0 && m.Role != api.HubUnreachable {
			differences = append(differences, "on "+m.Name+" in "+names.Summarise(m.ConfigDiffers))
		}
	}
	if differences == nil {
		return nil
	}
	return []Weakness{{
		Kind:    ConfigDiffers,
		Problem: "a failover would change the config: that of " + cmp.Or(hubs.Active, hubs.Asked) + " differs " + strings.Join(differences, ", and "),
		Fix:     "make those keys the same on every hub, and run `postern reload` on each",
	}}
}

func ofVersions(hubs api.Hubs) []Weakness {
	var list []string
	versions := map[string]bool{}
	for _, m := range hubs.Members {
		if m.Version != "" && m.Role != api.HubUnreachable {
			list, versions[m.Version] = append(list, m.Name+" has "+m.Version), true
		}
	}
	if len(versions) < 2 {
		return nil
	}
	return []Weakness{{Kind: VersionsDiffer, Problem: "the versions differ: " + strings.Join(list, ", "), Fix: "upgrade the older hubs, one at a time"}}
}

func ofNumber(hubs api.Hubs) []Weakness {
	if len(hubs.Members) != 2 {
		return nil
	}
	return []Weakness{{
		Kind:    TooFew,
		Problem: "two hubs are less available than one, since both must be up",
		Fix:     "add a third with `postern hub invite`, or remove one",
	}}
}
