package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/replica"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Join spends a token, and returns this hub's name once it has the database and a vote. address is where the others
// reach it, or "" to find that out. If ctx ends after the active hub has agreed, the hub goes on joining.
func (c *Cluster) Join(ctx context.Context, text, address string) (string, error) {
	c.joining.Lock()
	defer c.joining.Unlock()
	t, err := parseToken(text)
	if err != nil {
		return "", err
	}
	self := c.config.Self()
	request := joinRequest{Secret: t.Secret, Format: store.Format, URL: self.URL}
	if request.Addresses, err = c.ownAddresses(address); err != nil {
		return "", err
	}
	if address == "" {
		_, request.Port, _ = net.SplitHostPort(self.Listen) // a bound address has a port
	}
	if err := c.prepareToJoin(ctx, t); err != nil {
		return "", err
	}
	members, err := c.askToJoin(ctx, t, request)
	if err != nil {
		return "", err
	}
	if err := c.between(context.WithoutCancel(ctx), func() error { return c.beginJoining(members) }); err != nil {
		return "", err
	}
	return t.Name, c.awaitVote(ctx)
}

var errHasVault = api.CodeConflict.Errorf("this hub has a vault, which joining would replace: " +
	"join with a new hub, or stop this one and move its state directory away")

func (c *Cluster) prepareToJoin(ctx context.Context, t token) error {
	id, members := c.identity.Load(), c.roster.Load()
	switch r := c.replica.Load(); {
	case !c.Several() && c.Keys.State() != vault.Uninitialised:
		return errHasVault
	case r != nil && (id.Joining == nil || votes(r, c.self())):
		return api.CodeConflict.Errorf("this hub is already a member, as %s", c.Name())
	case r != nil && slices.ContainsFunc(t.Hubs, func(h inviter) bool { return members.withKey(h.Key) != nil }):
		return nil // it takes up an attempt that was cut short
	case r != nil:
		if err := c.between(ctx, func() error { return c.retire(false) }); err != nil {
			return err
		}
	}
	return c.editIdentity(func(id *identity) {
		if id.Removed {
			id.Seed = nil // the others would turn the old key away
		}
	})
}

func (c *Cluster) askToJoin(ctx context.Context, t token, request joinRequest) (*roster, error) {
	var failures []error
	for _, hub := range t.Hubs {
		answer, err := c.askHub(ctx, hub, request)
		members := &roster{Members: answer.Members}
		switch {
		case err != nil:
			failures = append(failures, err)
		case answer.Standby:
			failures = append(failures, errors.New(wire.Printable(answer.Refusal)))
		case members.withKey(c.key()) == nil:
			return nil, cmp.Or(answer.Code, api.CodeConflict).Errorf("%s", wire.Printable(answer.Refusal))
		default:
			return members, nil
		}
	}
	return nil, api.CodeUnavailable.Errorf("cannot reach the active hub, so open its node port, or invite again with --own-address:\n%w", errors.Join(failures...))
}

func (c *Cluster) askHub(ctx context.Context, hub inviter, request joinRequest) (answer joinAnswer, err error) {
	if request.Reached, err = c.reach(ctx, without(hub.Addresses, request.URL), hub.Key); err != nil {
		return answer, err
	}
	conn, err := c.dial(ctx, record{Member: Member{Address: request.Reached}, Key: hub.Key}, joinKind)
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		_ = conn.SetDeadline(time.Now().Add(joinTime))
		if err = conn.Send(request); err == nil {
			err = conn.Receive(&answer)
		}
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", request.Reached, err)
	}
	return answer, err
}

// beginJoining runs between tenures. Until the identity is written, a restart finds the hub as it was.
func (c *Cluster) beginJoining(members *roster) error {
	if c.replica.Load() != nil {
		return nil
	}
	if !c.removed() && c.Keys.State() != vault.Uninitialised {
		return errHasVault // `postern init` came in between
	}
	c.Keys.Lock()
	err := c.config.DB.Local().Update(func(tx store.Tx) error {
		return errors.Join(replica.Detach(tx, 0), tx.In(store.Meta).Delete([]byte(rosterRow)))
	})
	if err := errors.Join(err, replica.Erase(c.config.Dir)); err != nil {
		return err
	}
	if err := c.editIdentity(func(id *identity) { id.Joining, id.Removed = members, false }); err != nil {
		return err
	}
	c.setSeveral(true)
	if err := c.loadRoster(); err != nil {
		return err
	}
	return c.resume()
}

// awaitVote waits for as long as the database takes to arrive, unless something is in the way.
func (c *Cluster) awaitVote(ctx context.Context) error {
	for fine := time.Now(); ; {
		moment, cancel := context.WithTimeout(ctx, time.Second)
		err := c.await(moment, func() bool { return c.identity.Load().Joining == nil })
		cancel()
		r := c.replica.Load()
		switch {
		case c.removed():
			return ErrRemoved
		case !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil || r == nil:
			return err
		case r.Leader() != "" && r.Problem() == "":
			fine = time.Now()
		case time.Since(fine) > 15*time.Second:
			return api.CodeUnavailable.Errorf("this hub has not joined yet, and goes on trying: %s", cmp.Or(r.Problem(), "no active hub answers"))
		}
	}
}
