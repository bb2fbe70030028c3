package dial

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"postern/internal/node"
	"postern/internal/node/identity"
	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

// finder chooses among the hubs. Any of them will do, since a standby relays, but the active one is best.
type finder struct {
	connect Connector
	agent   *node.Agent
	// first is the address of the config or the enrolment, which may be the only way to any hub.
	first string
	// term is the newest in which a hub has answered.
	term uint64

	mu sync.Mutex
	// ranks orders the next search. An address that is not in it is untried.
	ranks map[string]rank
	// ready is a connection that a scout has opened to take over.
	ready *hubConn
}

// rank says how promising a hub is. Lower ranks are tried first.
type rank int

const (
	active rank = iota - 1
	untried
	// dropped is a hub whose connection worked, and then ended.
	dropped
	// unreachable is a hub that was slower to answer than one tried after it, or did not answer.
	unreachable
	// useless is a hub that accepted a connection and answered no beat, as when it is cut off from the other hubs.
	useless
)

// hubConn is a connection, and where it leads.
type hubConn struct {
	Conn
	url string
}

// rank sets a hub's rank. Only one hub can be active. Once any hub has worked, the useless ones count as untried again.
func (f *finder) rank(url string, r rank) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ranks == nil {
		f.ranks = map[string]rank{}
	}
	maps.DeleteFunc(f.ranks, func(_ string, other rank) bool {
		return r == active && other == active || r == dropped && other == useless
	})
	f.ranks[url] = r
}

// isNewTerm reports whether a hub has answered in this term for the first time. The back-off then starts
// over, or failovers in quick succession would add up to a wait of seconds for a hub that is ready.
func (f *finder) isNewTerm(term uint64) bool {
	isNew := term > f.term
	f.term = max(f.term, term)
	return isNew
}

// order sorts urls by rank. It shuffles those of equal rank, to spread a fleet over the hubs.
func (f *finder) order(urls []string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.ranks) > 0 {
		rand.Shuffle(len(urls), func(i, j int) { urls[i], urls[j] = urls[j], urls[i] })
	}
	slices.SortStableFunc(urls, func(a, b string) int { return cmp.Compare(f.ranks[a], f.ranks[b]) })
	return urls
}

// open returns a connection to the best hub that answers.
func (f *finder) open(ctx context.Context) (*hubConn, error) {
	if ready := f.swapReady(nil); ready != nil {
		return ready, nil
	}
	return f.dial(ctx, f.order(identity.Addresses(f.first, f.agent.Identity.Hubs().Addresses)))
}

func (f *finder) dial(ctx context.Context, urls []string) (*hubConn, error) {
	conn, way, failures := pinnedtls.DialFirst(ctx, len(urls), func(ctx context.Context, way int) (Conn, error) {
		return f.connect(ctx, urls[way], f.agent.Identity.Hub.Certificate)
	})
	if failures != nil {
		way = len(urls)
	}
	for _, slower := range urls[:way] {
		if ctx.Err() == nil {
			f.rank(slower, unreachable)
		}
	}
	if failures != nil {
		return nil, joinByAddress(urls, failures)
	}
	return &hubConn{conn, urls[way]}, nil
}

// joinByAddress sorts the failures, so that the message stays the same and is logged only once.
func joinByAddress(urls []string, failures []error) (all error) {
	for _, url := range slices.Sorted(slices.Values(urls)) {
		failure := fmt.Errorf("hub %s: %w", url, failures[slices.Index(urls, url)])
		if all != nil {
			failure = fmt.Errorf("%w; %w", all, failure)
		}
		all = failure
	}
	return all
}

func (l *hubConn) active() (named wire.Active, relayed bool) {
	if hub, isMember := l.Conn.(member); isMember {
		return hub.Active()
	}
	return wire.Active{}, false
}

func (f *finder) swapReady(next *hubConn) (before *hubConn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before, f.ready = f.ready, next
	return before
}
