package checks

import (
	"cmp"
	"container/heap"
	"context"
	"slices"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/lockouts"
)

const (
	// sweepEvery is how often open attempts are looked at, while there are any.
	sweepEvery = 250 * time.Millisecond
	// rush is how many checks are run in one sweep's time when all are due at once.
	rush = 500
)

// Plan makes attempts as checks come due, until ctx ends.
func (b *Board) Plan(ctx context.Context) error {
	var swept, saved time.Time
	for {
		b.mu.Lock()
		now, wait := time.Now(), time.Hour
		if now.Sub(swept) >= sweepEvery/2 {
			b.sweep(now)
			swept = now
		}
		for len(b.due) > 0 && !b.due[0].due.After(now) {
			c := b.due[0]
			if b.isEarly(c) {
				c.due = now.Add(sweepEvery)
			} else {
				b.start(c, nil)
				c.due = c.NextDue(now.Add(c.Every / 10)) // never the same window twice
			}
			heap.Fix(&b.due, 0)
		}
		if len(b.due) > 0 {
			wait = b.due[0].due.Sub(now)
		}
		unsaved, urgent := b.lockouts.Unsaved()
		if len(b.attempts) > 0 || b.arrivals || len(b.parties) > 0 || unsaved {
			wait = min(wait, sweepEvery)
		}
		save := urgent || now.Sub(saved) >= time.Second
		b.mu.Unlock()
		if save {
			_ = b.savePauses() // they stay unsaved, and Save reports it
			saved = now
		}
		if !backoff.Sleep(ctx, wait, b.wake) {
			return nil
		}
	}
}

// isEarly reports whether c would be unmeasured only because the hub has just started or taken over. It needs b.mu.
func (b *Board) isEarly(c *check) bool {
	if b.Expected == nil {
		return false
	}
	nodes := b.eligible(c)
	return (c.Each || !slices.ContainsFunc(nodes, b.fleet.Online)) && slices.ContainsFunc(nodes, b.Expected)
}

// hasten makes checks due now, or as soon as a node can take them. It needs b.mu.
func (b *Board) hasten(checks []*check) {
	now := time.Now()
	for i, c := range checks {
		if due := now.Add(time.Duration(i/rush) * sweepEvery); due.Before(c.due) {
			c.due = due
			heap.Fix(&b.due, c.index)
		}
		c.urgent = true
	}
	if len(checks) > 0 {
		b.wake.Raise()
	}
}

// start begins a run of c for each of its series, and returns how many. Each
// result is also sent to done, if that is not nil. It needs b.mu.
func (b *Board) start(c *check, done func(Result)) int {
	if c.urgent || done != nil {
		b.abandon(c)
	}
	c.urgent = false
	jobs := b.align(c)
	b.unpausedFirst(jobs)
	var by *command
	if done != nil {
		by = newCommand(lockouts.ByHand)
	}
	for _, j := range jobs {
		j.command = by
		if done != nil {
			j.series.waiters = append(j.series.waiters, done)
		}
		if j.series.running == nil {
			b.launch(j)
		}
	}
	return len(jobs)
}

// align returns the jobs of one run of c, and leaves c a series for each and no other. It needs b.mu.
func (b *Board) align(c *check) []*job {
	jobs, wanted := b.jobsFor(c), map[string]bool{}
	for _, j := range jobs {
		if wanted[j.key] = true; c.series[j.key] == nil {
			c.series[j.key] = new(series)
		}
		j.series = c.series[j.key]
	}
	for key := range c.series {
		if !wanted[key] {
			b.dismiss(c, key)
		}
	}
	return jobs
}

// launch makes j the run in progress of its series, unless that is paused. It needs b.mu.
func (b *Board) launch(j *job) {
	if b.skips(j) {
		return
	}
	j.series.running = j
	b.assign(j)
}

// dismiss removes a series, and tells whoever waits for it. It needs b.mu.
func (b *Board) dismiss(c *check, key string) {
	s := c.series[key]
	b.drop(s.running)
	s.running = nil
	s.tell(newResult(unmeasured("the check or its node was removed while it ran"), key))
	delete(c.series, key)
	b.lockouts.DropPause(c.Name, key)
	c.unsaved = true
}

// jobsFor is one job for any node, or with Each one for every node. It needs b.mu.
func (b *Board) jobsFor(c *check) (jobs []*job) {
	if c.Each {
		for _, id := range b.eligible(c) {
			jobs = append(jobs, &job{check: c, rule: c.Rule, only: id, key: b.nodes[id].Name})
		}
	}
	if jobs == nil {
		jobs = []*job{{check: c, rule: c.Rule}}
	}
	return jobs
}

// abandon forgets c's runs in progress. Whoever waits for one gets the next. It needs b.mu.
func (b *Board) abandon(c *check) {
	for _, s := range c.series {
		b.drop(s.running)
		s.running = nil
	}
}

// sweep moves attempts off nodes that are gone or late, and gives stranded
// checks to nodes that have arrived. It needs b.mu.
func (b *Board) sweep(now time.Time) {
	var lost []*job
	for _, j := range b.attempts {
		if now.After(j.deadline) || b.nodes[j.node] == nil || !b.fleet.Online(j.node) || !j.taken.IsZero() && j.taken.Before(b.restarts[j.node]) {
			lost = append(lost, j)
		}
	}
	clear(b.restarts)
	for _, j := range lost {
		reason := noNode + ": " + j.nodeName + " did not take the attempt"
		if !j.taken.IsZero() {
			reason = "attempt expired: " + j.nodeName + " did not report"
			j.unreported = cmp.Or(j.unreported, j.node)
		}
		outcome := unmeasured(reason)
		outcome.Unanswered = !j.taken.IsZero() && j.rule.NeverForgets() && j.command == nil
		b.conclude(j, outcome)
	}
	b.sweepParties(now)
	for node, queue := range b.queued {
		if b.queued[node] = slices.DeleteFunc(queue, func(j *job) bool { return !j.awaits(node) }); len(b.queued[node]) == 0 {
			delete(b.queued, node)
		}
	}
	if b.arrivals {
		b.arrivals = false
		b.rescue()
	}
}

// rescue runs what had no node to run on, where one is now online. With Each
// the other nodes are left alone, or every arrival would count against those
// that are still away. It needs b.mu.
func (b *Board) rescue() {
	var rescued []*check
	for _, c := range b.checks {
		switch {
		case c.urgent: // it is about to run
		case c.Each:
			for _, j := range b.align(c) {
				fresh := j.series.running == nil && j.series.Last.Verdict == ""
				if j.only == "" && fresh || j.only != "" && (fresh || j.series.stranded()) && b.fleet.Online(j.only) {
					b.launch(j)
				}
			}
		case c.series[""].stranded() && slices.ContainsFunc(b.eligible(c), b.fleet.Online):
			rescued = append(rescued, c)
		}
	}
	b.hasten(rescued)
}

// dueQueue is a heap of checks, the soonest first.
type dueQueue []*check

func (q *dueQueue) add(c *check)      { heap.Push(q, c) }
func (q dueQueue) Len() int           { return len(q) }
func (q dueQueue) Less(i, j int) bool { return q[i].due.Before(q[j].due) }

func (q dueQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *dueQueue) Push(c any) {
	c.(*check).index = len(*q)
	*q = append(*q, c.(*check))
}

func (q *dueQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
