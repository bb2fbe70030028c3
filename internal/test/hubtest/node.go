package hubtest

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/nodeserver"
	"postern/internal/names"
	"postern/internal/seal"
	"postern/internal/wire"
)

// Node enrols and signs as a node does. It has one target, "file", and writes nothing.
type Node struct {
	ID      wire.NodeID
	Sealing *seal.Identity
	// Report is what its beats say.
	Report wire.Beat
	// Fails has it report each push as failed.
	Fails bool

	hub      *Hub
	key      wire.SigningKey
	sequence wire.Sequence
}

// Token invites a node, with grants on app and common.
func (h *Hub) Token(request api.InviteRequest) wire.Token {
	request.Grants, request.Life = []string{"app", "common"}, time.Hour
	invited, err := h.Invite(Root, request)
	Must(h.t, err)
	token, err := wire.ParseToken(invited.Token)
	Must(h.t, err)
	return token
}

// Spend enrols a node on a host of this name.
func (h *Hub) Spend(token wire.Token, host string) (*Node, error) {
	sealing, err := seal.NewIdentity()
	Must(h.t, err)
	key := wire.NewSigningKey()
	keys := wire.NodeKeys{Signing: key.Public(), Sealing: sealing.Recipient(), Certificate: h.NodeCertificate}
	request, err := wire.Enrollment{Invite: token.Key.Public(), Keys: keys, Host: host}.Sign(token.Key, key)
	Must(h.t, err)
	_, err = h.Enroll(request)
	return &Node{ID: wire.IDOf(key.Public()), Sealing: sealing, hub: h, key: key}, err
}

// AddNode enrols a node whose target has these selectors, and lets it Catch up.
func (h *Hub) AddNode(request api.InviteRequest, selectors ...names.Selector) *Node {
	n, err := h.Spend(h.Token(request), "")
	Must(h.t, err)
	n.Report = wire.Beat{Run: "run", Host: wire.Host{Name: request.Name}}
	if selectors != nil {
		n.Report.Targets = []wire.TargetReport{{Name: "file", Selectors: selectors, Format: "systemd", State: wire.Waiting}}
	}
	n.Catch()
	return n
}

// Arrival is the node's next beat.
func (n *Node) Arrival() nodeserver.Arrival {
	n.Report.Hub = n.hub.Members.PublicKeys()
	body, err := json.Marshal(n.Report)
	Must(n.hub.t, err)
	claim := wire.Sign(n.key, wire.BeatRoute, n.ID, n.sequence.Next(time.Now()), body)
	return nodeserver.Arrival{Claim: claim, Body: bytes.NewReader(body), Length: int64(len(body))}
}

// Beat reports once, and returns the reply without acting on it.
func (n *Node) Beat() (reply wire.Reply) {
	ctx, sent := context.WithCancel(n.hub.t.Context())
	defer sent()
	signed, err := n.hub.Process(ctx, n.Arrival())
	Must(n.hub.t, err)
	if signed.Body == nil {
		return reply
	}
	answer, err := wire.OpenAnswer(signed.Body, n.hub.Members.PublicKeys().Approval, n.ID, n.key.Public())
	Must(n.hub.t, err)
	return answer.Reply
}

// Catch beats until the hub has nothing more for its target. It returns the pushes that it took.
func (n *Node) Catch() (pushes []wire.Push) {
	for range 10 {
		reply := n.Beat()
		if len(reply.Pushes)+len(reply.Notes) == 0 {
			return pushes
		}
		t := &n.Report.Targets[0]
		for _, note := range reply.Notes {
			t.Offered, t.State, t.Reason = note.Stamp, note.State, note.Reason
		}
		for _, push := range reply.Pushes {
			t.Offered, t.State, t.Reason = push.Stamp, wire.Failed, "validate failed"
			if !n.Fails {
				t.Written, t.State, t.Reason = push.Stamp, wire.Current, ""
			}
		}
		pushes = append(pushes, reply.Pushes...)
	}
	n.hub.t.Fatal("the hub keeps sending")
	return nil
}

// Has returns the version of a secret that `who` gives for the node.
func (n *Node) Has(name string) uint64 {
	who, err := n.hub.Who(Root, name)
	Must(n.hub.t, err)
	if i := slices.IndexFunc(who.Targets, func(use api.Use) bool { return use.Node == n.Report.Host.Name }); i >= 0 {
		return who.Targets[i].Version
	}
	return 0
}
