package dial

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"postern/internal/node/proxy"
	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

// member is a Conn to what may be one of several hubs.
type member interface {
	Conn
	// Active is the hub that the last answer named, and whether a standby passed that answer on.
	Active() (active wire.Active, relayed bool)
	// Watch returns the active hub once that is not the one in body, or zero after a while.
	Watch(ctx context.Context, claim wire.Claim, body []byte) (wire.Active, error)
}

type httpsConn struct {
	*pinnedtls.Conn
	active  atomic.Pointer[wire.Active]
	relayed atomic.Bool
}

// HTTPS connects by routes, or directly if that is nil.
func HTTPS(routes *proxy.Routes) Connector {
	return func(ctx context.Context, hubURL string, certificate wire.Digest) (Conn, error) {
		conn, err := routes.Dial(ctx, hubURL, certificate, pinnedtls.HTTP2)
		return &httpsConn{Conn: conn}, err
	}
}

func (c *httpsConn) Send(ctx context.Context, claim wire.Claim, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*wire.MaxBeatWait+wire.TransferTime(wire.MaxBody))
	defer cancel()
	response, err := c.Post(ctx, wire.BeatRoute.Path, &claim, body)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if active := wire.ParseActive(response.Header.Get(wire.ActiveHeader)); active.URL != "" {
		c.active.Store(&active)
		c.relayed.Store(response.Header.Get(wire.RelayedHeader) != "")
	}
	switch response.StatusCode {
	case http.StatusNoContent:
		return nil, nil
	case http.StatusOK, http.StatusGone:
		return wire.ReadBounded(response.Body, response.ContentLength, wire.MaxBody)
	}
	return nil, pinnedtls.Refusal(response, time.Now())
}

func (c *httpsConn) Active() (wire.Active, bool) {
	if active := c.active.Load(); active != nil {
		return *active, c.relayed.Load()
	}
	return wire.Active{}, false
}

func (c *httpsConn) Watch(ctx context.Context, claim wire.Claim, body []byte) (wire.Active, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*wire.MaxBeatWait)
	defer cancel()
	response, err := c.Post(ctx, wire.WatchRoute.Path, &claim, body)
	if err != nil {
		return wire.Active{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent {
		return wire.Active{}, pinnedtls.Refusal(response, time.Now())
	}
	return wire.ParseActive(response.Header.Get(wire.ActiveHeader)), nil
}
