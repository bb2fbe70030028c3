package dial

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"postern/internal/backoff"
	"postern/internal/wire"
)

var (
	rewatch     = backoff.Policy{First: 500 * time.Millisecond, Most: time.Minute}
	retryDirect = backoff.Policy{First: time.Second, Most: 5 * time.Minute}
)

// maxScoutDelay is the longest that a scout waits, so that nodes which have no connection yet go first.
const maxScoutDelay = 20 * time.Second

// errMoved ends a connection, so that the node connects to a better hub.
var errMoved = errors.New("another hub is active")

// scout looks for a better hub while one connection is in use. With one hub it starts nothing.
type scout struct {
	*finder
	present *hubConn
	// delay is the wait before its first connection. It grows with the time that the present
	// one took, so that a busy hub first serves the nodes that are still reconnecting.
	delay time.Duration
	leave context.CancelCauseFunc

	running              sync.WaitGroup
	isWatching, isMoving bool
}

func scoutDelay(search time.Duration) time.Duration {
	longest := min(200*time.Millisecond+10*search, maxScoutDelay)
	return backoff.Policy{First: longest, Most: longest}.After(1)
}

// consider starts the watch, or the move to the active hub, if the last answer calls for it. One goroutine calls it.
func (s *scout) consider(ctx context.Context) {
	if _, isMember := s.present.Conn.(member); !isMember || !s.agent.Identity.Hubs().Several() {
		return
	}
	if !s.isWatching {
		s.isWatching = true
		s.running.Go(func() { s.watch(ctx) })
	}
	if _, relayed := s.present.active(); relayed && !s.isMoving {
		s.isMoving = true
		s.running.Go(func() { s.goDirect(ctx) })
	}
}

func (s *scout) isKnown(url string) bool {
	return slices.Contains(s.agent.Identity.Hubs().Addresses, url)
}

// goDirect moves from a standby to the active hub. It connects first, since the node may be unable to reach that hub.
func (s *scout) goDirect(ctx context.Context) {
	for failures, wait := 1, s.delay; backoff.Sleep(ctx, wait, nil); failures++ {
		wait = retryDirect.After(failures)
		named, relayed := s.present.active()
		if !relayed || named.URL == s.present.url || !s.isKnown(named.URL) {
			continue
		}
		direct, err := s.dial(ctx, []string{named.URL})
		if err == nil {
			s.swapReady(direct)
			s.leave(errMoved)
			return
		}
		wait = max(wait, crowdDelay(err, maxScoutDelay))
	}
}

// watch asks a standby to say when another hub becomes active. A hub whose machine has died
// closes no connection, and detecting that with pings would take one from each node every second.
func (s *scout) watch(ctx context.Context) {
	var tried []string
	for failures, wait := 1, s.delay; backoff.Sleep(ctx, wait, nil); failures++ {
		named, _ := s.present.active()
		others := slices.DeleteFunc(slices.Clone(s.agent.Identity.Hubs().Addresses), func(url string) bool {
			return url == s.present.url || url == named.URL || slices.Contains(tried, url)
		})
		wait = rewatch.After(failures)
		if len(others) == 0 && tried != nil {
			tried, wait = nil, 0
			continue
		}
		if len(others) == 0 {
			continue
		}
		standby, err := s.dial(ctx, s.order(others))
		if err != nil {
			tried, wait = nil, max(wait, crowdDelay(err, maxScoutDelay))
			continue
		}
		opened := time.Now()
		s.await(ctx, standby)
		_ = standby.Close()
		tried = append(tried, standby.url)
		if time.Since(opened) > steadyTime {
			failures, wait = 1, rewatch.After(1)
		}
	}
}

// await returns when the watch on standby fails, or has ended the present connection.
func (s *scout) await(ctx context.Context, standby *hubConn) {
	hub, isMember := standby.Conn.(member)
	for known := (wire.Active{}); isMember && s.isKnown(standby.url); {
		if named, _ := s.present.active(); named.Replaces(known) {
			known = named
		}
		asked, body := time.Now(), []byte(known.String())
		news, err := hub.Watch(ctx, s.agent.SignWatch(body), body)
		switch named, _ := s.present.active(); {
		case err != nil, !news.Replaces(known) && time.Since(asked) < time.Second:
			return
		case !news.Replaces(known):
		case news == named || news.URL == s.present.url:
			known = news
		default:
			if s.isKnown(news.URL) {
				s.rank(news.URL, active)
			}
			s.leave(errMoved)
			return
		}
	}
}
