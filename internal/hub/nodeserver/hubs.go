package nodeserver

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"slices"

	"postern/internal/wire"
)

// hubsFor returns what a reply to beat says of the hubs, which is nothing to a node that has only ever had one.
// isNews says that this alone is worth a reply.
func (srv *Server) hubsFor(beat *wire.Beat) (hubs *wire.Hubs, isNews bool) {
	if beat.Hubs == nil {
		return nil, false
	}
	now := srv.Members.Hubs()
	if !now.Several() && beat.Hubs.Equal(wire.Hubs{}) {
		return nil, false
	}
	return new(now), !now.Equal(*beat.Hubs)
}

const whyRefusedByTerm = "it has heard from a later hub, which was recovered or restored, and takes nothing from these. " +
	"If that hub is gone for good, run `postern-node reset-mark` on the node"

// ShutOut names the listening nodes whose hub_addresses admit no address of the member at hubURL. The active hub
// can still poll them through a member that they admit. A node that has not said whom it admits is not named.
func (srv *Server) ShutOut(ctx context.Context, hubURL string) (names []string) {
	var sources []netip.Addr
	for _, node := range srv.Registry.Nodes() {
		if !node.Active() || node.Endpoint == "" {
			continue
		}
		s := srv.session(node.ID)
		s.mu.Lock()
		admits := s.admits
		s.mu.Unlock()
		if len(admits) == 0 {
			continue
		}
		if sources == nil {
			if sources = lookUp(ctx, hubURL); sources == nil {
				return nil
			}
		}
		isAdmitted := func(source netip.Addr) bool {
			return slices.ContainsFunc(admits, func(network netip.Prefix) bool { return network.Contains(source.Unmap()) })
		}
		if !slices.ContainsFunc(sources, isAdmitted) {
			names = append(names, node.Name)
		}
	}
	return names
}

// lookUp gives nothing for a name that does not resolve, for which no node is to blame.
func lookUp(ctx context.Context, hubURL string) []netip.Addr {
	hub, err := url.Parse(hubURL)
	if err != nil {
		return nil
	}
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", hub.Hostname())
	return addresses
}
