package checks

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/checkrule"
	"postern/internal/hub/lockouts"
	"postern/internal/names"
	"postern/internal/secret"
	"postern/internal/wire"
)

// find needs b.mu.
func (b *Board) find(name string) (*check, error) {
	if c := b.checks[name]; c != nil {
		return c, nil
	}
	return nil, names.Suggest(api.CodeNotFound.Errorf("there is no check %q", name), name, slices.Collect(maps.Keys(b.checks)))
}

// Rule returns a check's present revision.
func (b *Board) Rule(name string) (*checkrule.Rule, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c, err := b.find(name)
	if err != nil {
		return nil, err
	}
	return c.Rule, nil
}

// Run runs a check now, even if it is paused, and returns its result, or with Each every node's.
func (b *Board) Run(ctx context.Context, name string) ([]Result, error) {
	b.reach(ctx, name)
	return b.await(ctx, name, b.start)
}

// Try runs a check outside its history, on the given nodes only, with the values that those have.
// It is for rollouts, which ask often, and so it waits for an account that is paused.
func (b *Board) Try(ctx context.Context, name string, on []wire.NodeID) ([]Result, error) {
	return b.trial(ctx, name, newCommand(lockouts.Rollout), nil, func(c *check) (jobs []*job) {
		for _, id := range on {
			if node := b.nodes[id]; node != nil && c.Entitles(node) {
				jobs = append(jobs, &job{check: c, rule: c.Rule, only: id, key: node.Name, asOnNode: true})
			}
		}
		return jobs
	})
}

// trial runs jobs outside the check's history, with candidates in place of the vault's values.
func (b *Board) trial(
	ctx context.Context, name string, by *command, candidates secret.Set, jobsOf func(*check) []*job,
) ([]Result, error) {
	return b.await(ctx, name, func(c *check, done func(Result)) int {
		jobs := jobsOf(c)
		for _, j := range jobs {
			j.command, j.done, j.candidates = by, done, secret.Set{}
			for _, name := range j.rule.Secrets() {
				if value, found := candidates[name]; found {
					j.candidates[name] = secret.New(bytes.Clone(value.Expose()))
				}
			}
			b.assign(j)
		}
		return len(jobs)
	})
}

// reach polls a check's listening nodes that are thought to be offline, since one that has
// come back cannot say so. It returns when the check can run, or they have all been tried.
func (b *Board) reach(ctx context.Context, name string) {
	const lookEvery = 10 * time.Millisecond
	asked := time.Now()
	b.mu.Lock()
	for _, id := range b.awaited(name, asked) {
		b.fleet.Wake(id)
	}
	b.mu.Unlock()
	for pause := lookEvery; time.Since(asked) < takeTime; pause = min(2*pause, sweepEvery) {
		b.mu.Lock()
		settled := len(b.awaited(name, asked)) == 0
		b.mu.Unlock()
		if settled || !backoff.Sleep(ctx, pause, nil) {
			return
		}
	}
}

// awaited lists the offline listening nodes that a check needs, and that no poll has tried since,
// and the nodes that are expected. It needs b.mu.
func (b *Board) awaited(name string, since time.Time) (nodes []wire.NodeID) {
	c := b.checks[name]
	if c == nil || b.fleet.Idle() != "" {
		return nil
	}
	for _, id := range b.eligible(c) {
		online := b.fleet.Online(id)
		// One that is online is enough, unless the check was last beyond those that are.
		if online && !c.Each && c.series[""].Last.Verdict != wire.Unmeasured {
			return nil
		}
		unpolled := b.nodes[id].Endpoint != "" && b.fleet.LastPolled(id).Before(since)
		if !online && (unpolled || b.Expected != nil && b.Expected(id)) {
			nodes = append(nodes, id)
		}
	}
	return nodes
}

// await starts jobs under the lock, and waits for their results.
func (b *Board) await(ctx context.Context, name string, start func(*check, func(Result)) int) ([]Result, error) {
	var results []Result
	wanted, complete := -1, make(chan struct{})
	b.mu.Lock()
	c, err := b.find(name)
	if err != nil {
		b.mu.Unlock()
		return nil, err
	}
	wanted = start(c, func(result Result) {
		if results = append(results, result); len(results) == wanted {
			close(complete)
		}
	})
	if len(results) == wanted {
		close(complete)
	}
	b.mu.Unlock()
	b.wake.Raise()

	select {
	case <-complete:
		slices.SortFunc(results, func(a, b Result) int { return strings.Compare(a.Node, b.Node) })
		return results, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
