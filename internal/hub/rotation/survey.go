package rotation

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/fleet"
	"postern/internal/hub/lists"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/secret"
	"postern/internal/wire"
)

// laggard is a target that may not have the password in force.
type laggard struct {
	api.Laggard
	node wire.NodeID
	// underway says that it is online, and should soon have it.
	underway bool
}

// mostListed is how many laggards are stored or shown by name.
const mostListed = 20

func listed(laggards []laggard) (list api.Laggards) {
	list.Count = len(laggards)
	for _, l := range laggards[:min(len(laggards), mostListed)] {
		list.First = append(list.First, l.Laggard)
	}
	return list
}

// survey lists the targets that may lack the password in force. With a turn, so do those that have a copy of
// the password which is to go. After a restore, what the backup says of a node does not count.
func (w *worker) survey(p *plan, t *turn, restored bool) (laggards []laggard, err error) {
	var family []string
	err = w.DB.View(func(tx store.Tx) error {
		family = vault.Family(tx, p.changes())
		return nil
	})
	if err != nil {
		return nil, err
	}
	holders := w.Fleet.Holders(family)
	err = w.view(func(tx store.Tx, keys *vault.Keys) error {
		j := judge{tx: tx, keys: keys, turn: t, restored: restored, verdicts: map[api.Ref]bool{}}
		if t != nil {
			logins, err := w.openTurn(tx, keys, t)
			if err != nil {
				return err
			}
			defer logins.clear()
			_, goes := logins.sides(t.TakenBack)
			j.goes = goes.password
		}
		if err := j.learn(p, family); err != nil {
			return err
		}
		for i := range holders {
			if l, lags := j.lags(&holders[i]); lags {
				laggards = append(laggards, l)
			}
		}
		return nil
	})
	slices.SortFunc(laggards, func(a, b laggard) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Target, b.Target)) })
	return laggards, err
}

// judge tells which versions have the password in force.
type judge struct {
	tx       store.Tx
	keys     *vault.Keys
	turn     *turn
	restored bool
	// goes is the password that is to go. It is empty before a turn.
	goes secret.Value

	// since is the revision of the password in force.
	since uint64
	// follows has the names that change with it, and copies those that are stuck with the one that goes.
	follows, copies map[string]bool
	verdicts        map[api.Ref]bool
}

func (j *judge) learn(p *plan, family []string) (err error) {
	head, _ := vault.Head(j.tx, p.Rule.Secret) // begin says so if it is not set
	j.since = head.Revision
	if j.follows, err = withDependents(j.tx, p.changes()); err != nil {
		return err
	}
	copies := slices.DeleteFunc(slices.Clone(family), func(name string) bool {
		head, unset := vault.Head(j.tx, name)
		if j.follows[name] {
			return head.Origin.OrZero().Stopped == ""
		}
		return unset != nil || !j.hasOld(head)
	})
	j.copies, err = withDependents(j.tx, copies)
	return err
}

func withDependents(tx store.Tx, secrets []string) (map[string]bool, error) {
	dependents, err := vault.AllDependents(tx, secrets)
	set := map[string]bool{}
	for _, name := range slices.AppendSeq(slices.Clone(secrets), maps.Keys(dependents)) {
		set[name] = true
	}
	return set, err
}

// hasOld reports whether v is the password that goes, or has it inside. A short one may be in any text by chance.
func (j *judge) hasOld(v vault.Version) bool {
	const shortestPart = 8
	if j.goes.Len() == 0 {
		return false
	}
	value, err := j.keys.Read(j.tx, v)
	defer value.Clear()
	return err != nil || value.Equal(j.goes) || j.goes.Len() >= shortestPart && bytes.Contains(value.Expose(), j.goes.Expose())
}

// isStale reports whether a file with this version may lack the password in force.
func (j *judge) isStale(held api.Version) bool {
	ref := api.Ref{Name: held.Name, Version: held.Number}
	stale, known := j.verdicts[ref]
	if !known {
		stale = j.weigh(ref)
		j.verdicts[ref] = stale
	}
	return stale
}

func (j *judge) weigh(ref api.Ref) bool {
	head, _ := vault.Head(j.tx, ref.Name) // not found is version 0
	v, err := vault.Find(j.tx, ref.Name, ref.Version)
	switch {
	case !j.follows[ref.Name] && j.goes.Len() == 0:
		return false
	case ref.Version == head.Number || err == nil && j.keys.HaveSameValue(j.tx, v, head):
		return j.copies[ref.Name]
	case err != nil || j.hasOld(v):
		return true
	case !v.Origin.IsDerived():
		return j.follows[ref.Name]
	}
	// A template may have encoded it. Only one that was filled in since is sure to have the right one.
	return v.Revision < j.since || vault.FateOf(j.tx, v.Name, v.Number).TakenBackAt != 0
}

// lags says why a target counts as lacking the password, if it does.
func (j *judge) lags(h *fleet.Holder) (l laggard, lags bool) {
	for _, name := range h.Takes {
		if !j.lacks(h, name) {
			continue
		}
		l = laggard{Laggard: api.Laggard{Node: h.NodeName, Target: h.Name, Secret: name, Why: string(h.State)}, node: h.Node}
		switch {
		case j.copies[name] && j.follows[name]:
			l.Why = "it takes " + name + ", and that or one of its sources has stopped: see `postern status`"
		case j.copies[name]:
			l.Why = "it takes a copy, " + name + ": change that, or replace it with `postern link`"
		case !h.Online:
			l.Why = "offline"
		case h.Holds == nil && h.HasFile:
			l.Why += ", with a file that the hub does not know"
		case h.State == wire.Current:
			l.Why, l.underway = "it has yet to report again", true
		default:
			l.underway = h.Underway() || h.Good()
		}
		return l, true
	}
	return l, false
}

func (j *judge) lacks(h *fleet.Holder, name string) bool {
	concerned, held := j.follows[name] || j.copies[name], h.Holds.Find(name)
	switch {
	case held.Number != 0 && j.isStale(held):
		return true
	case concerned && held.Number == 0 && (h.Should.Find(name).Number != 0 || h.Holds == nil && h.HasFile):
		return true
	case concerned && held.Number != 0 && (!h.Loaded || j.restored && !h.Heard):
		return true
	case j.turn == nil:
		return false
	}
	// What was sent before the turn last turned around may have arrived since the node's last report.
	mayHave := []*lists.List{h.Offered}
	if !h.Online || h.LastSeen.Before(j.turn.Moved) {
		mayHave = h.Sent
	}
	return slices.ContainsFunc(mayHave, func(list *lists.List) bool {
		v := list.Find(name)
		return v.Number != 0 && v.Revision >= j.turn.Revision && j.isStale(v)
	})
}

// copiesOf lists the secrets that have the password in force, and would not follow it.
func copiesOf(tx store.Tx, keys *vault.Keys, p *plan, present login) ([]string, error) {
	j := judge{tx: tx, keys: keys, goes: present.password}
	err := j.learn(p, vault.Family(tx, p.changes()))
	return slices.Sorted(maps.Keys(j.copies)), err
}
