package poller

import (
	"context"
	"net/http"
	"slices"
	"time"

	"postern/internal/hub/registry"
	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

// Members lead to a node that admits, or can be reached from, only some hubs.
type Members interface {
	Others() []string
	Through(member string, node wire.NodeID) *http.Transport
}

const (
	// direct stands for this hub among the members' names.
	direct = ""
	// detourTime is how long a way through a member is kept before the direct one is tried first again.
	detourTime = 10 * time.Minute
)

// ways remembers how one address was last reached.
type ways struct {
	members Members
	last    string
	since   time.Time
}

// dial returns the direct way's error if none works.
func (w *ways) dial(ctx context.Context, endpoint string, node *registry.Node) (*pinnedtls.Conn, error) {
	order := []string{direct}
	if w.members != nil {
		order = append(order, w.members.Others()...)
	}
	i := slices.Index(order, w.last)
	isDetour := i > 0 && time.Since(w.since) < detourTime
	if isDetour {
		order[0], order[i] = order[i], order[0]
	}
	conn, way, failures := pinnedtls.DialFirst(ctx, len(order), func(ctx context.Context, way int) (*pinnedtls.Conn, error) {
		transport := new(http.Transport)
		if order[way] != direct {
			transport = w.members.Through(order[way], node.ID)
		}
		return pinnedtls.DialOver(ctx, transport, endpoint, node.Keys.Certificate, pinnedtls.HTTP1, node.Next.Certificate)
	})
	if failures != nil {
		return nil, failures[slices.Index(order, direct)]
	}
	if w.last = order[way]; !isDetour {
		w.since = time.Now()
	}
	return conn, nil
}
