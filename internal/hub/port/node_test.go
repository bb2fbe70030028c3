package port_test

import (
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"sync"
	"testing"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/names"
	"postern/internal/node"
	"postern/internal/node/attempts"
	"postern/internal/node/dial"
	"postern/internal/node/identity"
	nodelisten "postern/internal/node/listen"
	"postern/internal/node/probe"
	"postern/internal/node/sources"
	ht "postern/internal/test/hubtest"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// testNode is a real agent with one target, of which it keeps only the stamp.
type testNode struct {
	*node.Agent
	t     *testing.T
	state *durable.Dir

	mu     sync.Mutex
	report wire.TargetReport
}

// enrol does so at the hub of this name. endpoint is empty for a node that dials.
func (ms *members) enrol(at, endpoint string) *testNode {
	t := ms.t
	state, err := durable.OpenState(durable.OS{}, filepath.Join(t.TempDir(), "state"))
	ht.Must(t, err)
	token := ms.Token(api.InviteRequest{Name: "web1", HubURL: ms.all[at].url})
	_, _, err = identity.Enroll(t.Context(), state, identity.EnrollOptions{Token: token, Endpoint: endpoint})
	ht.Must(t, err)
	id, err := identity.Load(state)
	ht.Must(t, err)
	t.Cleanup(func() { ht.Must(t, id.Close(), state.Close()) })
	n := &testNode{t: t, state: state, report: wire.TargetReport{Name: "env", Selectors: []names.Selector{"app/*"}, State: wire.Waiting}}
	news := backoff.NewSignal()
	parts := node.Parts{Files: n, Checks: attempts.New(t.Context(), id, probe.Allowlist{}, news), Sources: sources.New(id, nil, news)}
	n.Agent = node.NewAgent(id, parts, news, endpoint, quiet)
	return n
}

func (n *testNode) dial(connect dial.Connector) {
	background(n.t, func(ctx context.Context) error { return dial.RunOver(ctx, connect, n.Agent, n.Identity.Hub.URL) })
}

// addListening starts a node that takes the connections which admit passes.
func (ms *members) addListening(at string, prepare func(*testNode), admit func(netip.Addr) bool) *testNode {
	listener := listen(ms.t)
	n := ms.enrol(at, "https://"+listener.Addr().String())
	prepare(n)
	background(ms.t, func(ctx context.Context) error { return nodelisten.Serve(ctx, listener, n.Agent, admit) })
	return n
}

func (n *testNode) Report(beat *wire.Beat) {
	n.mu.Lock()
	defer n.mu.Unlock()
	beat.Targets = []wire.TargetReport{n.report}
}

func (n *testNode) Offer(reply *wire.Reply) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, note := range reply.Notes {
		n.report.Offered, n.report.State = note.Stamp, note.State
	}
	for _, push := range reply.Pushes {
		n.report.Offered, n.report.Written, n.report.State = push.Stamp, push.Stamp, wire.Current
	}
}

func (*testNode) Working() bool  { return false }
func (*testNode) Retry([]string) {}

func (n *testNode) revision() uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.report.Written.Revision
}

// deliver stores a new value, and waits until the node has it.
func (ms *members) deliver(n *testNode) {
	ms.t.Helper()
	revision := ms.Store(fmt.Sprint("app/KEY=after ", n.revision())).Revision
	ms.await("the value", func() bool { return n.revision() == revision })
}

func (ms *members) await(what string, has func() bool) {
	ms.t.Helper()
	testfleet.Eventually(ms.t, func() error {
		if !has() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
}
