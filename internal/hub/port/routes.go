package port

import (
	"context"
	"net/http"
	"time"

	"postern/internal/hub"
	"postern/internal/hub/nodeserver"
	"postern/internal/hub/vault"
	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

// request is a node's, as it came or as a standby has passed it on.
type request struct {
	w http.ResponseWriter
	*http.Request
	isRelayed bool
}

// route answers a request on the active hub. ctx also ends with that hub's term.
type route func(ctx context.Context, h *hub.Hub, r request) error

func (p *Port) routeOf(r *http.Request) route {
	switch {
	case wire.BeatRoute.Matches(r):
		return p.beat
	case r.Method == http.MethodPost && r.RequestURI == wire.EnrollPath:
		return enroll
	case r.Method == http.MethodPost && r.RequestURI == wire.MembershipPath:
		return membership
	}
	return nil
}

func (p *Port) beat(ctx context.Context, h *hub.Hub, r request) error {
	claim, err := wire.ParseClaim(r.Header)
	if err != nil {
		return nodeserver.IgnoredError{Cause: err}
	}
	var relayed relayedBeat
	answer, err := h.Process(ctx, nodeserver.Arrival{
		Claim: claim, Body: r.Body, Length: r.ContentLength,
		Verified: func() nodeserver.Connection {
			pinnedtls.AllowBody(r.w, r.Request)
			if r.isRelayed {
				return &relayed
			}
			peer := pinnedtls.PeerOf(r.Request)
			peer.Trust()
			return peer
		},
	})
	if r.Context().Err() != nil {
		relayed.hangUp()
	}
	hubs := h.Members.Hubs()
	switch {
	case hubs.Several() && ctx.Err() != nil:
		return errNoActive
	case err != nil:
		return err
	case hubs.Several():
		r.w.Header().Set(wire.ActiveHeader, wire.Active{Term: hubs.Term.Number, URL: p.relay.View().OwnURL()}.String())
	}
	w := r.w
	if answer.Body == nil {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	status := http.StatusOK
	if answer.Revoked {
		status = http.StatusGone
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(10*time.Second + wire.TransferTime(int64(len(answer.Body)))))
	pinnedtls.Respond(w, status, answer.Body)
	return nil
}

func enroll(_ context.Context, h *hub.Hub, r request) error {
	application, err := wire.ReadBounded(r.Body, r.ContentLength, wire.MaxEnrollment)
	if err != nil {
		return nodeserver.IgnoredError{Cause: err}
	}
	answer, err := h.Enroll(application)
	if err == nil {
		pinnedtls.Respond(r.w, http.StatusOK, answer)
	}
	return err
}

// membership needs an unlocked hub, so that a copy of its state can make no node give up its keys.
func membership(ctx context.Context, h *hub.Hub, r request) error {
	question, err := wire.ReadBounded(r.Body, r.ContentLength, wire.MaxEnrollment)
	if err != nil {
		return nodeserver.IgnoredError{Cause: err}
	}
	var answer []byte
	err = h.Vault.With(func(keys *vault.Keys) error {
		id, key, err := wire.OpenMembership(question, keys.Approval.Public())
		if err != nil {
			return nodeserver.IgnoredError{Cause: err}
		}
		node := h.Registry.Node(id)
		isMember := node.Active() && (key == node.Keys.Signing || key == node.Next.Signing)
		answer = wire.AnswerMembership(keys.Approval, question, isMember)
		return nil
	})
	if err == nil {
		err = h.Members.CheckActive(ctx) // a deposed hub does not know the newest nodes
	}
	if err == nil {
		pinnedtls.Respond(r.w, http.StatusOK, answer)
	}
	return err
}
