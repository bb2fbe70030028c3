package poller

import (
	"context"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub"
	"postern/internal/hub/registry"
	"postern/internal/link"
	"postern/internal/wire"
)

// formerTime is how long an address that a node has left may be silent before
// it is forgotten. A machine is often shut down while its disk is copied.
const formerTime = time.Hour

// watchFormer polls an address that a node has left, for as long as another
// process answers there with its keys. A copy that announces its own address
// would otherwise take the original's place, and leave it stale unnoticed.
func watchFormer(ctx context.Context, l *hub.Lookout, former *registry.Node) {
	heard := time.Now()
	for looks := 1; time.Since(heard) < formerTime && backoff.Sleep(ctx, afterFailure.After(looks), nil); looks++ {
		if another, err := look(ctx, l, former); another {
			heard = time.Now()
		} else if err == nil {
			return
		}
	}
}

func look(ctx context.Context, l *hub.Lookout, former *registry.Node) (another bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTime)
	defer cancel()
	conn, err := link.Dial(ctx, former.Endpoint, former.Keys.Certificate, link.HTTP1)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	response, err := conn.Post(ctx, wire.PollRoute.Path, new(l.Sign()), nil)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	in, err := arrival(response, former)
	if err != nil {
		return false, err
	}
	return l.Sighted(in)
}
