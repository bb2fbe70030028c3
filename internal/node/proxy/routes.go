package proxy

import (
	"context"
	"sync"

	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

// Routes reaches each of several hubs as a Setting says, since NO_PROXY may cover only some.
// Nil Routes connect directly.
type Routes struct {
	setting Setting

	mu sync.Mutex
	// proxy is shared by all hubs, so that they do not each try a password that it has refused.
	proxy *Proxy
}

// Routes reads nothing yet, so a malformed HTTPS_PROXY fails only a connection.
func (s Setting) Routes() *Routes { return &Routes{setting: s} }

// To returns the proxy that leads to hubURL, or nil for a direct connection.
func (r *Routes) To(hubURL string) (*Proxy, error) {
	if r == nil {
		return nil, nil
	}
	via, err := r.setting.ProxyTo(hubURL)
	if via == nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.proxy == nil {
		r.proxy = via
	}
	return r.proxy, nil
}

// Dial is [Proxy.Dial] by the route to hubURL.
func (r *Routes) Dial(
	ctx context.Context, hubURL string, pin wire.Digest, protocol pinnedtls.Protocol,
) (*pinnedtls.Conn, error) {
	via, err := r.To(hubURL)
	if err != nil {
		return nil, err
	}
	return via.Dial(ctx, hubURL, pin, protocol)
}
