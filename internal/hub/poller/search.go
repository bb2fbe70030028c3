package poller

import (
	"context"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"postern/internal/backoff"
	"postern/internal/hub/nodeserver"
	"postern/internal/hub/registry"
	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

// A listening node cannot call. So the hub looks for the ephemeral ones that it has removed, which may only have been cut off.

// searchWidth bounds the connections that wait for dead machines at one time.
const searchWidth = 64

// searchDelay grows with a node's absence, since most are dead for good, and there may be thousands.
func searchDelay(absent time.Duration) time.Duration { return min(absent/4, time.Hour) }

// search asks each such node for a beat, for as long as it may come back.
func (all *pollers) search(server *nodeserver.Server) {
	var due map[wire.NodeID]time.Time
	for backoff.Sleep(all.ctx, wire.PollEvery, nil) {
		due = all.searchOnce(server, due)
	}
}

// searchOnce asks the nodes that are due, and returns when each is due next.
func (all *pollers) searchOnce(server *nodeserver.Server, due map[wire.NodeID]time.Time) map[wire.NodeID]time.Time {
	sought, err := server.Members.LapsedListeners()
	if err != nil {
		all.log.Error("cannot list the ephemeral nodes that may come back", "error", err)
		return due
	}
	next, now := make(map[wire.NodeID]time.Time, len(sought)), time.Now()
	var visits errgroup.Group
	visits.SetLimit(searchWidth)
	for _, lapsed := range sought {
		node := lapsed.Node
		if now.Before(due[node.ID]) {
			next[node.ID] = due[node.ID]
			continue
		}
		next[node.ID] = now.Add(searchDelay(now.Sub(lapsed.At)))
		visits.Go(func() error {
			if err := askBack(all.ctx, server, node); err != nil {
				all.log.Debug("a removed node does not answer", "node", node.Name, "error", wire.Printable(err.Error()))
			}
			return nil
		})
	}
	_ = visits.Wait() // none fails
	return next
}

// askBack polls once, and sends no reply: a node that is readmitted gets a poller of its own.
func askBack(ctx context.Context, server *nodeserver.Server, node *registry.Node) error {
	conn, err := new(ways).dial(ctx, node.Endpoint, node)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, requestTime+wire.TransferTime(wire.MaxBeat))
	defer cancel()
	claim := server.SignPollOfLapsed(node)
	response, err := conn.Post(ctx, wire.PollRoute.Path, &claim, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return pinnedtls.Refusal(response, time.Now())
	}
	in, err := arrival(response, node)
	if err != nil {
		return err
	}
	return server.ReadmitPolled(in)
}
