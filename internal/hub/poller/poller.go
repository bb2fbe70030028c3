// Package poller is the hub's side of listen mode: a goroutine for each
// listening node, so that a dead one delays no other.
package poller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/nodeserver"
	"postern/internal/hub/registry"
	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

const (
	// requestTime is for one request and its answer, bodies aside.
	requestTime = 5 * time.Second
	// roundTime is how long a connection is used for new requests. The node closes it at 10 s.
	roundTime = 3 * time.Second
	// setupTime is how long after enrolling a node is expected to start at any moment.
	setupTime = 30 * time.Minute
)

var (
	afterFailure = backoff.Policy{First: 100 * time.Millisecond, Most: wire.PollEvery}
	duringSetup  = backoff.Policy{First: 100 * time.Millisecond, Most: time.Second}
	forNotice    = backoff.Policy{First: 250 * time.Millisecond, Most: time.Hour}
)

// Run polls every listening node until ctx ends. members may be nil.
func Run(ctx context.Context, server *nodeserver.Server, members Members, log *slog.Logger) error {
	all := &pollers{ctx: ctx, members: members, log: log}
	server.StartPollers(all)
	all.search(server)
	server.StartPollers(nil)
	all.running.Wait()
	return nil
}

type pollers struct {
	ctx     context.Context
	members Members
	log     *slog.Logger
	running sync.WaitGroup
}

func (all *pollers) Poll(l *nodeserver.Listener) {
	all.running.Go(func() { (&poller{Listener: l, ways: ways{members: all.members}, log: all.log}).run(all.ctx) })
}

func (all *pollers) Watch(l *nodeserver.CloneProbe) {
	all.running.Go(func() { watchFormer(all.ctx, l, &ways{members: all.members}, all.log) })
}

type poller struct {
	*nodeserver.Listener
	ways ways
	log  *slog.Logger
	// renewing says that the last reply changed keys, so one failure is no news.
	renewing bool
}

func (p *poller) run(ctx context.Context) {
	for failures := 0; ; {
		p.GiveWay()
		p.Wake.Lower()
		node := p.Node()
		if node == nil {
			return
		}
		again, err := p.visit(ctx, node)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errOvertake) {
			continue
		}
		if err != nil && p.renewing {
			p.renewing = false
			backoff.Sleep(ctx, afterFailure.First, nil)
			continue
		}
		everSeen := p.Polled(err)
		delay := wire.PollEvery
		if err == nil {
			if failures > 0 && node.Active() { // a revoked one may not have been asked
				p.log.Info("the node answers again", "node", node.Name)
			}
			if failures = 0; again {
				continue
			}
		} else {
			if failures++; failures == 1 {
				p.log.Warn("cannot poll, and will keep trying", "node", node.Name, "endpoint", node.Endpoint, "error", wire.Printable(err.Error()))
			}
			delay = retryPolicy(node, everSeen).After(failures)
		}
		if !backoff.Sleep(ctx, delay, p.Wake) {
			return
		}
	}
}

func retryPolicy(node *registry.Node, everSeen bool) backoff.Policy {
	switch {
	case !node.Active():
		return forNotice
	case !everSeen && time.Since(node.Enrolled) < setupTime:
		return duringSetup
	}
	return afterFailure
}

// visit is one connection. again says that there is more to do at once.
func (p *poller) visit(ctx context.Context, node *registry.Node) (again bool, err error) {
	var notice []byte
	if !node.Active() {
		if notice, err = p.Notice(ctx, node); notice == nil {
			return false, err
		}
	}
	conn, err := p.ways.dial(ctx, node.Endpoint, node)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	defer p.TakeTurn()()
	if notice == nil {
		return p.round(ctx, conn, node)
	}
	if err := p.act(ctx, conn, notice); err != nil {
		return false, err
	}
	return true, p.Notified()
}

// round polls and acts until the node is idle.
func (p *poller) round(ctx context.Context, conn *pinnedtls.Conn, node *registry.Node) (again bool, err error) {
	for started, held := time.Now(), false; time.Since(started) < roundTime; held = true {
		answer, err := p.exchange(ctx, conn, node, held)
		switch {
		case errors.Is(err, errWoken), answer.Revoked:
			return true, nil
		case err != nil, answer.Body == nil && !answer.Busy:
			return false, err
		}
	}
	return true, nil
}

// exchange is one poll, and the act that it leads to.
func (p *poller) exchange(ctx context.Context, conn *pinnedtls.Conn, node *registry.Node, held bool) (nodeserver.Answer, error) {
	ctx, sent := context.WithCancel(ctx)
	defer sent()
	answer, err := p.poll(ctx, conn, node, held)
	if err == nil && answer.Body != nil && !answer.Revoked {
		err = p.act(ctx, conn, answer.Body)
	}
	if err == nil {
		p.renewing = answer.Renews
	}
	return answer, err
}

var (
	errWoken    = errors.New("there is new work for the node")
	errOvertake = errors.New("the node's mark may be ahead of this hub's clock")
)

// poll asks for a beat. A busy node holds every poll but a connection's first,
// so such a poll is given up for a new connection when work comes.
func (p *poller) poll(exchange context.Context, conn *pinnedtls.Conn, node *registry.Node, held bool) (nodeserver.Answer, error) {
	ctx, cancel := context.WithCancelCause(exchange)
	defer cancel(nil)
	deadline := time.AfterFunc(requestTime, func() { cancel(errors.New("it did not answer in time")) })
	defer deadline.Stop()
	answered := make(chan struct{})
	var watcher sync.WaitGroup
	if held {
		watcher.Go(func() {
			select {
			case <-p.Wake:
				cancel(errWoken)
			case <-answered:
			}
		})
	}
	claim := p.Sign(wire.PollRoute, nil)
	response, err := conn.Post(ctx, wire.PollRoute.Path, &claim, nil)
	close(answered)
	watcher.Wait()
	if err == nil {
		defer response.Body.Close()
	}
	if cause := context.Cause(ctx); cause != nil {
		return nodeserver.Answer{}, cause
	}
	if err != nil {
		return nodeserver.Answer{}, err
	}
	if response.StatusCode != http.StatusOK {
		return nodeserver.Answer{}, p.refusal(response)
	}
	p.Accepted()
	in, err := arrival(response, node)
	if err != nil {
		return nodeserver.Answer{}, err
	}
	deadline.Reset(requestTime + wire.TransferTime(min(response.ContentLength, wire.MaxBeat)))
	p.Wake.Lower() // Process sees all that has happened so far
	return p.Process(exchange, in)
}

func arrival(response *http.Response, from *registry.Node) (nodeserver.Arrival, error) {
	claim, err := wire.ParseClaim(response.Header)
	return nodeserver.Arrival{Claim: claim, Body: response.Body, Length: response.ContentLength, Polled: from.ID}, err
}

func (p *poller) act(ctx context.Context, conn *pinnedtls.Conn, answer []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTime+wire.TransferTime(int64(len(answer))))
	defer cancel()
	claim := p.Sign(wire.ActRoute, answer)
	response, err := conn.Post(ctx, wire.ActRoute.Path, &claim, answer)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent {
		return fmt.Errorf("it did not take the reply: %w", p.refusal(response))
	}
	return nil
}

func (p *poller) refusal(response *http.Response) error {
	if response.StatusCode == http.StatusUnauthorized {
		p.Refusals++
		if nodeTime, err := http.ParseTime(response.Header.Get("Date")); err == nil && p.Overtake(nodeTime) {
			return errOvertake
		}
	}
	return pinnedtls.Refusal(response, time.Now())
}
