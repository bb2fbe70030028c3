package forward

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"time"

	"postern/internal/hub/cluster"
	"postern/internal/localapi"
)

type connKey struct{}

// ServeMembers takes the calls that other members pass on, until ctx ends.
func (rt *Router) ServeMembers(ctx context.Context) error {
	return localapi.Run(ctx, rt.Cluster.Listener(cluster.Commands), &http.Server{
		Handler: http.HandlerFunc(rt.serveMember), IdleTimeout: 5 * time.Minute,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
	})
}

// serveMember never passes a call on again. The member where it was typed finds the active hub.
func (rt *Router) serveMember(w http.ResponseWriter, r *http.Request) {
	conn := r.Context().Value(connKey{}).(*cluster.Conn)
	if !conn.Proved() {
		w.Header().Set("Connection", "close")
		w.WriteHeader(statusNotBegun)
		return
	}
	if r.URL.Path == readyPath {
		w.WriteHeader(rt.readiness(r.Context()))
		return
	}
	c := &call{w: w, r: r, name: localapi.NameOf(r), caller: localapi.Caller{Hub: conn.Peer(), Remote: new(localapi.Remote)}}
	if has(rt.Peers, r) {
		c.end(rt.serveUntied(rt.Peers, c))
		return
	}
	var told forwardedCaller
	err := json.Unmarshal([]byte(r.Header.Get(callerHeader)), &told)
	if err == nil {
		c.caller.UID, c.caller.Name, c.caller.Remote = told.UID, told.Name, &told.Remote
		err = rt.here(c)
	}
	if isNotBegun(err) {
		// Unread, a large request would break the connection, and its outcome would be unknown.
		if err = c.hold(); err == nil {
			w.WriteHeader(statusNotBegun)
		}
	}
	c.end(err)
}

func (rt *Router) readiness(ctx context.Context) (status int) {
	office, _, leave := rt.Enter(ctx)
	defer leave()
	if office == nil || rt.begun.isShut() {
		return statusNotBegun
	}
	return http.StatusNoContent
}
