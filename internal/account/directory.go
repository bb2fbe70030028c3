package account

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"strings"
	"sync"
	"time"

	"postern/internal/command"
)

const (
	// waitTime is how long a caller waits. shortWaitTime applies while another lookup is overdue.
	waitTime, shortWaitTime = 3 * time.Second, 250 * time.Millisecond
	// getentTimeout is longer, so that a slow answer can still serve the next caller.
	getentTimeout = 30 * time.Second
	// How long an answer is cached. After that it is never used again, even if the directory is down.
	foundTTL, failedTTL = time.Minute, 5 * time.Second
	// maxRunning bounds the processes that a directory which hangs can leave waiting.
	maxRunning = 64
)

var system = &directory{run: getent}

// query is getent's two arguments.
type query struct{ database, key string }

// directory runs at most one lookup for each query at a time, and caches the answer.
type directory struct {
	run func(context.Context, query) (string, error)

	mu           sync.Mutex
	latest       map[query]*lookup
	running      map[*lookup]bool
	nextEviction time.Time
}

// lookup is one run of getent.
type lookup struct {
	done    chan struct{}
	overdue time.Time
	// Until the lookup is done, entry and err are those of the previous one.
	entry   string
	err     error
	expires time.Time
}

// ask returns the line for q. It waits no longer than waitTime.
func (d *directory) ask(q query) (string, error) {
	in := d.start(q)
	timer := time.NewTimer(time.Until(in.overdue))
	defer timer.Stop()
	select {
	case <-in.done:
	case <-timer.C:
	}
	return d.outcome(in)
}

// cached returns what ask has last returned for q.
func (d *directory) cached(q query) (string, error) {
	d.mu.Lock()
	in := d.latest[q]
	d.mu.Unlock()
	return d.outcome(in)
}

func (d *directory) outcome(in *lookup) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case in == nil:
		return "", ErrUnknown
	case d.isOverdue(in):
		return "", ErrSlow
	}
	return in.entry, in.err
}

func (d *directory) isOverdue(in *lookup) bool {
	return d.running[in] && !time.Now().Before(in.overdue)
}

// start returns a lookup that is fresh or still running, and starts one if there is none.
func (d *directory) start(q query) *lookup {
	d.mu.Lock()
	defer d.mu.Unlock()
	now, last := time.Now(), d.latest[q]
	if last != nil && (d.running[last] || now.Before(last.expires)) {
		return last
	}
	d.evict(now)
	in := &lookup{done: make(chan struct{}), overdue: now.Add(waitTime), err: ErrSlow}
	d.latest[q] = in
	if len(d.running) >= maxRunning {
		close(in.done)
		return in
	}
	if last != nil {
		in.entry, in.err = last.entry, last.err
	}
	for other := range d.running {
		if d.isOverdue(other) {
			in.overdue = now.Add(shortWaitTime)
		}
	}
	d.running[in] = true
	go d.answer(q, in)
	return in
}

// evict drops expired users from the cache, since there can be any number. It keeps groups, which come from a
// config.
func (d *directory) evict(now time.Time) {
	if d.latest == nil {
		d.latest, d.running = map[query]*lookup{}, map[*lookup]bool{}
	}
	if now.After(d.nextEviction) {
		d.nextEviction = now.Add(foundTTL)
		maps.DeleteFunc(d.latest, func(q query, in *lookup) bool {
			return q.database != "group" && !d.running[in] && now.After(in.expires)
		})
	}
}

func (d *directory) answer(q query, in *lookup) {
	ctx, cancel := context.WithTimeout(context.Background(), getentTimeout)
	defer cancel()
	entry, err := d.run(ctx, q)
	life := foundTTL
	if err != nil {
		entry, life = "", failedTTL
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	in.entry, in.err, in.expires = entry, err, time.Now().Add(life)
	delete(d.running, in)
	close(in.done)
}

func getent(ctx context.Context, q query) (string, error) {
	const notFound = 2
	output, err := command.Output(ctx, nil, "getent", "--", q.database, q.key)
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return "", ErrSlow
	case exited && exit.ExitCode() == notFound:
		return "", ErrUnknown
	case err != nil:
		return "", fmt.Errorf("%w (%w)", ErrUnknown, err)
	}
	line, _, _ := strings.Cut(string(output), "\n")
	return line, nil
}
