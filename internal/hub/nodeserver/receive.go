package nodeserver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/audit"
	"postern/internal/hub/fleet"
	"postern/internal/hub/holdings"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// round is one accepted beat, waiting for its reply.
type round struct {
	session  *session
	beat     *wire.Beat
	sent     wire.Millis // by the node's clock
	signer   wire.VerifyKey
	received time.Time
	wake     backoff.Signal
	// node is the latest record of its sender, and deadline when it ends with nothing to say.
	node     *registry.Node
	deadline time.Time
	// arrived is whether the node was offline before, and restarted whether it has been started anew.
	arrived, restarted bool
	// reported is how many results the beat had.
	reported int
	// renews is whether its reply changes keys.
	renews bool
}

// nodeTime is the present by the node's own clock, so that skew neither shortens nor stretches an expiry.
func (r *round) nodeTime() time.Time { return r.sent.Time().Add(time.Since(r.received)) }

// receive reads an authenticated beat and makes it the node's latest. It
// returns no round for one that is dropped because the node sends too many.
func (srv *Server) receive(ctx context.Context, node *registry.Node, in Arrival) (*round, error) {
	r := &round{session: srv.session(node.ID), sent: in.Claim.Time, received: time.Now(), wake: backoff.NewSignal()}
	s := r.session
	if err := srv.admit(s, in); err != nil {
		if errors.Is(err, wire.ErrFutureMark) {
			err = fmt.Errorf("%w: run `postern node reset-mark %s`", err, node.Name)
			srv.setFault(node.ID, err.Error())
		}
		return nil, ignored(fmt.Errorf("node %s: %w", node.Name, err))
	}
	if !s.throttle(ctx, min(max(in.Length, 0), wire.MaxBeat)) {
		srv.setFault(node.ID, "it asks for far more than a node needs, and is being slowed down")
		return nil, nil
	}
	r.received = time.Now()
	s.receiving.Lock()
	defer s.receiving.Unlock()
	var err error
	if r.beat, err = in.read(); err == nil {
		err = srv.advance(node, r)
	}
	if err != nil {
		return nil, ignored(fmt.Errorf("node %s: %w", node.Name, err))
	}
	if err := srv.observe(r); err != nil {
		return nil, err
	}
	if r.restarted && node.Ephemeral > 0 {
		s.chargeRows(1)
		if err := srv.Members.NoteRun(s.id, r.beat.Run); err != nil {
			return nil, err
		}
	}
	srv.Fleet.Retried(node.ID, r.beat.Retried)
	srv.Checks.Report(node.ID, r.beat.Results)
	srv.Steps.Report(node.ID, r.beat.Results)
	r.reported, r.beat.Results = len(r.beat.Results), nil
	if r.arrived || r.restarted {
		srv.Checks.NodeArrived(node.ID, r.restarted)
	}
	if in.Polled == "" && r.beat.Endpoint != node.Endpoint {
		s.chargeRows(32) // nodes.json is written too
		// Or the beat before could be replayed to the next hub, and undo the move.
		if err := srv.updateFor(s.id, s.saveMark); err != nil {
			return nil, err
		}
		if _, err := srv.Members.Move(audit.NodeActor(node.Name), node.ID, r.beat.Endpoint); err != nil {
			return nil, err
		}
	}
	srv.Log.Debug("beat", "node", node.Name, "targets", len(r.beat.Targets))
	return r, nil
}

// admit turns a replay away unread. A node keeps one dialled connection, so
// that it can neither hoard them nor be held up by a dead one.
func (srv *Server) admit(s *session, in Arrival) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.mark.Admit(in.Claim.Time, time.Now()); err != nil || in.Verified == nil {
		return err
	}
	if connection := in.Verified(); connection != nil && connection != s.connection {
		if s.connection != nil {
			go s.connection.Close()
		}
		s.connection = connection
		connection.AfterClose(func() { srv.hungUp(s, connection) })
	}
	return nil
}

// advance moves the mark past r, and ends the beat before it.
func (srv *Server) advance(node *registry.Node, r *round) error {
	s, cloned := r.session, false
	s.mu.Lock()
	err := s.mark.Admit(r.sent, r.received)
	if err == nil {
		r.restarted, cloned = s.runs.note(r.beat.Run)
		s.latest.Raise()
		s.mark, s.latest, s.admits = wire.ReplayMark(r.sent), r.wake, r.beat.Admits
	}
	s.mu.Unlock()
	if cloned {
		srv.noteCloned(node, "")
	}
	return err
}

// observe commits a beat's report with its mark, unless it says nothing new.
// Only then is the node heard, so that nobody takes its former report for this one.
func (srv *Server) observe(r *round) (err error) {
	s := r.session
	_, before := srv.Fleet.Last(s.id)
	if report, unresolved := srv.Fleet.Propose(s.id, r.beat); report != nil {
		err = srv.updateFor(s.id, func(tx store.Tx) error {
			if before.Hub != report.Hub {
				tx.OnCommit(srv.Members.PinsMoved.Raise)
			}
			return errors.Join(srv.Uploads.Observe(tx, s.id, before.Sources, report.Sources), s.saveMark(tx),
				holdings.SaveReport(tx, srv.Fleet, s.id, report, unresolved))
		})
	}
	if err != nil {
		srv.Fleet.Reject(s.id)
		srv.setFault(s.id, "the hub cannot record its report: "+err.Error())
		return err
	}
	srv.Fleet.UpdateLink(s.id, func(l *fleet.Link) {
		r.arrived = !l.Online(r.received)
		l.LastSeen, l.Fault, l.Heard, l.Due = r.received, "", true, time.Time{}
		l.MayRotate = r.beat.MayRotate && r.beat.RotationLevel >= wire.RotatesPasswords
	})
	return nil
}

// hungUp notes that a dialling node's connection has gone. It waits for a beat
// that is being received, which would otherwise clear the fault.
func (srv *Server) hungUp(s *session, connection Connection) {
	s.receiving.Lock()
	defer s.receiving.Unlock()
	s.mu.Lock()
	isLatest := s.connection == connection
	if isLatest {
		s.connection = nil
	}
	s.mu.Unlock()
	if node := srv.Registry.Node(s.id); isLatest && node != nil && node.Endpoint == "" {
		srv.Fleet.UpdateLink(s.id, func(l *fleet.Link) { l.Fault, l.LastSeen = "its connection closed", time.Now() })
	}
}
