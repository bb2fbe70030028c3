package hub

import (
	"context"
	"sync"
)

// Seat lends out the Hub while this member is the active one. The zero Seat is empty.
type Seat struct {
	mu      sync.Mutex
	present *tenure
	prepare []func(*Hub)
	changed chan struct{}
}

// tenure is one Hub's time in the Seat.
type tenure struct {
	hub     *Hub
	ctx     context.Context
	callers sync.WaitGroup
}

// Prepare has set called with each later Hub, before anything else uses that.
func (s *Seat) Prepare(set func(*Hub)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.prepare = append(s.prepare, set)
}

// Take seats h. When vacate returns nobody uses h, so nothing that it remembers can reach a later term.
func (s *Seat) Take(h *Hub) (vacate func()) {
	ctx, end := context.WithCancel(context.Background())
	t := &tenure{hub: h, ctx: ctx}
	s.replace(t)
	return func() {
		s.replace(nil)
		end()
		t.callers.Wait()
	}
}

func (s *Seat) replace(t *tenure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t != nil {
		for _, set := range s.prepare {
			set(t.hub)
		}
	}
	s.present = t
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// Changed is closed when a Hub next comes or goes.
func (s *Seat) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// Enter returns the Hub, or nil on a standby, and a context that also ends with the Hub's term.
// Call leave either way, and soon after that context ends: the next term waits for it.
func (s *Seat) Enter(ctx context.Context) (h *Hub, during context.Context, leave func()) {
	s.mu.Lock()
	t := s.present
	if t == nil {
		s.mu.Unlock()
		return nil, ctx, func() {}
	}
	t.callers.Add(1)
	s.mu.Unlock()
	during, end := context.WithCancel(ctx)
	forget := context.AfterFunc(t.ctx, end)
	return t.hub, during, func() {
		forget()
		end()
		t.callers.Done()
	}
}
