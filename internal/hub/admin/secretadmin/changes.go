package secretadmin

import (
	"errors"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/lists"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// How many changes a page has, and how many names of each.
const (
	mostChanges = 10
	briefNames  = 8
)

// LatestChanges returns those in a scope that come before a revision, or the latest if that is 0.
func (ad *Secrets) LatestChanges(sees access.Scope, before uint64) (page api.ChangePage, err error) {
	var changes [][]vault.Version
	err = ad.DB.View(func(tx store.Tx) error {
		changes, err = vault.LatestChanges(tx, before, mostChanges+1, sees.Has)
		for _, versions := range changes {
			err = errors.Join(err, dateByMove(tx, &versions[0]))
		}
		return err
	})
	if len(changes) > mostChanges {
		changes = changes[:mostChanges]
		page.Next = changes[mostChanges-1][0].Revision
	}
	for _, versions := range changes {
		page.Changes = append(page.Changes, ad.followChange(versions, sees))
	}
	return page, err
}

// dateByMove gives v the time and actor of the `mv` that brought it, if one did. A moved version
// keeps its own, so those of the move are only in the removal of the old name.
func dateByMove(tx store.Tx, v *vault.Version) error {
	from := v.Origin.OrZero().MovedFrom
	if from == "" {
		return nil
	}
	history, err := vault.History(tx, from)
	if api.CodeOf(err) == api.CodeNotFound { // the old name was purged
		return nil
	}
	for _, old := range history {
		if old.Revision == v.Revision {
			v.Time, v.Actor = old.Time, old.Actor
		}
	}
	return err
}

// followChange asks of each target what `--wait` asks. For a change that was taken back, its rollout has the answer.
func (ad *Secrets) followChange(versions []vault.Version, sees access.Scope) api.ChangeBrief {
	first, numbers := versions[0], map[string]uint64{}
	brief := api.ChangeBrief{Revision: first.Revision, Time: first.Time, Actor: first.Actor, Targets: map[wire.TargetState]int{}}
	for _, v := range versions {
		numbers[v.Name] = v.Number
		if v.Removed {
			numbers[v.Name] = 0
		}
		if v.TakenBackAt != 0 {
			brief.TakenBack = true
		}
	}
	brief.Versions = sees.TrimVersions(versions[:min(len(versions), briefNames)])
	brief.More = len(versions) - len(brief.Versions)
	if brief.TakenBack {
		return brief
	}
	wanted := lists.Want(first.Revision, numbers)
	users, _ := ad.Fleet.Concerned(wanted)
	for _, id := range users {
		for _, outcome := range ad.Fleet.Outcomes(id, wanted) {
			if outcome.OverriddenBy == "" {
				brief.Targets[outcome.State]++
			}
		}
	}
	return brief
}
