package hub

import (
	"errors"
	"time"

	"postern/internal/backoff"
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

	hub     *Hub
	session *session
}

// Pollers starts the goroutines that poll. Its methods must not block.
type Pollers interface {
	Poll(*Listener)
	Watch(*Lookout)
}

// Attend has pollers, unless it is nil, start one for each node that needs it, now and later.
func (h *Hub) Attend(pollers Pollers) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pollers = pollers
	for _, s := range h.sessions {
		h.startPolling(s)
	}
}

func needsPoller(node *registry.Node) bool { return node.Endpoint != "" && !node.Notified }

// startPolling needs h.mu.
func (h *Hub) startPolling(s *session) {
	if h.pollers == nil {
		return
	}
	node := h.registry.Node(s.id)
	if s.poll == nil && needsPoller(node) {
		s.poll = backoff.NewSignal()
		h.pollers.Poll(&Listener{Wake: s.poll, hub: h, session: s})
	}
	if s.look.Raise(); s.look == nil && needsLookout(node) {
		s.look = backoff.NewSignal()
		h.pollers.Watch(&Lookout{Listener: Listener{Wake: s.look, hub: h, session: s}})
	}
}

// TakeTurn keeps other requests from the node until done.
func (l *Listener) TakeTurn() (done func()) {
	l.session.asking.Lock()
	return l.session.asking.Unlock
}

// Node returns the node's present record, or nil when the poller must stop.
func (l *Listener) Node() *registry.Node { return l.nodeIf(needsPoller, &l.session.poll) }

// nodeIf clears wake under the same lock as it decides, so that startPolling never misses a goroutine's end.
func (l *Listener) nodeIf(needed func(*registry.Node) bool, wake *backoff.Signal) *registry.Node {
	l.hub.mu.Lock()
	defer l.hub.mu.Unlock()
	node := l.hub.registry.Node(l.session.id)
	if !needed(node) {
		*wake = nil
		return nil
	}
	return node
}

// Sign claims a request to the node with the transport key that it pins.
func (l *Listener) Sign(route wire.Route, body []byte) wire.Claim {
	l.hub.mu.Lock()
	pinned, at := l.session.pins(l.hub.registry.Node(l.session.id)).Transport, l.session.requests.Next(time.Now())
	l.hub.mu.Unlock()
	return wire.Sign(l.hub.registry.TransportFor(pinned, l.Refusals), route, l.session.id, at, body)
}

// Polled records how a round went. A node that does not answer is not failed, only unheard.
func (l *Listener) Polled(failure error) (everSeen bool) {
	l.hub.mu.Lock()
	defer l.hub.mu.Unlock()
	s := l.session
	if s.lastPolled = time.Now(); failure != nil {
		s.fault = wire.Printable("cannot poll it: " + failure.Error())
		l.hub.announce(s)
	}
	return !s.lastSeen.IsZero()
}

// Notice returns a revoked node's signed notice, or nil while the hub is locked.
func (l *Listener) Notice(node *registry.Node) ([]byte, error) {
	answer, err := l.hub.revocation(node)
	if errors.Is(err, vault.ErrLocked) {
		return nil, nil
	}
	return answer.Body, err
}

// Notified records that the node has taken its notice.
func (l *Listener) Notified() error {
	_, err := l.hub.amend(newAct("hub", "notify"), l.session.id, func(node *registry.Node) (string, error) {
		node.Notified = true
		return "the node has deleted its identity", nil
	})
	return err
}
