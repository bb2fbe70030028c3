package fleet

import (
	"maps"
	"time"

	"postern/internal/hub/staging"
	"postern/internal/wire"
)

// AnswerTime is how long an ephemeral node has to report after the hub has answered it,
// or has started. A machine that is switched off closes no connection.
const AnswerTime = 10 * time.Second

// Forget drops all that is known of nodes that were revoked, and have now been removed.
func (f *Fleet) Forget(ids []wire.NodeID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range ids {
		if n := f.nodes[id]; n != nil {
			f.watch(n)
			f.announce(n)
			delete(f.nodes, id)
		}
	}
	maps.DeleteFunc(f.formerFiles, func(_ [2]string, file formerFile) bool { return f.nodes[file.by.ID] == nil })
}

// isAway reports whether n is an ephemeral node that is not heard, for which nothing should wait.
func (f *Fleet) isAway(n *node) bool {
	now := f.now()
	return n.Ephemeral && !n.link.Online(now) && (n.link.Heard || now.Sub(f.started) > AnswerTime)
}

// returnTime is how long a large fleet takes to come back to a hub that has started or taken over.
const returnTime = 20 * time.Second

// Expected reports whether a node looks offline only because it has not had the time to come back.
func (f *Fleet) Expected(id wire.NodeID) bool {
	if f.now().Sub(f.started) >= returnTime {
		return false
	}
	link, _ := f.Last(id)
	return !link.Heard && !link.LastSeen.IsZero() && link.LastPolled.IsZero()
}

// Reached returns an open stage that has given a node its change, or an earlier form of it, or else nil.
func (f *Fleet) Reached(id wire.NodeID) *staging.Stage {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.stages {
		if s.Open && (s.Released[id] || s.Kept[id] != nil) {
			return s
		}
	}
	return nil
}

// moveFormerFiles follows a revoked node to its new name.
func (f *Fleet) moveFormerFiles(n *node, name string) {
	for key, file := range f.formerFiles {
		if file.by == n && key[0] != name {
			delete(f.formerFiles, key)
			f.formerFiles[[2]string{name, key[1]}] = file
		}
	}
}
