package nodeserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/fleet"
	"postern/internal/hub/registry"
	"postern/internal/wire"
)

// Arrival is a beat as a transport got it: unverified, and its body unread.
type Arrival struct {
	Claim  wire.Claim
	Body   io.Reader
	Length int64
	// Polled is the node that the hub asked, or empty for a dialled beat.
	Polled wire.NodeID
	// Verified, if set, is called once the claim is, before the body is read.
	// It may return the connection, which replaces the node's earlier one.
	Verified func() Connection
}

// read returns the beat, once the claim has been verified.
func (in Arrival) read() (*wire.Beat, error) {
	body, err := in.Claim.ReadBody(wire.BeatRoute, in.Body, in.Length)
	if err != nil {
		return nil, err
	}
	return wire.ParseBeat(body)
}

// Connection is one that a node has dialled.
type Connection interface {
	io.Closer
	// AfterClose runs notice, in a goroutine of its own, once the connection has closed.
	AfterClose(notice func())
}

// Answer is what Process made of a beat.
type Answer struct {
	// Body is a signed reply or revocation notice, or nil for nothing to say.
	Body    []byte
	Revoked bool
	// Busy is whether the node will soon have news.
	Busy bool
	// Renews is whether Body changes keys, for which the node closes its connections.
	Renews bool
}

// Process verifies and records a beat, and derives the reply. If there is none
// and the beat was dialled, it waits for one for up to wire.MaxBeatWait. ctx must
// end once the answer has been sent, which makes room for other large ones.
func (srv *Server) Process(ctx context.Context, in Arrival) (answer Answer, err error) {
	var waiting *round
	onOwnStack(func() { answer, waiting, err = srv.begin(ctx, in) })
	for waiting != nil && backoff.Sleep(ctx, time.Until(waiting.deadline), waiting.wake) {
		srv.GiveWay()
		onOwnStack(func() { answer, waiting, err = srv.answer(ctx, in, waiting) })
	}
	return answer, err
}

// begin takes a beat in. It returns its answer, or else the round that must wait for one.
func (srv *Server) begin(ctx context.Context, in Arrival) (Answer, *round, error) {
	in, err := srv.readmit(in)
	if err != nil {
		return Answer{}, nil, ignored(err)
	}
	node, signer, err := srv.authenticate(in)
	if err != nil {
		return Answer{}, nil, ignored(err)
	}
	if !node.Active() {
		answer, err := srv.dismiss(ctx, node, in)
		return answer, nil, err
	}
	r, err := srv.receive(ctx, node, in)
	if r == nil {
		return Answer{}, nil, err
	}
	r.signer = signer
	if in.Polled == "" && r.beat.Endpoint != "" {
		srv.Wake(node.ID, false) // a listening node dials only to say where it is
		return Answer{}, nil, nil
	}
	r.node, r.deadline = node, r.received
	if r.beat.Hold && in.Polled == "" {
		r.deadline = r.deadline.Add(wire.MaxBeatWait)
	}
	return srv.answer(ctx, in, r)
}

// answer returns r itself if there is nothing to say yet, and still time to wait.
func (srv *Server) answer(ctx context.Context, in Arrival, r *round) (Answer, *round, error) {
	latest := srv.Registry.Node(r.node.ID)
	if !latest.Active() {
		answer, err := srv.dismiss(ctx, cmp.Or(latest, r.node), in)
		return answer, nil, err
	}
	r.node = latest
	body, superseded, err := srv.reply(ctx, r.node, r)
	if body == nil && !superseded && err == nil && time.Now().Before(r.deadline) {
		return Answer{}, r, nil
	}
	if r.node.Ephemeral > 0 && in.Polled == "" {
		srv.expectBeat(r, len(body))
	}
	return Answer{Body: body, Busy: r.beat.Busy, Renews: r.renews}, nil, err
}

// dismiss answers a revoked node. One that was polled is sent its notice by its poller.
func (srv *Server) dismiss(ctx context.Context, node *registry.Node, in Arrival) (Answer, error) {
	answer, err := srv.revocation(ctx, node)
	if err == nil && in.Polled == "" {
		srv.noteTold(node.ID)
	}
	return answer, err
}

func (srv *Server) noteTold(id wire.NodeID) {
	srv.Fleet.UpdateLink(id, func(l *fleet.Link) { l.Told = true })
}

// expectBeat notes that a dialling node which is alive follows the answer to r with another beat.
func (srv *Server) expectBeat(r *round, answerSize int) {
	due := time.Now().Add(fleet.AnswerTime + wire.TransferTime(int64(answerSize)))
	srv.Fleet.UpdateLink(r.session.id, func(l *fleet.Link) {
		if l.LastSeen.Equal(r.received) { // or it has already
			l.Due = due
		}
	})
}

var errUnknownNode = errors.New("no node has that id: it may have been removed")

// authenticate also returns which of the node's keys signed, since during a rotation it has two.
func (srv *Server) authenticate(in Arrival) (_ *registry.Node, signer wire.VerifyKey, _ error) {
	id := in.Polled
	if id == "" {
		id = in.Claim.Node
	}
	node := srv.Registry.Node(id)
	if node == nil {
		return nil, signer, errUnknownNode
	}
	signer = node.Keys.Signing
	err := in.Claim.Verify(signer, wire.BeatRoute, id, time.Now())
	if errors.Is(err, wire.ErrSignature) && node.Next != (wire.NodeKeys{}) {
		signer = node.Next.Signing
		err = in.Claim.Verify(signer, wire.BeatRoute, id, time.Now())
	}
	// A replayed old beat must not make a node that is heard look broken.
	if _, skewed := errors.AsType[wire.SkewError](err); skewed && !srv.Fleet.Online(id) {
		srv.setFault(id, err.Error())
	}
	if err != nil {
		return nil, signer, fmt.Errorf("node %s: %w", node.Name, err)
	}
	return node, signer, nil
}
