package cluster

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/names"
	"postern/internal/wire"
)

// Invitation asks for a token with which one hub can join.
type Invitation struct {
	Name string
	// OwnName and OwnAddress are for a hub that is still alone. By default it goes by its host name, and the new hub finds an address.
	OwnName, OwnAddress string
	// TTL is an hour if it is 0.
	TTL time.Duration
}

// token pins every member's key, so it still works after a failover.
type token struct {
	Name   string    `json:"name"`
	Secret string    `json:"secret"`
	Hubs   []inviter `json:"hubs"`
}

type inviter struct {
	Key       wire.VerifyKey `json:"key"`
	Addresses []string       `json:"at"`
}

func parseToken(text string) (t token, err error) {
	if _, err := wire.ParseToken(text); err == nil {
		return t, api.CodeInvalid.Errorf("that token is for a node: make one for a hub with `postern hub invite`")
	}
	encoded, ok := strings.CutPrefix(strings.TrimSpace(text), wire.HubTokenPrefix)
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil || json.Unmarshal(data, &t) != nil || len(t.Hubs) == 0 || len(t.Hubs) > maxMembers {
		return token{}, api.CodeInvalid.Errorf("that is not a whole token from `postern hub invite`")
	}
	return t, nil
}

// Invite returns a token that works once. An earlier one for that name is void.
func (c *Cluster) Invite(act audit.Act, request Invitation) (text string, expires time.Time, err error) {
	c.changing.Lock()
	defer c.changing.Unlock()
	t, err := c.active()
	if err == nil {
		err = c.checkUnlocked()
	}
	if err == nil {
		err = request.check()
	}
	if err == nil && c.identity.Load() == nil {
		err = c.editIdentity(func(*identity) {})
	}
	if err != nil {
		return "", expires, err
	}
	own, err := c.ownAddresses(request.OwnAddress)
	if err != nil {
		return "", expires, err
	}
	made := token{Name: request.Name, Secret: rand.Text()}
	expires = audit.Now().Add(cmp.Or(request.TTL, time.Hour))
	act.Detail = request.Name
	err = c.editRoster(t.DB, act.Record, func(members *roster) error {
		if err := c.listSelf(members, request); err != nil {
			return err
		}
		if err := members.checkRoom(request.Name); err != nil {
			return err
		}
		members.Invites = slices.DeleteFunc(members.Invites, func(i invite) bool { return i.Name == request.Name })
		members.Invites = append(members.Invites, invite{request.Name, sha256.Sum256([]byte(made.Secret)), expires})
		if c.Several() {
			own = []string{members.withKey(c.key()).Address}
		}
		made.Hubs = []inviter{{c.key(), own}}
		for _, m := range members.Members {
			if m.Key != c.key() && m.Joining == nil {
				made.Hubs = append(made.Hubs, inviter{m.Key, []string{m.Address}})
			}
		}
		return nil
	})
	if err != nil {
		return "", expires, err
	}
	data, err := json.Marshal(made)
	return wire.HubTokenPrefix + base64.RawURLEncoding.EncodeToString(data), expires, err
}

// OpenInvites lists the tokens that can still be spent, the oldest first.
func (c *Cluster) OpenInvites() (open []api.OpenHubInvite) {
	for _, i := range c.roster.Load().Invites {
		if time.Now().Before(i.Expires) {
			open = append(open, api.OpenHubInvite{Name: i.Name, Expires: i.Expires})
		}
	}
	return open
}

func (c *Cluster) checkUnlocked() error {
	switch c.Keys.State() {
	case api.Uninitialised:
		return api.ErrUninitialised
	case api.Locked:
		return api.ErrLocked
	}
	return nil
}

func (i Invitation) check() error {
	if i.TTL < 0 {
		return api.CodeInvalid.Errorf("a token cannot expire before it is made")
	}
	return api.CodeInvalid.Wrap(cmp.Or(names.CheckShort(i.Name), names.CheckShort(cmp.Or(i.OwnName, i.Name))))
}

// listSelf makes a hub that is alone the one member.
func (c *Cluster) listSelf(members *roster, request Invitation) error {
	var self record
	if listed := members.withKey(c.key()); listed != nil {
		self = *listed
	}
	if !c.Several() {
		self.Key, self.Name = c.key(), cmp.Or(request.OwnName, self.Name, defaultName(request.Name))
		members.Members = []record{self}
	} else if request.OwnName != "" && request.OwnName != self.Name || request.OwnAddress != "" && request.OwnAddress != self.Address {
		return api.CodeConflict.Errorf("the active hub is already a member, as %s at %s: to change that, remove it and join it again", self.Name, self.Address)
	}
	return nil
}

func defaultName(taken string) string {
	host, _ := os.Hostname() // without one, the next will do
	host, _, _ = strings.Cut(host, ".")
	for _, name := range []string{host, "hub1"} {
		if name != taken && names.CheckShort(name) == nil {
			return name
		}
	}
	return "hub0"
}

// checkRoom allows the name of a hub that did not finish joining, which the next then replaces.
func (r *roster) checkRoom(name string) error {
	switch m := r.named(name); {
	case m != nil && m.Joining == nil:
		return api.CodeConflict.Errorf("a hub is already named %s: to replace it, first run `postern hub remove %[1]s`", name)
	case m == nil && len(r.Members) >= maxMembers:
		return api.CodeConflict.Errorf("there are already %d hubs, which is the most: remove one first", maxMembers)
	case len(r.Invites) >= 4*maxMembers:
		return api.CodeConflict.Errorf("%d invites are open, which is the most: withdraw one with `postern hub remove`", len(r.Invites))
	}
	return nil
}
