package daemon

import (
	"context"
	"net"

	"postern/internal/hub/cluster"
	"postern/internal/hub/relay"
)

// relayCluster is the cluster as a relay.Cluster.
type relayCluster struct{ *cluster.Cluster }

func (c relayCluster) Roster() relay.Roster {
	status := c.Status()
	if !status.Several || status.Removed {
		return relay.Roster{Removed: status.Removed}
	}
	roster := relay.Roster{Self: status.Name, Active: status.Active, Term: status.Term}
	for _, m := range c.Members() {
		roster.Members = append(roster.Members, relay.Member{Name: m.Name, URL: m.URL})
	}
	return roster
}

func (c relayCluster) Dial(ctx context.Context, member string) (net.Conn, error) {
	conn, err := c.Cluster.Dial(ctx, member, cluster.Relay)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (c relayCluster) Listener() net.Listener { return c.Cluster.Listener(cluster.Relay) }
