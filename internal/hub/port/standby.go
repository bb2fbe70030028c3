package port

import (
	"errors"
	"net/http"
	"sync"
	"time"

	"postern/internal/hub/nodeserver"
	"postern/internal/hub/registry"
	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

// guests are the connections that nodes hold on a standby. A node has one for beats and one
// for its watch, so that it cannot hoard them.
type guests struct {
	mu    sync.Mutex
	peers map[guest]admitted
}

type guest struct {
	node wire.NodeID
	path string
}

type admitted struct {
	peer *pinnedtls.Peer
	at   wire.Millis
}

// recognise lifts the limits on strangers from a connection on which a node has signed a request.
// It leaves the clock to the active hub, since a standby's must not shut nodes out.
func (p *Port) recognise(r *http.Request, route wire.Route) bool {
	peer := pinnedtls.PeerOf(r)
	if peer.IsTrusted() {
		return true
	}
	claim, err := wire.ParseClaim(r.Header)
	node := registry.Stored(p.storage.DB, claim.Node)
	if err != nil || !node.Active() {
		return false
	}
	signedBy := func(key wire.VerifyKey) bool {
		return key != wire.VerifyKey{} && claim.Verify(key, route, node.ID, claim.Time.Time()) == nil
	}
	return (signedBy(node.Keys.Signing) || signedBy(node.Next.Signing)) && p.guests.admit(guest{node.ID, route.Path}, admitted{peer, claim.Time})
}

func (g *guests) admit(who guest, next admitted) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if before, has := g.peers[who]; has && before.peer != next.peer {
		if next.at <= before.at { // a replay must not end the node's connection
			return false
		}
		go before.peer.Close()
	}
	g.peers[who] = next
	if next.peer.Trust() {
		next.peer.AfterClose(func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			if g.peers[who].peer == next.peer {
				delete(g.peers, who)
			}
		})
	}
	return true
}

// watch holds a node's request until another hub is active than the one that it names.
func (p *Port) watch(w http.ResponseWriter, r *http.Request) error {
	claim, err := wire.ParseClaim(r.Header)
	if err != nil || !p.recognise(r, wire.WatchRoute) {
		return nodeserver.IgnoredError{Cause: errors.New("a watch that no node has signed")}
	}
	body, err := claim.ReadBody(wire.WatchRoute, r.Body, r.ContentLength)
	if err != nil {
		return nodeserver.IgnoredError{Cause: err}
	}
	known, over := wire.ParseActive(string(body)), time.NewTimer(wire.MaxBeatWait)
	defer over.Stop()
	for ; ; p.giveWay() {
		view := p.relay.View()
		if active := view.Hint(); active.Replaces(known) {
			w.Header().Set(wire.ActiveHeader, active.String())
			w.WriteHeader(http.StatusNoContent)
			return nil
		}
		if view.Active == view.Self { // it could not report its own silence
			return errNoActive
		}
		select {
		case <-view.Ended:
		case <-r.Context().Done():
			return errNoActive
		case <-over.C:
			if view.Active == "" {
				return errNoActive
			}
			w.WriteHeader(http.StatusNoContent)
			return nil
		}
	}
}

// relayedGrace is how long a node may take to come back by another way, before it is said to have hung up.
const relayedGrace = time.Second

// relayedBeat stands for a node's connection to a standby, of which only one request is seen here.
type relayedBeat struct{ notice func() }

func (*relayedBeat) Close() error { return nil }

func (b *relayedBeat) AfterClose(notice func()) { b.notice = notice }

func (b *relayedBeat) hangUp() {
	if b.notice != nil {
		time.AfterFunc(relayedGrace, b.notice)
	}
}
