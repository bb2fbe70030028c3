package forward

import (
	"context"
	"sync"

	"postern/internal/api"
)

// door counts the calls that are worth waiting for. The zero door is open.
type door struct {
	mu      sync.Mutex
	shutBy  int
	inside  int
	emptied chan struct{}
}

// pass fails while the door is shut. leave may be called twice.
func (d *door) pass(call string) (leave func(), open bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.shutBy > 0 || api.LongRunning(call) {
		return func() {}, d.shutBy == 0
	}
	d.inside++
	return sync.OnceFunc(d.leave), true
}

func (d *door) leave() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inside--
	if d.inside == 0 && d.emptied != nil {
		close(d.emptied)
		d.emptied = nil
	}
}

func (d *door) isShut() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.shutBy > 0
}

// shut waits until nobody is inside, or ctx ends.
func (d *door) shut(ctx context.Context) (reopen func(), isEmpty bool) {
	reopen = func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.shutBy--
	}
	d.mu.Lock()
	d.shutBy++
	if d.inside > 0 && d.emptied == nil {
		d.emptied = make(chan struct{})
	}
	emptied := d.emptied
	d.mu.Unlock()
	if emptied == nil {
		return reopen, true
	}
	select {
	case <-emptied:
		return reopen, true
	case <-ctx.Done():
		return reopen, false
	}
}
