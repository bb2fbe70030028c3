package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/registry"
	"postern/internal/hub/replica"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

// BeginAlone makes the database in tx, which may lack later changes, that of one hub in a new epoch.
// It has no invites or approvals, and sends nothing until it is confirmed.
func BeginAlone(tx store.Tx) error {
	all := func(string) bool { return true }
	return errors.Join(registry.Fork(tx), vault.BeginEpoch(tx),
		tx.DeleteWhere(store.Invites, "", all), tx.DeleteWhere(store.Rulings, "", all),
		replica.Detach(tx, 0), tx.In(store.Meta).Delete([]byte(rosterRow)))
}

// CheckRecover says why Recover would refuse. It asks each member now.
func (c *Cluster) CheckRecover(ctx context.Context) error {
	if !c.Several() {
		return api.CodeConflict.Errorf("this is the only hub, so there is nothing to recover")
	}
	if c.Erased() {
		return api.CodeConflict.Errorf("this hub was removed and has erased its copy of the vault, so there is nothing to recover here")
	}
	if state := c.Keys.State(); state == vault.Uninitialised {
		return api.CodeConflict.Errorf("this hub has not been sent the vault yet: recover another, or restore a backup")
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	var answering []string
	// best is the survivor with the most changes, if that is not this hub.
	var best string
	var bestEnd replica.LogEnd
	if r := c.replica.Load(); r != nil {
		bestEnd = r.LogEnd()
	}
	voters := 1
	for _, p := range c.peerStates() {
		if p.Joining != nil {
			continue
		}
		voters++
		asking.Go(func() {
			end, answers := c.askLogEnd(ctx, p.record)
			mu.Lock()
			defer mu.Unlock()
			if answers {
				answering = append(answering, p.Name)
			}
			if end.After(bestEnd) {
				best, bestEnd = p.Name, end
			}
		})
	}
	asking.Wait()
	if active, known := c.Active(); known && len(answering) == 0 {
		answering, voters = []string{active}, 1
	}
	switch {
	case len(answering) > 0 && (c.removed() || 1+len(answering) > voters/2):
		return api.CodeConflict.Errorf("the hubs still have a majority (this one reaches %s), so there is nothing to recover: "+
			"take out one that is lost with `postern hub remove`", strings.Join(answering, ", "))
	case best != "":
		return api.CodeConflict.Errorf("%s has changes that this hub lacks, and they would be lost: run `postern hub recover` there, "+
			"or stop %[1]s first to give them up", best)
	case !c.Keys.Unlocked():
		return api.ErrLocked
	}
	return ctx.Err()
}

// askLogEnd also reports whether the hub is there, and still takes itself for a member or for this one's successor.
func (c *Cluster) askLogEnd(ctx context.Context, m record) (end replica.LogEnd, answers bool) {
	conn, err := c.dial(ctx, m, watchKind)
	if err != nil {
		refused, ok := errors.AsType[refusedError](err)
		return end, ok && refused.Removal != nil
	}
	defer conn.Close()
	var first bulletin
	_ = conn.SetDeadline(time.Now().Add(bulletinLate))
	_ = conn.Receive(&first) // a hub that falls silent now is one of the lost
	return first.LogEnd, true
}

// Recover makes this hub the only one, when a majority is lost for good. The others are told so if they come back.
func (c *Cluster) Recover(ctx context.Context, act audit.Act) error {
	c.joining.Lock()
	defer c.joining.Unlock()
	if err := c.CheckRecover(ctx); err != nil {
		return err
	}
	return c.between(ctx, func() error {
		if r := c.replica.Swap(nil); r != nil {
			if err := r.Salvage(); err != nil {
				return errors.Join(err, c.resume())
			}
		}
		if err := c.editIdentity(func(id *identity) { id.Joining = nil }); err != nil {
			return errors.Join(err, c.resume())
		}
		if err := c.config.DB.Local().Update(func(tx store.Tx) error { return c.standAlone(tx, act) }); err != nil {
			return errors.Join(err, c.resume())
		}
		err := c.editIdentity(func(id *identity) { id.Removed = false })
		c.setSeveral(c.removed())
		return errors.Join(err, c.loadRoster(), replica.Erase(c.config.Dir))
	})
}

func (c *Cluster) standAlone(tx store.Tx, act audit.Act) error {
	before, err := rosterIn(tx)
	if err != nil {
		return err
	}
	after := &roster{Removed: before.Removed}
	var lost []string
	for _, m := range before.Members {
		if m.Key == c.key() {
			after.Members = []record{{Member: m.Member, Key: m.Key}}
		} else {
			after.expel(c.removal(m.Key)) // with no leave to erase, since it may have changes that this hub lacks
			lost = append(lost, m.Name)
		}
	}
	act.Detail = fmt.Sprintf("at revision %d, without %s", vault.Revision(tx), strings.Join(lost, ", "))
	return errors.Join(BeginAlone(tx), tx.PutJSON(store.Meta, rosterRow, after), act.Record(tx))
}
