package change

import (
	"errors"
	"maps"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/config"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/wire"
)

// Purge removes names that are still set, and deletes their versions. It takes with them all that was derived from
// them, and the names that they had before a move. Unless forced, it fails if any of those is still set.
func (c *Change) Purge(secrets []string, forced bool) error {
	p := purge{Change: c, whole: map[string]bool{}}
	for _, name := range secrets {
		p.whole[name] = true
	}
	for _, name := range secrets {
		if err := errors.Join(p.spread(name), p.followMoves(name, p.isSet(name), map[string]bool{})); err != nil {
			return err
		}
	}
	all := slices.Sorted(maps.Keys(p.whole))
	if err := errors.Join(c.need(config.Remove, all...), c.need(config.Operate, all...)); err != nil {
		return err
	}
	if p.live != nil && !forced {
		refusal := api.CodeConflict.Errorf("the purge would also delete the values that are derived from it, %s: "+
			"pass --force if that is meant", names.Summarise(p.live))
		if err := c.NeedForce(refusal); err != nil {
			return err
		}
	}
	c.Delta.Purged = map[string]wire.Moment{}
	for _, name := range all {
		history, err := vault.History(c.Tx, name)
		if err != nil {
			return err
		}
		last := history[len(history)-1]
		if !last.Removed || last.State != "" {
			if last, err = c.edit.Remove(name); err != nil {
				return err
			}
		}
		c.note(last, api.Removed)
		c.Delta.Purged[name] = wire.Moment{}
	}
	return nil
}

// noteRemains names the secrets that keep a purged value. They are not taken, since a copy is a secret of its own:
// to purge a copy of an environment must not touch the original.
func (c *Change) noteRemains() error {
	if len(c.Delta.Purged) == 0 {
		return nil
	}
	mayRead := func(name string) bool { return c.need(config.Get, name) == nil }
	holders, err := c.Keys.Remains(c.Tx, slices.Collect(maps.Keys(c.Delta.Purged)), mayRead)
	c.Result.Remains = slices.Compact(slices.Sorted(slices.Values(c.Shown(holders...))))
	return err
}

// purge finds everywhere that some values have gone in the vault.
type purge struct {
	*Change
	// whole is the names that lose all their versions, and live those of them that are set and were not named.
	whole map[string]bool
	live  []string
}

// spread follows the lost versions of name. Another name that has a value of its own by now loses only the versions concerned.
func (p *purge) spread(name string) error {
	for _, other := range vault.EverDerived(p.Tx, name) {
		isDerived := func(v vault.Version) bool { return slices.Contains(v.Origin.OrZero().Sources, name) }
		head, _ := vault.Head(p.Tx, other) // not found is derived from nothing
		if err := p.take(other, p.whole[name] && isDerived(head), isDerived); err != nil {
			return err
		}
	}
	return nil
}

// followMoves takes what a secret has left under the other names that it has had. seen is those that are done.
// A name that is not set may have been moved on purpose, so only one that is set is followed forwards.
func (p *purge) followMoves(name string, forwards bool, seen map[string]bool) (err error) {
	seen[name] = true
	for other, removal := range vault.FormerNames(p.Tx, name) {
		if seen[other] || !forwards && p.isSet(other) { // that move was undone
			continue
		}
		wasMoved := func(v vault.Version) bool { return v.Number < removal }
		err = errors.Join(err, p.take(other, false, wasMoved), p.followMoves(other, forwards, seen))
	}
	for _, other := range vault.LaterNames(p.Tx, name) {
		if seen[other] || !forwards {
			continue
		}
		wasBrought := func(v vault.Version) bool { return v.Origin.OrZero().MovedFrom == name }
		err = errors.Join(err, p.take(other, false, wasBrought))
		if !p.isSet(other) {
			err = errors.Join(err, p.followMoves(other, forwards, seen))
		}
	}
	return err
}

func (p *purge) isSet(name string) bool {
	_, unset := vault.Head(p.Tx, name)
	return unset == nil
}

// take deletes the doomed versions of name. If it still follows what is purged, it loses them all.
func (p *purge) take(name string, follows bool, doomed func(vault.Version) bool) error {
	if p.whole[name] {
		return nil
	}
	history, err := vault.History(p.Tx, name)
	if err != nil || !slices.ContainsFunc(history, func(v vault.Version) bool { return !v.Removed && doomed(v) }) {
		return err
	}
	// A name that is not set goes whole, so that nodes forget it too, unless it has had values of its own.
	isOwn := func(v vault.Version) bool { return !v.Removed && !doomed(v) }
	if follows || !p.isSet(name) && !slices.ContainsFunc(history, isOwn) {
		p.whole[name] = true
		if p.isSet(name) {
			p.live = append(p.live, name)
		}
		return p.spread(name)
	}
	if erased, err := p.Keys.Erase(p.Tx, name, doomed); err != nil || !erased {
		return err
	}
	p.Result.Erased = append(p.Result.Erased, p.Shown(name)...)
	return p.spread(name)
}
