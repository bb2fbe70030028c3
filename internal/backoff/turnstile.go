package backoff

import "runtime"

// Turnstile keeps a large number of goroutines from filling the scheduler's run queue. Go has no priorities, so a
// goroutine with a deadline would have to wait there behind all of them.
type Turnstile chan struct{}

// NewTurnstile lets at most width goroutines pass in each round of the run queue.
func NewTurnstile(width int) Turnstile { return make(Turnstile, width) }

// Pass waits for the caller's turn, which is at once if nothing else wants a core. There is nothing to release
// afterwards, so slow work delays nobody.
func (t Turnstile) Pass() {
	t <- struct{}{}
	runtime.Gosched()
	<-t
}
