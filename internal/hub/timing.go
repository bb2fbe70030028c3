package hub

import (
	"time"

	"postern/internal/wire"
)

// commit is when a revision became durable.
type commit struct {
	revision uint64
	at       time.Time
}

// timeDelivery times the newest change that t has taken, once. Both ends are
// read from the hub's clock. It needs h.mu.
func (h *Hub) timeDelivery(t *target) {
	if h.OnDelivery == nil || t.State != wire.Current {
		return
	}
	var newest commit
	for _, selector := range t.Selectors {
		if c := h.watches[selector].changed; c.revision > newest.revision && c.revision <= t.Written.Revision {
			newest = c
		}
	}
	if newest.revision > t.timed {
		t.timed = newest.revision
		h.OnDelivery(time.Since(newest.at))
	}
}
