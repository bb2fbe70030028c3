package port_test

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/relay"
	"postern/internal/node/dial"
	"postern/internal/node/identity"
	"postern/internal/pinnedtls"
	ht "postern/internal/test/hubtest"
	"postern/internal/wire"
)

func anyone(netip.Addr) bool { return true }

func TestADiallingNodeLearnsTheHubsAndFollowsTheActiveOne(t *testing.T) {
	t.Parallel()
	ms := startMembers(t, "a", "b", "c")
	n := ms.enrol("b", "")
	n.dial(dial.HTTPS(nil))
	for _, name := range []string{"a", "c", "b"} {
		if name == "b" {
			ms.all["c"].stop()
		}
		ms.elect(name)
		ms.deliver(n)
		ms.await("a direct connection", func() bool { return n.Contact().URL == ms.all[name].url && n.Contact().RelaysTo == "" })
		if stored := identity.ReadHubs(n.state.Path("")); stored.Term.Number != ms.Term() || len(stored.Addresses) != 3 {
			t.Errorf("in term %d the node has stored %+v", ms.Term(), stored)
		}
	}
	ms.announce(func(r *relay.Roster) { r.Members = r.Members[:2] })
	ms.await("the shorter list", func() bool { return len(n.Identity.Hubs().Addresses) == 2 })
	if link, _ := ms.Fleet.Last(n.Identity.ID); link.IsCloned(time.Now()) {
		t.Error("the node is taken for cloned")
	}
}

func TestANodeThatReachesOneHubIsServedWhicheverIsActive(t *testing.T) {
	t.Parallel()
	ms := startMembers(t, "a", "b", "c")
	n := ms.enrol("b", "")
	ctx, hangUp := context.WithCancel(t.Context())
	onlyB := func(ctx context.Context, url string, pin wire.Digest) (dial.Conn, error) {
		if url != ms.all["b"].url {
			<-ctx.Done() // a firewall that drops
			return nil, ctx.Err()
		}
		return dial.HTTPS(nil)(ctx, url, pin)
	}
	background(t, func(context.Context) error { return dial.RunOver(ctx, onlyB, n.Agent, n.Identity.Hub.URL) })
	for _, name := range []string{"c", "b", "a"} {
		ms.elect(name)
		ms.deliver(n)
	}
	ms.await("the relay in status", func() bool { return n.Contact().RelaysTo == ms.all["a"].url })
	time.Sleep(100 * time.Millisecond) // for the next beat to be held
	hangUp()
	ms.await("the node to be offline", func() bool { return !ms.Fleet.Online(n.Identity.ID) })
}

func TestAWatchTakesANodeOffAHubThatHasGoneSilent(t *testing.T) {
	t.Parallel()
	ms := startMembers(t, "a", "b", "c")
	n := ms.enrol("a", "")
	var silent atomic.Bool
	n.dial(func(ctx context.Context, url string, pin wire.Digest) (dial.Conn, error) {
		return silenceable(ctx, url, pin, url == ms.all["a"].url, &silent)
	})
	ms.deliver(n)
	silent.Store(true)
	ms.elect("b")
	ms.deliver(n)
}

type watchable interface {
	dial.Conn
	Active() (wire.Active, bool)
	Watch(context.Context, wire.Claim, []byte) (wire.Active, error)
}

// mutedConn gives neither an answer nor an error once it is silent.
type mutedConn struct {
	watchable
	silent *atomic.Bool
}

func silenceable(ctx context.Context, url string, pin wire.Digest, can bool, silent *atomic.Bool) (dial.Conn, error) {
	conn, err := dial.HTTPS(nil)(ctx, url, pin)
	if full, _ := conn.(watchable); can {
		conn = mutedConn{full, silent}
	}
	return conn, err
}

func (c mutedConn) Send(ctx context.Context, claim wire.Claim, body []byte) ([]byte, error) {
	answer, err := c.watchable.Send(ctx, claim, body)
	if c.silent.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return answer, err
}

// beat sends one to the hub of this name, and returns its answer unread.
func (ms *members) beat(at string, n *testNode) ([]byte, error) {
	conn, err := dial.HTTPS(nil)(ms.t.Context(), ms.all[at].url, n.Identity.Hub.Certificate)
	ht.Must(ms.t, err)
	ms.t.Cleanup(func() { _ = conn.Close() })
	claim, body, err := n.Beat(false)
	ht.Must(ms.t, err)
	return conn.Send(ms.t.Context(), claim, body)
}

func TestAHubWithoutAMajoritySendsNothing(t *testing.T) {
	t.Parallel()
	ms := startMembers(t, "a", "b", "c")
	n := ms.enrol("a", "")
	expectOnlyWithMajority := func(what string) {
		t.Helper()
		for _, deposed := range []bool{true, false} {
			ms.deposed.Store(deposed)
			if answer, err := ms.beat("a", n); (answer == nil) != deposed {
				t.Errorf("%s, deposed %t: got %d bytes, %v", what, deposed, len(answer), err)
			}
		}
	}
	ms.Store("app/KEY=1")
	expectOnlyWithMajority("a push")
	ht.Must(t, ht.ErrOf(ms.Rotate(ht.Root, api.RotateRequest{Key: api.TransportKey})))
	expectOnlyWithMajority("a renewal")
	ht.Must(t, ht.ErrOf(ms.Revoke(ht.Root, "web1")))
	expectOnlyWithMajority("a revocation")
	ms.deposed.Store(true)
	if dismissed, err := n.Identity.IsDismissed(t.Context(), n.state.Path(""), nil, ""); dismissed || err == nil {
		t.Errorf("a deposed hub says whether the node is a member: %t, %v", dismissed, err)
	}
}

func TestANodeRefusesAnEarlierTermButIsNeverShutOut(t *testing.T) {
	t.Parallel()
	ms := startMembers(t, "a", "b", "c")
	n := ms.enrol("a", "")
	ms.Store("app/KEY=1")
	late, err := ms.beat("a", n)
	ht.Must(t, err)
	later := ms.Members.Hubs()
	later.Term.Number++
	ht.Must(t, n.Identity.FollowHubs(later))
	if err := n.Accept(late); !errors.Is(err, identity.ErrDeposed) || n.revision() != 0 {
		t.Fatalf("a reply of the term before: %v", err)
	}

	recovered := wire.Hubs{Term: wire.Term{Epoch: later.Term.Epoch + 1}, Addresses: later.Addresses[:1]}
	expectServed := func(when string, want bool) {
		t.Helper()
		answer, err := ms.beat("a", n)
		ht.Must(t, err)
		if link, _ := ms.Fleet.Last(n.Identity.ID); (answer != nil) != want || strings.Contains(link.Fault, "reset-mark") == want {
			t.Fatalf("%s: %d bytes, and the fault is %q", when, len(answer), link.Fault)
		}
		if want {
			ht.Must(t, n.Accept(answer))
		}
	}
	ht.Must(t, n.Identity.FollowHubs(recovered))
	expectServed("after a recovery elsewhere", false)
	ht.Must(t, n.Identity.ForgetTerm())
	expectServed("after reset-mark", true)
	ht.Must(t, n.Identity.FollowHubs(recovered))
	ms.announce(func(r *relay.Roster) { r.Members = r.Members[:1] })
	ms.await("one hub", func() bool { return !ms.Members.Hubs().Several() })
	expectServed("by a hub that is alone", true)
}

func TestAListeningNodeIsPolledThroughTheMemberThatItAdmits(t *testing.T) {
	t.Parallel()
	ms := startMembers(t, "a", "b")
	admitted := []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
	prepare := func(n *testNode) { n.Admitted = func() []netip.Prefix { return admitted } }
	n := ms.addListening("a", prepare, func(netip.Addr) bool { return ms.dialled.Swap(false) })
	ms.deliver(n)
	ms.deliver(n)
	for url, want := range map[string][]string{"https://192.0.2.1:7640": nil, "https://198.51.100.1:7640": {"web1"}} {
		if got := ms.Server.ShutOut(t.Context(), url); !slices.Equal(got, want) {
			t.Errorf("%s is shut out by %q", url, got)
		}
	}

	way := relay.New(ms.all["a"], ms.DB).Through("b", n.Identity.ID)
	_, err := pinnedtls.DialOver(t.Context(), way, ms.all["a"].url, ms.Members.Keyring.Pin(), pinnedtls.HTTP1)
	if err == nil || !strings.Contains(err.Error(), http.StatusText(http.StatusForbidden)) {
		t.Errorf("a tunnel to where the node is not: %v", err)
	}
}

func TestPollsOvertakeTheMarkOfAHubWhoseClockWasAhead(t *testing.T) {
	t.Parallel()
	ms := startMembers(t, "a", "b")
	mark := time.Now().Add(55 * time.Second)
	n := ms.addListening("a", func(n *testNode) { ht.Must(t, n.Identity.Marks.AdvanceRequest(wire.MillisOf(mark))) }, anyone)
	ms.deliver(n)
	if !time.Now().Before(mark) {
		t.Error("the hub has waited for its clock")
	}
}

func TestEnrolmentGoesOnToTheNextHub(t *testing.T) {
	t.Parallel()
	ms := startMembers(t, "a", "b", "c")
	token := ms.Token(api.InviteRequest{Name: "web2"})
	ms.all["b"].stop()
	ms.elect("c")
	n := ms.enrol("a", "")
	details, _, err := identity.Enroll(t.Context(), n.state, identity.EnrollOptions{Token: token, HubURL: ms.all["b"].url})
	if known := identity.ReadHubs(n.state.Path("")); err != nil || details.Name != "web2" || !slices.Contains(known.Addresses, ms.all["c"].url) {
		t.Errorf("enrolled as %q, knowing %v: %v", details.Name, known, err)
	}
}

func TestAWatchIsOnlyForNodes(t *testing.T) {
	t.Parallel()
	ms := startMembers(t, "a", "b")
	n := ms.enrol("a", "")
	body := []byte(wire.Active{}.String())
	forged := wire.Sign(wire.NewSigningKey(), wire.WatchRoute, n.Identity.ID, wire.MillisOf(time.Now()), body)
	for claim, want := range map[wire.Claim]string{forged: "", n.SignWatch(body): wire.Active{Term: 1, URL: ms.all["a"].url}.String()} {
		conn, err := pinnedtls.Dial(t.Context(), ms.all["b"].url, n.Identity.Hub.Certificate, pinnedtls.HTTP2)
		ht.Must(t, err)
		response, err := conn.Post(t.Context(), wire.WatchRoute.Path, &claim, body)
		ht.Must(t, err)
		ht.Must(t, response.Body.Close(), conn.Close())
		if got := response.Header.Get(wire.ActiveHeader); got != want {
			t.Errorf("status %d names %q, and not %q", response.StatusCode, got, want)
		}
	}
}
