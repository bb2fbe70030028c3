// Package steps hands the steps of rotations to nodes, and brings their results back. Unlike a check,
// a step changes a server. So it goes to one node, and is waited for as long as it could still run.
package steps

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/audit"
	"postern/internal/hub/fleet"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/seal"
	"postern/internal/wire"
)

const (
	// takeTime is how long a node has to come for a step.
	takeTime = 6 * time.Second
	// reportSlack is how long a result may take to come back.
	reportSlack = 2 * time.Second
	// mostInReply keeps a reply small, since a step's probe may carry many certificates.
	mostInReply = 8
)

// Longest is how long after it has left the hub a step with this timeout may still be running.
func Longest(timeout time.Duration) time.Duration { return wire.AttemptLife + timeout + reportSlack }

// Order is one step for one node.
type Order struct {
	// Attempt has its Rule, Probe and Step. Do gives it an id, and whoever sends it the rest.
	Attempt wire.Attempt
	Node    wire.NodeID
	// From is the nodes that may have the logins.
	From []string
	// Logins reads them as the reply is made, and says what they are for the audit log.
	Logins func(store.Tx, *vault.Keys) (seal.Logins, []audit.Secret, error)

	takeBy time.Time
	moved  backoff.Signal
	// Desk.mu guards these.
	taken   bool
	expires time.Time
	result  *wire.Result
}

// Desk is safe for concurrent use.
type Desk struct {
	fleet *fleet.Fleet

	mu     sync.Mutex
	orders map[wire.NodeID][]*Order
}

// NewDesk returns one with no orders.
func NewDesk(f *fleet.Fleet) *Desk { return &Desk{fleet: f, orders: map[wire.NodeID][]*Order{}} }

// NotSent is the result of a step that never left the hub.
func NotSent(reason string) wire.Result {
	return wire.Result{Outcome: wire.Outcome{Verdict: wire.Unmeasured, Reason: reason}, StepResult: wire.StepResult{Untouched: true}}
}

// Do returns the step's result. Unless ctx has ended, the step is then no longer running.
func (d *Desk) Do(ctx context.Context, o *Order) wire.Result {
	o.Attempt.ID, o.takeBy, o.moved = rand.Text(), time.Now().Add(takeTime), backoff.NewSignal()
	o.expires = o.takeBy
	d.mu.Lock()
	d.orders[o.Node] = append(d.orders[o.Node], o)
	d.mu.Unlock()
	d.fleet.Wake(o.Node)
	for {
		result, left := d.settle(o, ctx.Err() != nil)
		if left <= 0 {
			return result
		}
		backoff.Sleep(ctx, left, o.moved)
	}
}

// settle closes an order that has a result or is out of time. Otherwise it returns how long that has left.
func (d *Desk) settle(o *Order, givenUp bool) (result wire.Result, left time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch left = time.Until(o.expires); {
	case o.result != nil:
		result = *o.result
	case left > 0 && !givenUp:
		return result, left
	case o.taken:
		result.Outcome = wire.Outcome{Verdict: wire.Unmeasured, Reason: "it did not report in time"}
	default:
		result = NotSent("it did not come for the step")
	}
	d.orders[o.Node] = slices.DeleteFunc(d.orders[o.Node], func(other *Order) bool { return other == o })
	if len(d.orders[o.Node]) == 0 {
		delete(d.orders, o.Node)
	}
	return result, 0
}

// Take hands over a node's orders, for a reply that expires within wire.AttemptLife.
func (d *Desk) Take(node wire.NodeID) (orders []*Order) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, o := range d.orders[node] {
		if !o.taken && len(orders) < mostInReply {
			o.taken, o.expires = true, time.Now().Add(Longest(time.Duration(o.Attempt.Step.TimeoutMS)*time.Millisecond))
			orders = append(orders, o)
		}
	}
	return orders
}

// Withdraw takes back an order that was not sent. With no reason, it waits for the node's next reply.
func (d *Desk) Withdraw(o *Order, reason string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if o.taken, o.expires = false, o.takeBy; reason != "" {
		o.result = new(NotSent(reason))
	}
	o.moved.Raise()
}

// Report takes a node's results. Those of other attempts than its open orders are ignored.
func (d *Desk) Report(node wire.NodeID, results []wire.Result) {
	if len(results) == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, o := range d.orders[node] {
		i := slices.IndexFunc(results, func(r wire.Result) bool { return r.Attempt == o.Attempt.ID })
		if i >= 0 && o.taken && o.result == nil {
			o.result = new(results[i])
			o.moved.Raise()
		}
	}
}
