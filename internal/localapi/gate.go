package localapi

import (
	"context"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"postern/internal/account"
)

// A refused caller keeps its connection just long enough to read the error. These limit the number of such
// connections, and the life of each.
const (
	maxRefused  = 32
	refusedLife = 2 * time.Second
)

// Looking a caller up in a directory such as LDAP can be slow. The accept loop waits for that only briefly.
// maxUndecided limits the lookups that then go on in the background.
const (
	briefWait    = 20 * time.Millisecond
	maxUndecided = 64
)

// gate keeps refused callers from using up the server's descriptors.
type gate struct {
	admit func(Caller) error

	mu        sync.Mutex
	refused   map[net.Conn]*time.Timer
	undecided atomic.Int32
}

type connKey struct{}

// connected runs in the loop that accepts connections.
func (g *gate) connected(ctx context.Context, conn net.Conn) context.Context {
	peer, err := identify(conn)
	named := sync.OnceValues(func() (Caller, error) {
		if err != nil {
			return Caller{}, err
		}
		return Caller{UID: peer.UID, Groups: peer.Groups, Name: account.NameOf(peer.UID)}, nil
	})
	if g.undecided.Load() >= maxUndecided && peer.UID != 0 && peer.UID != os.Geteuid() {
		_ = conn.Close()
	} else {
		g.decide(conn, named)
	}
	ctx = context.WithValue(ctx, connKey{}, conn)
	return context.WithValue(ctx, callerKey{}, named)
}

// decide refuses conn unless its caller is admitted. After briefWait it goes on in the background.
func (g *gate) decide(conn net.Conn, named func() (Caller, error)) {
	decided := make(chan struct{})
	g.undecided.Add(1)
	go func() {
		defer close(decided)
		defer g.undecided.Add(-1)
		if caller, err := named(); err != nil || g.admit(caller) != nil {
			g.refuse(conn)
		}
	}()
	select {
	case <-decided:
	case <-time.After(briefWait):
	}
}

// refuse closes conn soon, whatever its caller sends or fails to read.
func (g *gate) refuse(conn net.Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.refused[conn] != nil:
	case len(g.refused) >= maxRefused:
		_ = conn.Close()
	default:
		g.refused[conn] = time.AfterFunc(refusedLife, func() {
			_ = conn.Close()
			g.changed(conn, http.StateClosed) // the server does not report a connection that it had closed already
		})
	}
}

func (g *gate) changed(conn net.Conn, state http.ConnState) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if timer := g.refused[conn]; timer != nil && state == http.StateClosed {
		timer.Stop()
		delete(g.refused, conn)
	}
}

// guard asks again for each call, since a reload can change the answer.
func (g *gate) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := CallerOf(r.Context())
		if err == nil {
			err = g.admit(caller)
		}
		if err == nil {
			next.ServeHTTP(w, r)
			return
		}
		g.refuse(r.Context().Value(connKey{}).(net.Conn))
		w.Header().Set("Connection", "close")
		Fail(w, err, false)
	})
}
