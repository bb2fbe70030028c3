package attempts

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/node/identity"
	"postern/internal/node/probe"
	"postern/internal/seal"
	"postern/internal/secret"
	"postern/internal/wire"
)

// bench is a node's identity and a service that counts right logins.
type bench struct {
	*testing.T
	dir     *durable.Dir
	sealing *seal.Identity
	url     string
	logins  atomic.Int32
	issued  wire.Millis
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newBench(t *testing.T) *bench {
	b := &bench{T: t, dir: must(durable.OpenState(durable.OS{}, t.TempDir()+"/state")), sealing: must(seal.NewIdentity())}
	if err := identity.CreateMarks(b.dir); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "monitor" || password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		b.logins.Add(1)
	}))
	t.Cleanup(server.Close)
	b.url, b.issued = server.URL, wire.MillisOf(time.Now().Add(time.Hour))
	return b
}

// start is a start of the node: only what is on disk carries over.
func (b *bench) start() *Runner {
	id := &identity.Identity{Sealing: b.sealing, Marks: must(identity.OpenMarks(b.dir))}
	return New(b.Context(), id, must(probe.ParseAllowlist([]string{"localhost"})), backoff.NewSignal())
}

func (b *bench) attempt(to wire.SealKey, expiry wire.Millis) wire.Attempt {
	a := wire.Attempt{ID: "attempt-1", Rule: "site", Revision: 3, Expiry: expiry, Probe: wire.Probe{Kind: wire.HTTP, URL: b.url, TimeoutMS: 30_000}}
	if err := seal.Attempt(&a, to, seal.Credential{User: secret.New([]byte("monitor")), Password: secret.New([]byte("hunter2"))}); err != nil {
		b.Fatal(err)
	}
	return a
}

func (b *bench) fresh() wire.Attempt {
	b.issued += 10
	return b.attempt(b.sealing.Recipient(), b.issued)
}

// expect runs attempts as one reply, and checks the last result to come.
func (b *bench) expect(r *Runner, verdict wire.Verdict, reason string, attempts ...wire.Attempt) {
	b.Helper()
	r.Start(attempts)
	for {
		results, through, busy := r.Report()
		if busy {
			<-r.news
			continue
		}
		r.Acknowledge(through)
		if last := results[len(results)-1]; len(results) != len(attempts) || last.Verdict != verdict || !strings.Contains(last.Reason, reason) {
			b.Fatalf("want %s (%s), got %+v", verdict, reason, results)
		}
		return
	}
}

func TestEnvelopeOpensOnlyForItsOwnAttempt(t *testing.T) {
	b := newBench(t)
	runner := b.start()
	for name, alter := range map[string]func(*wire.Attempt){
		"node":     func(a *wire.Attempt) { *a = b.attempt(must(seal.NewIdentity()).Recipient(), a.Expiry) },
		"attempt":  func(a *wire.Attempt) { a.ID = "attempt-2" },
		"rule":     func(a *wire.Attempt) { a.Rule = "other" },
		"revision": func(a *wire.Attempt) { a.Revision++ },
		"expiry":   func(a *wire.Attempt) { a.Expiry++ },
		"url":      func(a *wire.Attempt) { a.Probe.URL += "/elsewhere" },
		"address":  func(a *wire.Attempt) { a.Probe.Address = strings.TrimPrefix(b.url, "http://") },
		"tls":      func(a *wire.Attempt) { a.Probe.TLS = wire.TLSOff },
	} {
		t.Log("another", name)
		a := b.fresh()
		alter(&a)
		b.expect(runner, wire.Unmeasured, "does not open", a)
	}
	if b.expect(runner, wire.Up, "", b.fresh()); b.logins.Load() != 1 {
		t.Errorf("%d logins, and only the last attempt was whole", b.logins.Load())
	}
}

func TestPausedNodeConnectsToNothing(t *testing.T) {
	b := newBench(t)
	runner := b.start()
	runner.Pause(true)
	b.expect(runner, wire.Unmeasured, "config has an error", b.fresh())
	step := b.fresh()
	step.Step = new(wire.Step)
	b.expect(runner, wire.Unmeasured, "config has an error", step)
	runner.Pause(false)
	b.expect(runner, wire.Up, "", b.fresh())
	if b.logins.Load() != 1 {
		t.Errorf("%d logins, and only the last attempt was allowed", b.logins.Load())
	}
}

func TestAttemptRunsOnceAndNotLate(t *testing.T) {
	b := newBench(t)
	runner := b.start()
	b.expect(runner, wire.Unmeasured, "attempt expired", b.attempt(b.sealing.Recipient(), wire.MillisOf(time.Now())-1))

	a := b.fresh()
	b.expect(runner, wire.Up, "", a, a) // the refusal of the second comes first
	b.expect(runner, wire.Unmeasured, "already used", a)
	restarted := b.start()
	b.expect(restarted, wire.Unmeasured, "already used", a)
	if b.expect(restarted, wire.Up, "", b.fresh()); b.logins.Load() != 2 {
		t.Errorf("%d logins for two attempts", b.logins.Load())
	}
}

func TestUnacknowledgedResultsAreBounded(t *testing.T) {
	runner := newBench(t).start()
	runner.Start(make([]wire.Attempt, wire.MaxResults+10))
	results, through, _ := runner.Report()
	if len(results) != wire.MaxResults {
		t.Fatalf("%d results are kept", len(results))
	}
	runner.Acknowledge(through - 3)
	if results, _, _ = runner.Report(); len(results) != 3 {
		t.Errorf("%d results are left, not the 3 newest", len(results))
	}
}
