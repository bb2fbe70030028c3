package testfleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/localapi"
	"postern/internal/secret"
)

// Hubs is members that share a vault.
type Hubs []*Hub

// NewHubs prepares hubs named hub1, hub2 and so on, and does not start them.
func NewHubs(t testing.TB, count int) (hubs Hubs) {
	for i := range count {
		hubs = append(hubs, NewHub(t))
		hubs[i].Name, hubs[i].OwnShare = fmt.Sprint("hub", i+1), true
	}
	return hubs
}

// StartHubs starts unlocked members, of which the first is active.
func StartHubs(t testing.TB, count int) Hubs {
	t.Helper()
	hubs := NewHubs(t, count)
	for _, h := range hubs {
		h.Start()
	}
	hubs[0].Init()
	hubs.Join()
	return hubs
}

// Join has the others join the first, and unlocks them. All are running, and only the first has a vault.
func (hubs Hubs) Join() {
	first := hubs[0]
	first.t.Helper()
	for _, h := range hubs[1:] {
		h.Pipe(first.Run("hub", "invite", h.Name, "--own-name", first.Name).OK(), "hub", "join").OK()
		h.RecoveryKey = first.RecoveryKey
		h.UnlockQuickly()
		hubs.AwaitMember(h)
	}
}

// UnlockQuickly uses the recovery key, which skips Argon2id.
func (h *Hub) UnlockQuickly() {
	h.t.Helper()
	_, err := api.Unlock.Do(h.Context(), h.API, api.Plain{Value: secret.New([]byte(h.RecoveryKey))})
	Must(h.t, err)
}

// Without leaves some out. Use it before asking of a member that is paused, which would keep the caller waiting.
func (hubs Hubs) Without(some ...*Hub) Hubs {
	return slices.DeleteFunc(slices.Clone(hubs), func(h *Hub) bool { return slices.Contains(some, h) })
}

// Members is `postern hub ls`.
func (h *Hub) Members() (api.Hubs, error) {
	ctx, cancel := context.WithTimeout(h.Context(), 10*time.Second)
	defer cancel()
	return api.ListHubs.Do(ctx, h.API, localapi.None{})
}

// findActive returns the one of these that is active, and its list of the members.
func (hubs Hubs) findActive() (*Hub, api.Hubs, error) {
	var answers []error
	for _, h := range hubs {
		list, err := h.Members()
		if err == nil && list.Active == h.Name && list.Stale == nil {
			return h, list, nil
		}
		answers = append(answers, errors.Join(fmt.Errorf("%s is not active: %+v", h.Name, list), err))
	}
	return nil, api.Hubs{}, errors.Join(answers...)
}

// Active waits until one of these is active.
func (hubs Hubs) Active() (active *Hub) {
	hubs[0].t.Helper()
	Eventually(hubs[0].t, func() (err error) {
		active, _, err = hubs.findActive()
		return err
	})
	return active
}

// Standbys is all but the Active one.
func (hubs Hubs) Standbys() Hubs {
	hubs[0].t.Helper()
	return hubs.Without(hubs.Active())
}

// AwaitMember waits until the active hub sees that a member is unlocked and has a vote.
func (hubs Hubs) AwaitMember(h *Hub) {
	h.t.Helper()
	hubs.AwaitListed(h, func(m api.HubMember) bool {
		return m.Vault == api.Unlocked && m.Fault == "" && (m.Role == api.HubActive || m.Role == api.HubStandby)
	})
}

// AwaitAll is AwaitMember for each.
func (hubs Hubs) AwaitAll() {
	hubs[0].t.Helper()
	for _, h := range hubs {
		hubs.AwaitMember(h)
	}
}

// AwaitListed waits until the active hub lists a member as wanted.
func (hubs Hubs) AwaitListed(h *Hub, wanted func(api.HubMember) bool) {
	h.t.Helper()
	Eventually(h.t, func() error {
		_, list, err := hubs.findActive()
		if err == nil && !slices.ContainsFunc(list.Members, func(m api.HubMember) bool { return m.Name == h.Name && wanted(m) }) {
			err = fmt.Errorf("%s is not as wanted: %+v", h.Name, list)
		}
		return err
	})
}
