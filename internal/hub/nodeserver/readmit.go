package nodeserver

import (
	"bytes"
	"time"

	"postern/internal/hub/registry"
	"postern/internal/wire"
)

// SignPollOfLapsed claims a poll of a node that has no session any more.
func (srv *Server) SignPollOfLapsed(node *registry.Node) wire.Claim {
	key := srv.Members.Keyring.TransportFor(srv.Members.PinsOf(node).Transport, 0)
	return wire.Sign(key, wire.PollRoute, node.ID, wire.MillisOf(time.Now()), nil)
}

// ReadmitPolled takes the beat that has answered such a poll, and uses it only to let the node come back.
func (srv *Server) ReadmitPolled(in Arrival) error {
	_, err := srv.readmit(in)
	return err
}

// readmit lets an ephemeral node come back that was removed while it was only cut off. It returns the arrival, unread.
func (srv *Server) readmit(in Arrival) (Arrival, error) {
	id := in.Claim.Node
	if in.Polled != "" && in.Polled != id || srv.Registry.Node(id).Active() {
		return in, nil
	}
	lapsed, err := srv.Members.Lapsed(id)
	if lapsed == nil {
		return in, err
	}
	err = in.Claim.Verify(lapsed.Node.Keys.Signing, wire.BeatRoute, id, time.Now())
	if err != nil {
		return in, err
	}
	body, err := in.Claim.ReadBody(wire.BeatRoute, in.Body, in.Length)
	if err != nil {
		return in, err
	}
	beat, err := wire.ParseBeat(body)
	if err != nil {
		return in, err
	}
	in.Body = bytes.NewReader(body)
	return in, srv.Members.Readmit(id, beat.Run)
}
