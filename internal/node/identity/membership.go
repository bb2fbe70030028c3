package identity

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"postern/internal/node/proxy"
	"postern/internal/wire"
)

// IsDismissed asks the pinned hub whether it has revoked or removed the node. It is true only if the hub says so.
// hubURL, if set, overrides the one of the enrolment. An adopted node never reaches its hub, and does not ask.
func (d Details) IsDismissed(ctx context.Context, stateDir string, routes *proxy.Routes, hubURL string) (bool, error) {
	if d.Hub.URL == "" {
		return false, nil
	}
	seed, err := os.ReadFile(filepath.Join(stateDir, folder, signingFile))
	defer clear(seed)
	if err != nil {
		return false, err
	}
	key, err := wire.SigningKeyFromSeed(seed)
	if err != nil {
		return false, err
	}
	defer key.Clear()
	asked := wire.AskMembership(d.ID, key, d.Hub.Approval)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	hubs := Addresses(cmp.Or(hubURL, d.Hub.URL), ReadHubs(stateDir).Addresses)
	answer, err := hubQuery{routes, hubs, d.Hub.Certificate, wire.MembershipPath, asked}.ask(ctx)
	if err != nil {
		return false, err
	}
	isMember, err := wire.OpenMember(answer, d.Hub.Approval, asked)
	return err == nil && !isMember, err
}

// repeatsEnrollment reports whether enrolling would only repeat the enrolment that gave the current identity.
func (a EnrollOptions) repeatsEnrollment(ctx context.Context, stateDir string, current Details) bool {
	if current.Invite != wire.InviteID(a.Token.Key.Public()) {
		return false
	}
	if a.Print || a.Send != nil {
		return true
	}
	// Ignore an error: a hub that is down is no reason for new keys.
	dismissed, _ := current.IsDismissed(ctx, stateDir, a.Routes, a.HubURL)
	return !dismissed
}
