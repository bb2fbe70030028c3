package cluster

import (
	"context"
	"errors"
	"net"
	"time"

	"postern/internal/api"
	"postern/internal/hub/hublink"
	"postern/internal/hub/replica"
	"postern/internal/hub/vault"
	"postern/internal/wire"
)

// Protocol tells hubs from nodes on the node port, in ALPN.
const Protocol = hublink.Protocol

// Kind is what a stream between two hubs is for.
type Kind string

// The kinds. A Relay needs only members at both ends, and Commands the master key too.
const (
	Commands Kind = "commands"
	Relay    Kind = "relay"

	raftKind   Kind = "raft"
	watchKind  Kind = "watch"
	masterKind Kind = "master-key"
	joinKind   Kind = "join"
)

func (k Kind) needsProof() bool { return k == Commands || k == masterKind }

// greetingTime is for connecting, and the hello and its answer.
const greetingTime = 3 * time.Second

// hello opens a stream, and welcome answers it.
type hello struct {
	Kind  Kind   `json:"kind"`
	Proof []byte `json:"proof,omitempty"`
}

type welcome struct {
	Refusal string `json:"refusal,omitempty"`
	Proof   []byte `json:"proof,omitempty"`
	Format  int    `json:"format"`
	// Removal is for a hub that is no member any more. Successions let it tell why it cannot check that.
	Removal     *removal           `json:"removal,omitempty"`
	Successions []vault.Succession `json:"successions,omitempty"`
}

// ErrUnproved is another hub that is locked, or has another master key.
var ErrUnproved = errors.New("the other hub is locked")

// refusedError is a hub that answers, and will not have the stream.
type refusedError struct{ welcome }

func (e refusedError) Error() string { return "it refuses this hub: " + wire.Printable(e.Refusal) }

// Conn is a stream to another member.
type Conn struct {
	*hublink.Conn
	c      *Cluster
	kind   Kind
	name   string
	proof  []byte
	format int
}

// Peer is the other hub's name.
func (conn *Conn) Peer() string { return conn.name }

// Proved reports whether the other hub is still a member, and has proved the master key that this one has now.
func (conn *Conn) Proved() bool {
	return conn.c.knows(conn.Key) && conn.Check(conn.c.Keys.MACs(hublink.ProofLabel), conn.proof)
}

// Dial opens a stream to the named member's Listener.
func (c *Cluster) Dial(ctx context.Context, name string, kind Kind) (*Conn, error) {
	to := c.roster.Load().named(name)
	switch {
	case c.removed():
		return nil, ErrRemoved
	case to == nil:
		return nil, errNoSuchHub(name)
	}
	return c.dial(ctx, *to, kind)
}

func (c *Cluster) dialReplica(ctx context.Context, p replica.Peer) (net.Conn, int, error) {
	to := record{Member: Member{Address: p.Address}}
	if err := to.Key.UnmarshalText([]byte(p.ID)); err != nil {
		return nil, 0, err
	}
	conn, err := c.dial(ctx, to, raftKind)
	if err != nil {
		return nil, 0, err
	}
	return conn, conn.format, nil
}

// connect only shakes hands.
func (c *Cluster) connect(ctx context.Context, address string, key wire.VerifyKey) (*hublink.Conn, error) {
	dial := c.config.Dial
	if dial == nil {
		dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	raw, err := dial(ctx, address)
	if err != nil {
		return nil, err
	}
	return c.identity.Load().link.Connect(ctx, raw, key)
}

func (c *Cluster) dial(ctx context.Context, to record, kind Kind) (*Conn, error) {
	if kind.needsProof() && !c.Keys.Unlocked() {
		return nil, api.ErrLocked
	}
	ctx, cancel := context.WithTimeout(ctx, greetingTime)
	defer cancel()
	link, err := c.connect(ctx, to.Address, to.Key)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = link.Close() })
	var answer welcome
	if err = link.Send(hello{kind, link.Prove(c.Keys.MACs(hublink.ProofLabel))}); err == nil {
		err = link.Receive(&answer)
	}
	conn := &Conn{link, c, kind, to.Name, answer.Proof, answer.Format}
	switch {
	case !keep():
		err = ctx.Err()
	case err != nil:
	case kind.needsProof() && !conn.Proved():
		err = ErrUnproved
	case answer.Refusal != "":
		err = refusedError{answer}
	}
	if err != nil {
		_ = link.Close()
		return nil, err
	}
	return conn, nil
}
