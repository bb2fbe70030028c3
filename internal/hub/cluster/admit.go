package cluster

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// joinTime is for trying the new hub's addresses, starting raft and one commit.
const joinTime = 40 * time.Second

type joinRequest struct {
	Secret string `json:"secret"`
	Format int    `json:"format"`
	URL    string `json:"url,omitempty"`
	// Addresses may lead to the new hub. With Port, so may the one from which it has connected.
	Addresses []string `json:"addresses"`
	Port      string   `json:"port,omitempty"`
	// Reached is where it has found the active hub.
	Reached string `json:"reached"`
}

type joinAnswer struct {
	Members []record `json:"members,omitempty"`
	Refusal string   `json:"refusal,omitempty"`
	Code    api.Code `json:"code,omitempty"`
	// Standby says to ask another member.
	Standby bool `json:"standby,omitempty"`
}

var errToken = api.CodeForbidden.Errorf("the token has been used, replaced or has expired: make another with `postern hub invite`")

// serveJoin calls trust once the token is known to be good.
func (c *Cluster) serveJoin(conn *Conn, trust func()) {
	var request joinRequest
	_ = conn.SetDeadline(time.Now().Add(greetingTime))
	if conn.Receive(&request) != nil {
		return
	}
	t, err := c.active()
	if err == nil {
		_, err = c.roster.Load().inviteFor(request, conn.Key)
	}
	if err == nil {
		trust()
		err = c.admit(t, conn, request)
	}
	answer := joinAnswer{Members: c.roster.Load().Members}
	if err != nil {
		answer = joinAnswer{Refusal: err.Error(), Code: api.CodeOf(err), Standby: t == nil || store.IsDeposed(err)}
	}
	_ = conn.SetDeadline(time.Now().Add(greetingTime))
	_ = conn.Send(answer) // the new hub can ask again with the same token
}

// inviteFor also finds an invite that this very hub has spent, and is still joining with.
func (r *roster) inviteFor(request joinRequest, key wire.VerifyKey) (invite, error) {
	invites := slices.Clone(r.Invites)
	if m := r.withKey(key); m != nil && m.Joining != nil {
		invites = append(invites, *m.Joining)
	}
	for _, i := range invites {
		if i.Hash == sha256.Sum256([]byte(request.Secret)) && time.Now().Before(i.Expires) {
			return i, nil
		}
	}
	return invite{}, errToken
}

// admit lists the new hub as joining. reconcile does the rest.
func (c *Cluster) admit(t *Tenure, conn *Conn, request joinRequest) error {
	reached, err := parseAddress(request.Reached)
	switch {
	case err != nil || !validURL(request.URL):
		return api.CodeInvalid.Errorf("the new hub's request is malformed")
	case !c.Keys.Unlocked():
		return api.CodeLocked.Errorf("the active hub is locked: run `postern unlock` there, and join again")
	case request.Format != store.Format:
		return api.CodeConflict.Errorf("the new hub stores format %d, and the active one format %d: give both the same version", request.Format, store.Format)
	}
	addresses := request.Addresses
	if host, _, err := net.SplitHostPort(conn.RemoteAddr().String()); err == nil && request.Port != "" {
		addresses = append(addresses, net.JoinHostPort(host, request.Port))
	}
	address, err := c.reach(c.running, without(addresses, c.config.Self().URL), conn.Key)
	if err != nil {
		return api.CodeUnavailable.Errorf("the active hub cannot reach the new one, so open its node port or give --address:\n%w", err)
	}
	c.changing.Lock()
	defer c.changing.Unlock()
	if c.replica.Load() == nil {
		err := c.editRoster(t.DB, nil, func(members *roster) error {
			self := members.withKey(c.key())
			self.Address, self.URL = reached, c.config.Self().URL
			return nil
		})
		if err == nil {
			err = c.found(t)
		}
		if err != nil {
			return fmt.Errorf("the active hub cannot start replicating: %w", err)
		}
	}
	act := audit.NewAct(audit.Hub, "hub-join")
	return c.editRoster(t.DB, func(tx store.Tx) error { return act.Record(tx) }, func(members *roster) error {
		spent, err := members.inviteFor(request, conn.Key)
		act.Detail = fmt.Sprintf("%s at %s", spent.Name, address)
		if err != nil {
			return err
		}
		return c.enlist(members, record{Member: Member{spent.Name, address, request.URL}, Key: conn.Key, Joining: &spent})
	})
}

func (c *Cluster) enlist(members *roster, joiner record) error {
	members.Invites = slices.DeleteFunc(members.Invites, func(i invite) bool { return i.Name == joiner.Name })
	if err := members.checkRoom(joiner.Name); err != nil {
		return err
	}
	// An attempt that was cut short gives way. A member does not.
	for _, m := range slices.Clone(members.Members) {
		switch {
		case m.Key != joiner.Key && m.Name != joiner.Name && m.Address != joiner.Address:
		case m.Joining == nil:
			return api.CodeConflict.Wrap(errors.New(m.Name + " is the member at " + m.Address + ": remove it first"))
		case m.Key != joiner.Key:
			members.expel(c.removal(m.Key))
		}
	}
	members.Members = append(slices.DeleteFunc(members.Members, func(m record) bool { return m.Key == joiner.Key }), joiner)
	return nil
}
