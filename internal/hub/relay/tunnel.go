package relay

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"postern/internal/hub/registry"
	"postern/internal/wire"
)

const nodeHeader = "Postern-Node"

// tunnelTime outlasts any connection that a listening node allows.
var tunnelTime = time.Minute + wire.TransferTime(wire.MaxBody)

// Others names the members through which a node can be polled.
func (r *Relay) Others() (names []string) {
	view := r.View()
	for _, member := range view.Members {
		if member.Name != view.Self {
			names = append(names, member.Name)
		}
	}
	return names
}

// Through returns a transport whose connections the member opens to that node. It cannot read them.
func (r *Relay) Through(member string, node wire.NodeID) *http.Transport {
	transport := transportTo(r.cluster, member)
	dial := transport.DialContext
	// The caller's trace must not see the member answer, and take that for the node.
	transport.DialContext = func(traced context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		defer context.AfterFunc(traced, cancel)()
		return dial(ctx, network, address)
	}
	transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "hub"})
	transport.ProxyConnectHeader = http.Header{nodeHeader: {string(node)}}
	return transport
}

// tunnel leads only to where a node is registered, so that a copy of a member's state is no way into its network.
func (r *Relay) tunnel(w http.ResponseWriter, request *http.Request) {
	node := registry.Stored(r.db, wire.NodeID(request.Header.Get(nodeHeader)))
	if node == nil || !slices.ContainsFunc([]string{node.Endpoint, node.FormerEndpoint}, isAt(request.Host)) {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	ctx, cancel := context.WithTimeout(request.Context(), tunnelTime)
	defer cancel()
	far, err := (&net.Dialer{Timeout: dialTime}).DialContext(ctx, "tcp", request.Host)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	defer near.Close()
	if _, err := io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	pass := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from) // each end notices that the other has gone
		cancel()
	}
	go pass(far, buffered)
	go pass(near, far)
	<-ctx.Done()
}

func isAt(address string) func(endpoint string) bool {
	return func(endpoint string) bool {
		u, err := url.Parse(endpoint)
		return err == nil && u.Host != "" && net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")) == address
	}
}
