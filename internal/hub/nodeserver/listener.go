package nodeserver

import (
	"context"
	"errors"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/audit"
	"postern/internal/hub/fleet"
	"postern/internal/hub/registry"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Listener is one poller's hold on one listening node.
type Listener struct {
	// Wake is the signal that would release the node's beat, if it dialled.
	Wake backoff.Signal
	// Refusals is how many requests in a row the node has refused.
	Refusals int

	server  *Server
	session *session
	// lead is the last step of Overtake.
	lead time.Duration
}

// GiveWay is the server's.
func (l *Listener) GiveWay() { l.server.GiveWay() }

// Pollers starts the goroutines that poll. Its methods must not block.
type Pollers interface {
	Poll(*Listener)
	Watch(*CloneProbe)
}

// StartPollers has pollers, unless it is nil, start one for each node that needs it, now and later.
func (srv *Server) StartPollers(pollers Pollers) {
	srv.polling.Lock()
	srv.pollers = pollers
	srv.polling.Unlock()
	for _, node := range srv.Registry.Nodes() {
		srv.StartPolling(node)
	}
}

func needsPoller(node *registry.Node) bool {
	return node != nil && node.Endpoint != "" && !node.Notified
}

// StartPolling starts the goroutines that a node's new record calls for.
func (srv *Server) StartPolling(node *registry.Node) {
	srv.polling.Lock()
	defer srv.polling.Unlock()
	if srv.pollers == nil {
		return
	}
	s := srv.session(node.ID)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.poll == nil && needsPoller(node) {
		s.poll = backoff.NewSignal()
		srv.pollers.Poll(&Listener{Wake: s.poll, server: srv, session: s})
	}
	s.probe.Raise()
	if s.probe == nil && needsProbe(node) {
		s.probe = backoff.NewSignal()
		srv.pollers.Watch(&CloneProbe{Listener: Listener{Wake: s.probe, server: srv, session: s}})
	}
}

// TakeTurn keeps other requests from the node until done.
func (l *Listener) TakeTurn() (done func()) {
	l.session.asking.Lock()
	return l.session.asking.Unlock
}

// Node returns the node's present record, or nil when the poller must stop.
func (l *Listener) Node() *registry.Node { return l.nodeIf(needsPoller, &l.session.poll) }

// nodeIf clears wake under the same lock as it decides, so that StartPolling never misses a goroutine's end.
func (l *Listener) nodeIf(needed func(*registry.Node) bool, wake *backoff.Signal) *registry.Node {
	l.session.mu.Lock()
	defer l.session.mu.Unlock()
	node := l.server.Registry.Node(l.session.id)
	// A node that was removed and has come back has a new session, with goroutines of its own.
	present, _ := l.server.sessions.Load(l.session.id)
	if !needed(node) || present != any(l.session) {
		*wake = nil
		return nil
	}
	return node
}

// Sign claims a request to the node with the transport key that it pins.
func (l *Listener) Sign(route wire.Route, body []byte) wire.Claim {
	srv, s := l.server, l.session
	var pinned wire.VerifyKey
	if node := srv.Registry.Node(s.id); node != nil {
		pinned = srv.Members.PinsOf(node).Transport
	}
	return wire.Sign(srv.Members.Keyring.TransportFor(pinned, l.Refusals), route, s.id, s.nextRequest(), body)
}

// Polled records how a round went. A node that does not answer is not failed, only unheard.
func (l *Listener) Polled(failure error) (everSeen bool) {
	link := l.server.Fleet.UpdateLink(l.session.id, func(link *fleet.Link) {
		link.LastPolled = time.Now()
		if failure != nil {
			link.Fault = wire.Printable("cannot poll it: " + failure.Error())
		}
	})
	return !link.LastSeen.IsZero()
}

// Process takes the beat with which the node has answered a poll.
func (l *Listener) Process(ctx context.Context, in Arrival) (Answer, error) {
	return l.server.Process(ctx, in)
}

// Notice returns a revoked node's signed notice, or nil while the hub is locked or the node may still come back.
func (l *Listener) Notice(ctx context.Context, node *registry.Node) ([]byte, error) {
	if lapsed, err := l.server.Members.Lapsed(node.ID); lapsed != nil || err != nil {
		return nil, err
	}
	answer, err := l.server.revocation(ctx, node)
	if errors.Is(err, vault.ErrLocked) {
		return nil, nil
	}
	return answer.Body, err
}

// Notified records that the node has taken its notice.
func (l *Listener) Notified() error {
	_, err := l.server.Members.Amend(audit.NewAct(audit.Hub, "notify"), l.session.id, func(node *registry.Node) (string, error) {
		node.Notified = true
		return "the node has deleted its identity", nil
	})
	l.server.noteTold(l.session.id)
	return err
}
