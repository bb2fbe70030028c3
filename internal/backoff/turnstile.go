package backoff

import "runtime"

// Turnstile keeps a crowd of goroutines out of the scheduler's queue. Go has no priorities,
// so a goroutine that must be on time would wait there until each of the crowd has had its turn.
type Turnstile chan struct{}

// NewTurnstile lets so many through each time that the queue has gone round.
func NewTurnstile(abreast int) Turnstile { return make(Turnstile, abreast) }

// Pass returns at once if nothing else wants a core. The caller holds nothing afterwards, so slow work delays nobody.
func (t Turnstile) Pass() {
	t <- struct{}{}
	runtime.Gosched()
	<-t
}
