package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/localapi"
	"postern/internal/test/testfleet"
)

// traffic is clients on every hub, which write and read one secret and note what they are told.
type traffic struct {
	began time.Time

	mu      sync.Mutex
	values  int
	history []operation
}

const (
	// writesPerName moves the clients on to a new secret, since the check's memory grows with the square of a history.
	writesPerName = 250
	// callLimit outlasts an election, so that the hub's own answers are tested, and not the client's patience.
	callLimit = 15 * time.Second
)

func contested(value int) string { return fmt.Sprint("contested/", value/writesPerName) }

// startTraffic has two clients on each hub, which call about once in each pause. stop lets their calls end.
func startTraffic(t *testing.T, hubs testfleet.Hubs, pause time.Duration) (tr *traffic, stop func()) {
	tr = &traffic{began: time.Now()}
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for i := range 2 * len(hubs) {
		random, hub := rand.New(rand.NewPCG(*seed, uint64(1+i))), hubs[i%len(hubs)]
		clients.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Duration(random.Int64N(int64(2 * pause)))) {
				if random.IntN(2) == 0 {
					tr.write(t, hub)
				} else {
					_ = tr.read(hub, contested(tr.lastValue())) // a read that fails says nothing of the value
				}
			}
		})
	}
	stop = func() { cancel(); clients.Wait() }
	t.Cleanup(stop)
	return tr, stop
}

func (tr *traffic) lastValue() int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.values
}

// write also sets a name of its own, since the next write would hide a lost one.
func (tr *traffic) write(t *testing.T, hub *testfleet.Hub) {
	tr.mu.Lock()
	tr.values++
	op := operation{name: contested(tr.values), write: true, value: tr.values, hub: hub.Name}
	tr.mu.Unlock()
	op.called = time.Since(tr.began)
	_, err := ask(hub, api.Set, api.SetRequest{Values: api.Values{
		op.name: plain(fmt.Sprint(op.value)), receipt(op.value): plain(fmt.Sprint(op.value)),
	}})
	op.outcome = outcomeOf(err)
	if op.outcome == unknown && strings.Contains(err.Error(), "nothing was stored") {
		t.Errorf("the answer contradicts itself: %v", err)
	}
	tr.note(op)
}

// outcomeOf takes the hub at its word: an error that does not admit doubt means that nothing was stored.
func outcomeOf(err error) writeOutcome {
	_, answered := errors.AsType[localapi.ServiceError](err)
	switch {
	case err == nil:
		return acknowledged
	case answered && api.CodeOf(err) != api.CodeOutcomeUnknown:
		return refused
	}
	return unknown
}

func (tr *traffic) read(hub *testfleet.Hub, name string) error {
	op := operation{name: name, hub: hub.Name, called: time.Since(tr.began)}
	value, err := ask(hub, api.Get, api.Ref{Name: name})
	if err != nil && api.CodeOf(err) != api.CodeNotFound {
		return err
	}
	if err == nil {
		if op.value, err = strconv.Atoi(string(value.Expose())); err != nil {
			op.value = -1 // which nobody wrote
		}
	}
	tr.note(op)
	return nil
}

func (tr *traffic) note(op operation) {
	op.answer = time.Since(tr.began)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.history = append(tr.history, op)
}

// ask makes one call. A paused hub never answers, so it has a limit.
func ask[Request, Result any](hub *testfleet.Hub, call localapi.Call[Request, Result], request Request) (Result, error) {
	ctx, cancel := context.WithTimeout(hub.Context(), callLimit)
	defer cancel()
	return call.Do(ctx, hub.API, request)
}

// awaitWrites waits until each of the hubs has acknowledged a write that began after now.
func (tr *traffic) awaitWrites(hubs ...*testfleet.Hub) {
	since := tr.lastValue()
	for _, hub := range hubs {
		hub.Eventually(func() error {
			tr.mu.Lock()
			defer tr.mu.Unlock()
			for _, op := range tr.history[max(0, len(tr.history)-1000):] {
				if op.write && op.value > since && op.outcome == acknowledged && op.hub == hub.Name {
					return nil
				}
			}
			return fmt.Errorf("%s acknowledges no write", hub.Name)
		})
	}
}

// check is for traffic that has stopped. It first reads each secret a last time.
func (tr *traffic) check(t *testing.T, hub *testfleet.Hub) error {
	for value := 0; value <= tr.values; value += writesPerName {
		testfleet.Must(t, tr.read(hub, contested(value)))
	}
	return errors.Join(checkHistory(tr.history), tr.checkReceipts(t, hub))
}

// checkReceipts wants each write stored and audited once if it was acknowledged, and not at all if it was refused.
func (tr *traffic) checkReceipts(t *testing.T, hub *testfleet.Hub) error {
	rows := map[string]int{}
	testfleet.Must(t, api.Audit.Each(t.Context(), hub.API, api.AuditRequest{Prefix: "receipts"}, func(entries []audit.Entry) error {
		for _, entry := range entries {
			for _, s := range entry.Secrets {
				if entry.Action == "set" && entry.Refused == "" {
					rows[s.Name]++
				}
			}
		}
		return nil
	}))
	values, err := api.Export.Do(t.Context(), hub.API, "receipts")
	testfleet.Must(t, err)
	var faults []error
	for _, op := range tr.history {
		if !op.write || len(faults) == 10 {
			continue
		}
		stored, audited := string(values[receipt(op.value)].Expose()) == fmt.Sprint(op.value), rows[receipt(op.value)]
		done, notDone := stored && audited == 1, !stored && audited == 0
		if sound := done && op.outcome != refused || notDone && op.outcome != acknowledged; !sound {
			faults = append(faults, fmt.Errorf("%s, but stored is %t, with %d audit rows", op, stored, audited))
		}
	}
	return errors.Join(faults...)
}

func (tr *traffic) String() string {
	reads, writes := 0, map[writeOutcome]int{}
	for _, op := range tr.history {
		if op.write {
			writes[op.outcome]++
		} else {
			reads++
		}
	}
	return fmt.Sprintf("%d reads; writes: %d acknowledged, %d refused, %d unknown", reads, writes[acknowledged], writes[refused], writes[unknown])
}

// Two hubs with a vault each are what two members would be if both took themselves for active.
func TestTrafficCheckFindsASplitBrain(t *testing.T) {
	t.Parallel()
	hubs := testfleet.NewHubs(t, 2)
	for _, hub := range hubs {
		hub.Start()
		hub.Init()
	}
	tr := &traffic{began: time.Now()}
	tr.write(t, hubs[0])
	testfleet.Must(t, tr.read(hubs[0], contested(1)), tr.check(t, hubs[0]))

	tr.write(t, hubs[1])
	testfleet.Must(t, tr.read(hubs[0], contested(2)))
	if checkHistory(tr.history) == nil || tr.checkReceipts(t, hubs[0]) == nil {
		t.Errorf("a check passes %v", tr.history)
	}
}
