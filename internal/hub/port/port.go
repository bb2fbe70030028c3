// Package port is the hub's side of dial mode: the one port that nodes reach.
package port

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"postern/internal/hub"
	"postern/internal/hub/members"
	"postern/internal/hub/nodeserver"
	"postern/internal/hub/portkeys"
	"postern/internal/hub/vault"
	"postern/internal/pinnedtls"
	"postern/internal/service"
	"postern/internal/wire"
)

// maxStrangers is how many connections may be unauthenticated at once.
const maxStrangers = 1024

// Serve runs until ctx ends.
func Serve(ctx context.Context, listener net.Listener, keyring *portkeys.Ring, seat *hub.Seat, log *slog.Logger) error {
	guard, err := pinnedtls.NewGuard(listener, maxStrangers, func(netip.Addr) bool { return true })
	if err != nil {
		return err
	}
	sparse := &service.Sparse{Log: log}
	serve := func(w http.ResponseWriter, r *http.Request) {
		h, ctx, leave := seat.Enter(r.Context())
		defer leave()
		if h == nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		(&port{h, sparse}).ServeHTTP(w, r.WithContext(ctx))
	}
	return pinnedtls.Server{
		Choose: keyring.Choose, Protocol: pinnedtls.HTTP2, Handler: http.HandlerFunc(serve),
		Refused: func(err error) { sparse.Warn("dropped a connection", "reason", err) },
	}.Serve(ctx, guard)
}

type port struct {
	hub *hub.Hub
	log *service.Sparse
}

func (p *port) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	switch {
	case wire.BeatRoute.Matches(r):
		err = p.beat(w, r)
	case r.Method == http.MethodPost && r.RequestURI == wire.EnrollPath:
		err = p.enroll(w, r)
	case r.Method == http.MethodPost && r.RequestURI == wire.MembershipPath:
		err = p.membership(w, r)
	default:
		err = nodeserver.IgnoredError{Cause: errors.New("no such route")}
	}
	if err == nil {
		return
	}
	p.log.Warn("refused a request", "from", r.RemoteAddr, "reason", err)
	if declined, ok := errors.AsType[members.DeclinedError](err); ok {
		pinnedtls.Respond(w, http.StatusForbidden, []byte(declined))
	} else if _, ok := errors.AsType[nodeserver.IgnoredError](err); ok {
		pinnedtls.Refuse(w, r)
	} else {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func (p *port) beat(w http.ResponseWriter, r *http.Request) error {
	claim, err := wire.ParseClaim(r.Header)
	if err != nil {
		return nodeserver.IgnoredError{Cause: err}
	}
	answer, err := p.hub.Process(r.Context(), nodeserver.Arrival{
		Claim: claim, Body: r.Body, Length: r.ContentLength,
		Verified: func() nodeserver.Connection {
			pinnedtls.AllowBody(w, r)
			if peer := pinnedtls.PeerOf(r); peer.Trust() {
				return peer
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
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

func (p *port) enroll(w http.ResponseWriter, r *http.Request) error {
	request, err := wire.ReadBounded(r.Body, r.ContentLength, wire.MaxEnrollment)
	if err != nil {
		return nodeserver.IgnoredError{Cause: err}
	}
	answer, err := p.hub.Enroll(request)
	if err == nil {
		pinnedtls.Respond(w, http.StatusOK, answer)
	}
	return err
}

// membership needs an unlocked hub, so that a copy of its state can make no node give up its keys.
func (p *port) membership(w http.ResponseWriter, r *http.Request) error {
	question, err := wire.ReadBounded(r.Body, r.ContentLength, wire.MaxEnrollment)
	if err != nil {
		return nodeserver.IgnoredError{Cause: err}
	}
	var answer []byte
	err = p.hub.Vault.With(func(keys *vault.Keys) error {
		id, key, err := wire.OpenMembership(question, keys.Approval.Public())
		if err != nil {
			return nodeserver.IgnoredError{Cause: err}
		}
		node := p.hub.Registry.Node(id)
		isMember := node.Active() && (key == node.Keys.Signing || key == node.Next.Signing)
		answer = wire.AnswerMembership(keys.Approval, question, isMember)
		return nil
	})
	if err == nil {
		pinnedtls.Respond(w, http.StatusOK, answer)
	}
	return err
}
