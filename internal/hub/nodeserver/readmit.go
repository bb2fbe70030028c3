package nodeserver

import (
	"bytes"
	"time"

	"postern/internal/wire"
)

// readmit lets an ephemeral node come back that was removed while it was only cut off. It returns the arrival, unread.
func (srv *Server) readmit(in Arrival) (Arrival, error) {
	id := in.Claim.Node
	if in.Polled != "" || srv.Registry.Node(id).Active() {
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
