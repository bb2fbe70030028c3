package node

import (
	"errors"
	"net/netip"
	"time"

	"postern/internal/node/identity"
	"postern/internal/wire"
)

// reportHubs returns the hubs that the node knows, and the addresses that it admits. A single
// hub is not told the addresses: if it can read this beat, it is admitted.
func (a *Agent) reportHubs() (known *wire.Hubs, admits []netip.Prefix) {
	known = new(a.Identity.Hubs())
	if known.Several() && a.endpoint != "" && a.Admitted != nil {
		admits = a.Admitted()
	}
	if len(admits) > wire.MaxAdmitted {
		admits = nil
	}
	return known, admits
}

// followHubs stores a reply's term and addresses. After an error, the reply must not be acted on.
func (a *Agent) followHubs(hubs *wire.Hubs) error {
	if hubs == nil {
		return nil
	}
	if err := wire.CheckAddresses(hubs.Addresses); err != nil {
		return err
	}
	err := a.Identity.FollowHubs(*hubs)
	if err != nil && !errors.Is(err, identity.ErrDeposed) {
		a.Log.Warn("cannot keep the hubs' term and addresses for the next start", "error", err)
		return nil
	}
	return err
}

// SignWatch signs a request to a standby.
func (a *Agent) SignWatch(body []byte) wire.Claim {
	return wire.Sign(a.Identity.Signing, wire.WatchRoute, a.Identity.ID, wire.MillisOf(time.Now()), body)
}

// NoteHub records which hub has answered a beat, and which hub it says is active. A single hub leaves active empty.
func (a *Agent) NoteHub(url, active string, relayed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.contact.URL, a.contact.RelaysTo = "", ""
	if active != "" {
		a.contact.URL = url
	}
	if relayed {
		a.contact.RelaysTo = wire.Printable(active)
	}
}
