// Package port is the hub's side of dial mode: the one port that nodes reach. The active
// hub answers them itself. A standby passes their requests on, and holds their watches.
package port

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub"
	"postern/internal/hub/members"
	"postern/internal/hub/nodeserver"
	"postern/internal/hub/poller"
	"postern/internal/hub/relay"
	"postern/internal/pinnedtls"
	"postern/internal/service"
	"postern/internal/wire"
)

const (
	// maxStrangers is how many connections may be unauthenticated at once.
	maxStrangers = 1024
	// electionTime is how long a request waits for a hub to become active, before the node is sent elsewhere.
	electionTime = 2 * time.Second
	// abreast is how many nodes' work a heartbeat between the hubs may find ahead of it.
	abreast = 16
	// A change of members is told to so many nodes at a time, with this gap.
	toldAtOnce = 50
	tellingGap = 100 * time.Millisecond
)

// Port lasts as long as the process.
type Port struct {
	storage *hub.Storage
	seat    *hub.Seat
	relay   *relay.Relay
	log     *service.RateLimitedLog
	guests  guests
	crowd   backoff.Turnstile
}

// New returns a port that answers nodes from whichever Hub is in the seat.
func New(storage *hub.Storage, seat *hub.Seat, cluster relay.Cluster, log *slog.Logger) *Port {
	return &Port{
		storage: storage, seat: seat, relay: relay.New(cluster, storage.DB), log: &service.RateLimitedLog{Log: log},
		guests: guests{peers: map[guest]admitted{}}, crowd: backoff.NewTurnstile(abreast),
	}
}

// Serve runs until ctx ends. hubs takes the connections of the other members.
func (p *Port) Serve(ctx context.Context, listener net.Listener, hubs pinnedtls.Hubs) error {
	guard, err := pinnedtls.NewGuard(listener, maxStrangers, func(netip.Addr) bool { return true })
	if err != nil {
		return err
	}
	hubs.GiveWay = p.giveWay
	server := pinnedtls.Server{
		Choose: p.storage.Keys.Choose, Hubs: hubs, Protocol: pinnedtls.HTTP2, Handler: p.handler(false),
		Refused: func(err error) { p.log.Warn("dropped a connection", "reason", err) },
	}
	return service.RunTasks(ctx, p.relay.Follow,
		func(ctx context.Context) error { return server.Serve(ctx, guard) },
		func(ctx context.Context) error {
			return p.relay.Serve(ctx, p.handler(true), slog.NewLogLogger(p.log.Log.Handler(), slog.LevelDebug))
		},
	)
}

// giveWay comes before work for a node. Thousands of nodes can have work at the same moment. If all began it, each
// would hold its memory, and heartbeats that waited for it all would start an election, which gives every node more.
func (p *Port) giveWay() { p.crowd.Pass() }

// Term is what the cluster says of one Hub's time as the active one.
type Term interface {
	Term() uint64
	Verify(context.Context) error
}

type tenure struct {
	term  Term
	relay *relay.Relay
}

func (t tenure) Term() uint64                     { return t.term.Term() }
func (t tenure) Verify(ctx context.Context) error { return t.term.Verify(ctx) }
func (t tenure) URLs() []string                   { return t.relay.View().URLs() }

// Attach gives h its term. It must come before anything else uses h.
func (p *Port) Attach(h *hub.Hub, term Term) {
	h.Members.Tenure, h.Server.GiveWay = tenure{term, p.relay}, p.giveWay
}

// Reach is a task of the active hub. It polls the listening nodes, and tells all nodes when the members change.
func (p *Port) Reach(ctx context.Context, h *hub.Hub) error {
	return service.RunTasks(ctx,
		func(ctx context.Context) error { return poller.Run(ctx, h.Server, p.relay, p.log.Log) },
		func(ctx context.Context) error {
			for told := p.relay.View(); ; {
				select {
				case <-told.Ended:
				case <-ctx.Done():
					return nil
				}
				now := p.relay.View()
				if !slices.Equal(now.URLs(), told.URLs()) {
					wakeInTurns(ctx, h.Fleet.Active(), h.Fleet.Wake)
				}
				told = now
			}
		},
	)
}

// wakeInTurns spreads the news of another hub, since each node connects to that as soon as it hears.
// A whole fleet at once would keep the new hub from answering its peers, and the second of two is needed for a majority.
func wakeInTurns(ctx context.Context, ids []wire.NodeID, wake func(wire.NodeID)) {
	for i, id := range ids {
		if i > 0 && i%toldAtOnce == 0 && !backoff.Sleep(ctx, tellingGap, nil) {
			return
		}
		wake(id)
	}
}

var errNoActive = errors.New("no hub is known to be active")

func (p *Port) handler(isRelayed bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		p.giveWay()
		var err error
		switch route := p.routeOf(r); {
		case route != nil:
			err = p.dispatch(request{w, r, isRelayed}, route)
		case wire.WatchRoute.Matches(r) && !isRelayed:
			err = p.watch(w, r)
		default:
			err = nodeserver.IgnoredError{Cause: errors.New("no such route")}
		}
		if err != nil {
			p.refuse(w, r, err)
		}
	}
}

// dispatch waits out an election, so that the node is served the moment that there is an active hub.
func (p *Port) dispatch(r request, route route) error {
	if served, err := p.serveHere(r, route); served {
		return err
	}
	if !r.isRelayed && wire.BeatRoute.Matches(r.Request) && p.recognise(r.Request, wire.BeatRoute) {
		pinnedtls.AllowBody(r.w, r.Request)
	}
	over := time.NewTimer(electionTime)
	defer over.Stop()
	for ; ; p.giveWay() {
		seated, view := p.seat.Changed(), p.relay.View()
		served, err := p.serveHere(r, route)
		var retry <-chan struct{}
		if !served && !r.isRelayed { // never twice, so that two hubs that each believe in the other make no loop
			if served, retry, err = view.Forward(r.w, r.Request); err != nil {
				err = errors.Join(errNoActive, err)
			}
		}
		if served {
			return err
		}
		if view.Removed {
			return errNoActive
		}
		select {
		case <-seated:
		case <-view.Ended:
		case <-retry:
		case <-over.C:
			return errNoActive
		case <-r.Context().Done():
			return errNoActive
		}
	}
}

func (p *Port) serveHere(r request, route route) (served bool, err error) {
	h, during, leave := p.seat.Enter(r.Context())
	defer leave()
	if h == nil {
		return false, nil
	}
	// The next term waits for this request, so a slow node must not hold it.
	control, cut := http.NewResponseController(r.w), make(chan struct{})
	keep := context.AfterFunc(during, func() {
		defer close(cut)
		_ = errors.Join(control.SetReadDeadline(time.Now()), control.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
	})
	defer func() {
		if !keep() {
			<-cut
		}
	}()
	return true, route(during, h, r)
}

func (p *Port) refuse(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, errNoActive) { // the cluster has logged why
		w.WriteHeader(http.StatusMisdirectedRequest)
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
