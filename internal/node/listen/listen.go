// Package listen is the node's side of listen mode: two routes that answer the
// hub alone. To everyone else, every request is the same bare 401. Start at Serve.
package listen

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"postern/internal/backoff"
	"postern/internal/node"
	"postern/internal/node/identity"
	"postern/internal/pinnedtls"
	"postern/internal/service"
	"postern/internal/wire"
)

const maxConnections = 128

// Serve runs until ctx ends. admits says which sources may be the hub.
func Serve(ctx context.Context, listener net.Listener, agent *node.Agent, admits func(netip.Addr) bool) error {
	certificate, err := agent.Identity.Certificate()
	if err != nil {
		return err
	}
	h := &handler{agent, &service.RateLimitedLog{Log: agent.Log}}
	guard, err := pinnedtls.NewGuard(listener, maxConnections, func(source netip.Addr) bool {
		admitted := admits(source)
		if !admitted {
			h.log.Warn("closed a connection from outside hub_addresses", "from", source)
		}
		return admitted
	})
	if err != nil {
		return err
	}
	// Connections wait in the kernel until the hub's clock has passed the last run's mark.
	backoff.Sleep(ctx, identity.MarkLead, nil)
	return pinnedtls.Server{
		Certificate: certificate, Protocol: pinnedtls.HTTP1, Handler: h,
		Refused: func(err error) { h.log.Warn("dropped a connection", "reason", err) },
	}.Serve(ctx, guard)
}

type handler struct {
	agent *node.Agent
	log   *service.RateLimitedLog
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	switch {
	case wire.PollRoute.Matches(r):
		err = h.poll(w, r)
	case wire.ActRoute.Matches(r):
		err = h.act(w, r)
	default:
		err = errors.New("no such route")
	}
	if err == nil {
		if r.Header.Get(wire.FormerHeader) == "" {
			h.agent.NoteContact(nil)
		}
		return
	}
	h.log.Warn("refused a request", "from", r.RemoteAddr, "reason", err)
	// These errors come only after a valid signature, so it is the hub that was refused.
	_, skewed := errors.AsType[wire.SkewError](err)
	if skewed || errors.Is(err, wire.ErrFutureMark) || errors.Is(err, identity.ErrUnwritable) {
		h.agent.NoteContact(fmt.Errorf("refused the hub: %w", err))
	}
	switch {
	case errors.Is(err, identity.ErrUnwritable):
		w.WriteHeader(http.StatusInsufficientStorage)
	case errors.Is(err, node.ErrStale), errors.Is(err, identity.ErrDeposed):
		w.WriteHeader(http.StatusConflict)
	default:
		pinnedtls.Refuse(w, r)
	}
}

// authenticate returns the body of a whole, signed, fresh request, once its
// mark is on disk. first is whether it is the connection's first.
func (h *handler) authenticate(
	w http.ResponseWriter, r *http.Request, route wire.Route,
) (body []byte, first bool, err error) {
	id := h.agent.Identity
	claim, err := wire.ParseClaim(r.Header)
	if err != nil {
		return nil, false, err
	}
	if err := id.VerifyRequest(claim, route); err != nil {
		return nil, false, err
	}
	if err := id.Marks.AdmitRequest(claim.Time); err != nil {
		return nil, false, err
	}
	peer := pinnedtls.PeerOf(r)
	first = peer.Trust()
	peer.Limit(wire.TransferTime(min(max(r.ContentLength, 0), route.MaxBody)))
	pinnedtls.AllowBody(w, r)
	if body, err = claim.ReadBody(route, r.Body, r.ContentLength); err != nil {
		return nil, false, err
	}
	return body, first, id.Marks.AdvanceRequest(claim.Time)
}

func (h *handler) poll(w http.ResponseWriter, r *http.Request) error {
	_, first, err := h.authenticate(w, r, wire.PollRoute)
	if err != nil {
		return err
	}
	// The first poll on a connection is answered at once, since the hub may have work. A later one waits for news.
	if !first {
		started := time.Now()
		h.agent.Settle(r.Context(), wire.MaxPollWait, wire.MaxPollWait)
		h.agent.AwaitOutcome(r.Context(), wire.MaxPollWait-time.Since(started))
	}
	claim, beat, err := h.agent.Beat(false)
	if err != nil {
		return err
	}
	claim.SetHeaders(w.Header())
	pinnedtls.Respond(w, http.StatusOK, beat)
	return nil
}

func (h *handler) act(w http.ResponseWriter, r *http.Request) error {
	answer, _, err := h.authenticate(w, r, wire.ActRoute)
	if err == nil {
		err = h.agent.Accept(answer)
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
