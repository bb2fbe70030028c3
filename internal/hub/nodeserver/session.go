package nodeserver

import (
	"errors"
	"net/netip"
	"sync"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/fleet"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// session is the conversation with one node.
type session struct {
	id wire.NodeID
	// receiving lets one beat at a time be read and recorded.
	receiving sync.Mutex
	// asking lets one request at a time go to the node, which two addresses may lead to.
	asking sync.Mutex

	// mu guards the rest. The fleet takes it to wake the node, so nothing else is locked under it.
	mu              sync.Mutex
	mark, savedMark wire.ReplayMark
	runs            runs
	allowance
	// attemptExpiry is that of the last attempts sent, and lent what the audit log has on them, by check.
	attemptExpiry wire.Millis
	lent          map[string]lending

	// latest wakes the newest beat, if it is held. Older beats end on seeing
	// that it is no longer theirs.
	latest backoff.Signal
	// poll wakes the node's poller, if it has one, and probe its CloneProbe.
	poll, probe backoff.Signal
	// requests gives the times of the hub's polls and acts.
	requests wire.Sequence
	// earliest, unless it is zero, is a time ahead of the clock that they must follow.
	earliest wire.Millis
	// admits is the sources from which a listening node takes polls, as its last beat had them.
	admits []netip.Prefix
	// connection is the one that the node last dialled.
	connection Connection
}

// session returns the session of a registered node. That of a removed one is not kept.
func (srv *Server) session(id wire.NodeID) *session {
	found, known := srv.sessions.Load(id)
	if !known {
		found, _ = srv.sessions.LoadOrStore(id, &session{id: id, lent: map[string]lending{}})
		if srv.Registry.Node(id) == nil {
			srv.sessions.Delete(id)
		}
	}
	return found.(*session) //nolint:forcetypeassert // only sessions are stored
}

// Wake has a node's work derived again. Work that an operator has made for it costs it none of its allowance.
func (srv *Server) Wake(id wire.NodeID, byOperator bool) {
	s := srv.session(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if byOperator {
		s.rows, s.delivered = time.Time{}, 0
	}
	s.latest.Raise()
	s.poll.Raise()
}

// LoadMarks reads when each node was last heard.
func (srv *Server) LoadMarks(tx store.Tx) error {
	for _, node := range srv.Registry.Nodes() {
		if mark := wire.ReplayMark(wire.Number(tx.In(store.Marks).Get([]byte(node.ID)))); mark != 0 {
			s := srv.session(node.ID)
			s.mark, s.savedMark = mark, mark
			srv.Fleet.UpdateLink(node.ID, func(l *fleet.Link) { l.LastSeen = wire.Millis(mark).Time() })
		}
	}
	return nil
}

// SaveMarks commits the marks of beats that changed nothing.
func (srv *Server) SaveMarks() error {
	var unsaved []*session
	for _, node := range srv.Registry.Nodes() {
		s := srv.session(node.ID)
		s.mu.Lock()
		if s.mark != s.savedMark {
			unsaved = append(unsaved, s)
		}
		s.mu.Unlock()
	}
	if unsaved == nil {
		return nil
	}
	return srv.DB.Update(func(tx store.Tx) (err error) {
		for _, s := range unsaved {
			err = errors.Join(err, s.saveMark(tx))
		}
		return err
	})
}

func (s *session) saveMark(tx store.Tx) error {
	if !registry.Has(tx, s.id) {
		return nil
	}
	s.mu.Lock()
	mark := s.mark
	s.mu.Unlock()
	s.onCommit(tx, func() { s.savedMark = mark })
	return tx.In(store.Marks).Put([]byte(s.id), wire.Integer(mark))
}

// onCommit runs effect under s.mu once tx is durable.
func (s *session) onCommit(tx store.Tx, effect func()) {
	tx.OnCommit(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		effect()
	})
}

// ResetMark brings back to the present a mark that a clock step left in the future. record is committed with it.
func (srv *Server) ResetMark(id wire.NodeID, record func(store.Tx) error) error {
	s := srv.session(id)
	s.mu.Lock()
	s.mark = min(s.mark, wire.ReplayMark(wire.MillisOf(time.Now())))
	s.mu.Unlock()
	srv.Wake(id, false)
	return srv.DB.Update(func(tx store.Tx) error { return errors.Join(record(tx), s.saveMark(tx)) })
}

// setFault records why a node is not heard.
func (srv *Server) setFault(id wire.NodeID, fault string) {
	srv.Fleet.UpdateLink(id, func(l *fleet.Link) { l.Fault = fault })
}

// Forget drops the marks and sessions of nodes that are removed, and ends their pollers.
func (srv *Server) Forget(tx store.Tx, ids []wire.NodeID) (err error) {
	for _, id := range ids {
		err = errors.Join(err, tx.In(store.Marks).Delete([]byte(id)))
		tx.OnCommit(func() {
			srv.Wake(id, false)
			srv.sessions.Delete(id)
		})
	}
	return err
}

// updateFor is DB.Update for the rows of one node. It writes none for a node that has been removed meanwhile.
func (srv *Server) updateFor(id wire.NodeID, write func(store.Tx) error) error {
	removed := false
	err := srv.DB.Update(func(tx store.Tx) error {
		if removed = !registry.Has(tx, id); removed {
			return nil
		}
		return write(tx)
	})
	srv.GiveWay() // one commit releases every node that waited for it
	if removed {
		return ignored(errUnknownNode)
	}
	return err
}
