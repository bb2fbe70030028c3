package poller

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/nodeserver"
	"postern/internal/hub/registry"
	"postern/internal/wire"
)

// formerTime is how long an address that a node has left may be silent before
// it is forgotten. A machine is often shut down while its disk is copied.
const formerTime = time.Hour

// watchFormer polls an address that a node has left, for as long as another
// process answers there with its keys. A copy that announces its own address
// would otherwise take the original's place, and leave it stale unnoticed.
func watchFormer(ctx context.Context, l *nodeserver.CloneProbe, way *ways, log *slog.Logger) {
	var watched string
	var heard time.Time
	for looks := 1; backoff.Sleep(ctx, afterFailure.After(looks), l.Wake); looks++ {
		node := l.Node()
		if node == nil {
			return
		}
		if node.FormerEndpoint != watched {
			watched, heard, looks = node.FormerEndpoint, time.Now(), 1
		}
		if another, err := look(ctx, l, way, node); another {
			heard = time.Now()
		} else if err == nil || time.Since(heard) > formerTime {
			if err := l.Forget(watched); err != nil {
				log.Error("cannot forget a former address", "node", node.Name, "error", err)
			}
		}
	}
}

func look(ctx context.Context, l *nodeserver.CloneProbe, way *ways, node *registry.Node) (another bool, err error) {
	conn, err := way.dial(ctx, node.FormerEndpoint, node)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	defer l.TakeTurn()()
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	conn.Header = http.Header{wire.FormerHeader: {"1"}}
	response, err := conn.Post(ctx, wire.PollRoute.Path, new(l.Sign(wire.PollRoute, nil)), nil)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	in, err := arrival(response, node)
	if err != nil {
		return false, err
	}
	return l.Observe(in)
}
