package cluster

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	"postern/internal/hub/hublink"
	"postern/internal/hub/store"
)

// TLSConfig is for the node port's GetConfigForClient. It returns nil for all but other hubs.
func (c *Cluster) TLSConfig(client *tls.ClientHelloInfo) (*tls.Config, error) {
	id := c.identity.Load()
	switch {
	case !slices.Contains(client.SupportedProtos, Protocol):
		return nil, nil
	case id == nil:
		return nil, errors.New("another hub has connected, but this one is not a member and has invited no hub")
	}
	return id.link.ServerConfig(), nil
}

// ServeConn takes a connection that has agreed on Protocol, and returns when that is closed.
func (c *Cluster) ServeConn(secured *tls.Conn) {
	link, err := hublink.Accept(secured)
	if err != nil {
		return
	}
	defer link.Close()
	conn, err := c.greet(link)
	if err != nil {
		c.config.Log.Debug("refused a hub", "from", link.RemoteAddr().String(), "reason", err)
		return
	}
	trust := func() {
		if stranger, ok := secured.NetConn().(interface{ Trust() bool }); ok {
			stranger.Trust()
		}
	}
	c.track(conn, true)
	defer c.track(conn, false)
	if conn.kind == joinKind {
		c.serveJoin(conn, trust)
		return
	}
	trust()
	switch r := c.replica.Load(); {
	case conn.kind == watchKind:
		c.serveWatch(conn)
		return
	case conn.kind == masterKind:
		c.takeMaster(conn)
		return
	case conn.kind != raftKind:
		c.listener(conn.kind).offer(conn)
	case r == nil:
		return
	default:
		r.ServeConn(conn)
	}
	select {
	case <-conn.Closed():
	case <-c.running.Done():
	}
}

func (c *Cluster) greet(link *hublink.Conn) (*Conn, error) {
	_ = link.SetDeadline(time.Now().Add(greetingTime))
	defer link.SetDeadline(time.Time{}) //nolint:errcheck // the next use fails too
	var asked hello
	if err := link.Receive(&asked); err != nil {
		return nil, err
	}
	conn, members := &Conn{Conn: link, c: c, kind: asked.Kind, proof: asked.Proof}, c.roster.Load()
	if m := members.withKey(link.Key); m != nil {
		conn.name = m.Name
	}
	answer := welcome{Format: store.Format, Removal: members.removalOf(link.Key)}
	switch {
	case c.running.Err() != nil:
		answer.Refusal = errStopping.Error()
	case answer.Removal != nil:
		answer.Refusal = "this hub has been removed"
		answer.Successions, _ = c.Keys.Successions() // without them, a hub with an old key only waits for another's word
	case asked.Kind == joinKind:
	case c.replica.Load() == nil || !c.knows(link.Key):
		answer.Refusal = "they are not members of one fleet"
	case !slices.Contains([]Kind{Commands, Relay, raftKind, watchKind, masterKind}, asked.Kind):
		answer.Refusal = fmt.Sprintf("it knows no stream of kind %.40q", asked.Kind)
	default:
		answer.Proof = link.Prove(c.Keys.MACs(hublink.ProofLabel))
		if asked.Kind.needsProof() && !conn.Proved() {
			answer.Refusal = "the master key is not proved"
		}
	}
	if err := link.Send(answer); err != nil || answer.Refusal == "" {
		return conn, err
	}
	return nil, errors.New(answer.Refusal)
}
