package forward

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"

	"postern/internal/hub/cluster"
	"postern/internal/localapi"
)

const maxIdleLinks = 64

// link is a connection on which both members have proved the master key. It carries one call at a time.
type link struct {
	conn *cluster.Conn
	http *http.ClientConn
}

func (l *link) roundTrip(ctx context.Context, method, path string, header http.Header, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://postern"+path, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	return l.http.RoundTrip(request)
}

// links keeps connections for the next call. http.Transport cannot, since it has
// no way to ask before each call whether the other end is still to be trusted.
type links struct {
	mu   sync.Mutex
	idle []*link
}

func (ls *links) get(ctx context.Context, c *cluster.Cluster, member string) (*link, error) {
	for l := ls.pop(); l != nil; l = ls.pop() {
		if l.conn.Peer() == member && l.conn.Proved() && l.http.Err() == nil {
			return l, nil
		}
		_ = l.http.Close()
	}
	conn, err := c.Dial(ctx, member, cluster.Commands)
	if err != nil {
		return nil, err
	}
	transport := http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }, DisableCompression: true,
	}
	client, err := transport.NewClientConn(ctx, "http", "postern:80")
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return &link{conn, client}, nil
}

func (ls *links) pop() (l *link) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if last := len(ls.idle) - 1; last >= 0 {
		l, ls.idle = ls.idle[last], slices.Delete(ls.idle, last, last+1)
	}
	return l
}

func (ls *links) release(l *link, isSound bool) {
	ls.mu.Lock()
	keep := isSound && len(ls.idle) < maxIdleLinks
	if keep {
		ls.idle = append(ls.idle, l)
	}
	ls.mu.Unlock()
	if !keep {
		_ = l.http.Close()
	}
}

// Ask makes one of the calls in another member's Router.Peers.
func Ask[Request, Result any](
	ctx context.Context, c *cluster.Cluster, member string, call localapi.Call[Request, Result], request Request,
) (Result, error) {
	client := localapi.NewClient(func(context.Context) (net.Conn, error) { return c.Dial(ctx, member, cluster.Commands) })
	defer client.Close()
	return call.Do(ctx, client, request)
}
