package admin

import (
	"context"

	"postern/internal/api"
	"postern/internal/hub/access"
)

// Membership is the hub's place among several. The zero value is a hub that is alone for good.
type Membership struct {
	// List is `hub ls`. It never waits.
	List func() api.Hubs
	// Verify fails unless this hub is still the active one.
	Verify func(context.Context) error
	// Stale is set for a Hub that was opened on a standby's copy, only to be looked at.
	Stale *api.Stale
}

// Hubs has no members for a hub that is alone.
func (m Membership) Hubs() api.Hubs {
	if m.List == nil {
		return api.Hubs{}
	}
	return m.List()
}

// Several reports whether there are other members.
func (m Membership) Several() bool { return len(m.Hubs().Members) > 0 }

// hubsFor is nil for a hub that is alone.
func (m Membership) hubsFor(sees access.Scope) *api.Hubs {
	hubs := sees.TrimHubs(m.Hubs())
	if len(hubs.Members) == 0 {
		return nil
	}
	return &hubs
}
