// Package relay lets a node that has a way to only one hub work while that hub is a standby.
// It passes a dialling node's requests on to the active hub, and the active hub's polls on to a
// listening node. It needs no key of the vault: beats and replies are signed from end to end.
package relay

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Cluster is this hub's view of the others, and its streams to them.
type Cluster interface {
	Roster() Roster
	// Changed is closed when the Roster may have changed.
	Changed() <-chan struct{}
	Dial(ctx context.Context, member string) (net.Conn, error)
	// Listener has the streams that members have dialled.
	Listener() net.Listener
}

// Roster is zero on a hub that is alone.
type Roster struct {
	// Self and Active are names. Active is empty while none is known.
	Self, Active string
	Term         uint64
	Members      []Member
	// Removed is a hub that has been taken out of the members, and has no election to wait for.
	Removed bool
}

// Member is a hub, and its address for nodes.
type Member struct{ Name, URL string }

// URLs are the members' addresses, sorted.
func (r Roster) URLs() (urls []string) {
	for _, member := range r.Members {
		if member.URL != "" {
			urls = append(urls, member.URL)
		}
	}
	slices.Sort(urls)
	return slices.Compact(urls)
}

// Hint is the active hub as a node is told of it.
func (r Roster) Hint() wire.Active { return wire.Active{Term: r.Term, URL: r.urlOf(r.Active)} }

// OwnURL is this member's address for nodes.
func (r Roster) OwnURL() string { return r.urlOf(r.Self) }

func (r Roster) urlOf(name string) string {
	if i := slices.IndexFunc(r.Members, func(m Member) bool { return m.Name == name }); i >= 0 {
		return r.Members[i].URL
	}
	return ""
}

// View is a Roster for as long as it holds. The cluster has news every second, and thousands of requests wait on this.
type View struct {
	Roster
	// Ended is closed when the next View has taken its place.
	Ended chan struct{}

	// upstream is nil unless another hub is active.
	upstream *upstream
}

// Relay is safe for concurrent use.
type Relay struct {
	cluster Cluster
	db      *store.DB
	view    atomic.Pointer[View]
}

// New returns a Relay that follows the cluster once it runs.
func New(cluster Cluster, db *store.DB) *Relay {
	r := &Relay{cluster: cluster, db: db}
	r.view.Store(&View{Ended: make(chan struct{})})
	r.refresh()
	return r
}

// View returns the present one.
func (r *Relay) View() *View { return r.view.Load() }

// Follow keeps the View up to date until ctx ends.
func (r *Relay) Follow(ctx context.Context) error {
	defer func() { r.View().upstream.close() }()
	for {
		changed := r.cluster.Changed()
		r.refresh()
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

func (r *Relay) refresh() {
	before, now := r.View(), r.cluster.Roster()
	isSameTerm := before.Self == now.Self && before.Active == now.Active && before.Term == now.Term
	if isSameTerm && before.Removed == now.Removed && slices.Equal(before.Members, now.Members) {
		return
	}
	next := &View{Roster: now, Ended: make(chan struct{}), upstream: before.upstream}
	if !isSameTerm {
		defer before.upstream.close()
		next.upstream = nil
		if now.Active != "" && now.Active != now.Self {
			next.upstream = newUpstream(r.cluster, now.Active)
		}
	}
	r.view.Store(next)
	close(before.Ended)
}

// Serve takes what the other members pass on, until ctx ends. nodes is given the requests of dialling nodes.
func (r *Relay) Serve(ctx context.Context, nodes http.Handler, errorLog *log.Logger) error {
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if request.Method == http.MethodConnect {
				r.tunnel(w, request)
				return
			}
			request.RemoteAddr = wire.Printable(request.Header.Get(sourceHeader))
			nodes.ServeHTTP(w, request)
		}),
		Protocols: new(http.Protocols), HTTP2: linkSettings(),
		ReadHeaderTimeout: dialTime, IdleTimeout: time.Minute, ErrorLog: errorLog,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true) // the stream is encrypted already
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := server.Serve(plainListener{r.cluster.Listener()})
	if ctx.Err() != nil || errors.Is(err, net.ErrClosed) {
		<-ctx.Done()
		return nil
	}
	return err
}

// plainListener hides a stream's TLS, on which net/http would expect HTTP/2 to have been agreed.
type plainListener struct{ net.Listener }

type plainConn struct{ net.Conn }

func (l plainListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return plainConn{conn}, err
}
