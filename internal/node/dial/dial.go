// Package dial is the node's side of dial mode. It keeps one HTTP/2 connection, on which the
// node's latest beat always waits for the hub's answer. Start at RunOver. With several
// hubs, finder chooses one, and scout watches for a better one.
package dial

import (
	"context"
	"errors"
	"fmt"
	"time"

	"postern/internal/backoff"
	"postern/internal/node"
	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

var reconnect = backoff.Policy{First: 100 * time.Millisecond, Most: 8 * time.Second}

const (
	// applyTime and checkTime are how long a beat waits for work to finish, so that one beat
	// reports the outcome. No push can arrive meanwhile, so the time for checks is short.
	applyTime = 100 * time.Millisecond
	checkTime = 5 * time.Millisecond
	// steadyTime is how long a connection must last for the back-off to start over.
	steadyTime = 2 * time.Second
)

// Conn carries beats to the hub, several at once.
type Conn interface {
	// Send returns the hub's answer, or nil if it had nothing to say.
	Send(ctx context.Context, claim wire.Claim, body []byte) ([]byte, error)
	Close() error
}

// Connector opens a connection to the hub that has this certificate.
type Connector func(ctx context.Context, hubURL string, certificate wire.Digest) (Conn, error)

// Run keeps the node connected, with no proxy, until ctx ends.
func Run(ctx context.Context, agent *node.Agent, hubURL string) error {
	return RunOver(ctx, HTTPS(nil), agent, hubURL)
}

// RunOver is Run with the given way to connect.
func RunOver(ctx context.Context, connect Connector, agent *node.Agent, hubURL string) error {
	retry(ctx, connect, agent, hubURL, func(ctx context.Context, d *dialler) error { return d.keepBeating(ctx) })
	return nil
}

// Announce tells the hub where a listening node is, in one beat. It keeps
// trying until that is done or ctx ends.
func Announce(ctx context.Context, connect Connector, agent *node.Agent, hubURL, endpoint string) {
	retry(ctx, connect, agent, hubURL, func(ctx context.Context, d *dialler) error {
		if err := d.take(d.exchange(ctx, false)()); err != nil {
			return err
		}
		return agent.Identity.SetEndpoint(endpoint)
	})
}

// retry runs use on new connections until it succeeds.
func retry(
	ctx context.Context, connect Connector, agent *node.Agent, hubURL string,
	use func(context.Context, *dialler) error,
) {
	f := &finder{connect: connect, agent: agent, first: hubURL}
	defer func() {
		if unused := f.swapReady(nil); unused != nil {
			_ = unused.Close()
		}
	}()
	for failures, lost := 1, time.Now(); ; failures++ {
		l, err := f.open(ctx)
		if err == nil {
			opened := time.Now()
			err = f.use(ctx, l, opened.Sub(lost), use)
			if agent.Contact().LastHeard.After(opened) {
				lost = time.Now()
				named, _ := l.active()
				if f.isNewTerm(named.Term) || lost.Sub(opened) > steadyTime || errors.Is(err, errMoved) {
					failures = 1
				}
			}
		}
		if err == nil || ctx.Err() != nil {
			return
		}
		if errors.Is(err, errMoved) {
			failures--
			continue
		}
		// Every failover causes one such error, so the first is not logged.
		isHandover := failures == 1 && errors.Is(err, pinnedtls.ErrNoActiveHub)
		if !isHandover && agent.NoteContact(err) {
			agent.Log.Warn("cannot reach the hub, and will keep trying", "reason", agent.Contact().Problem)
		}
		if !backoff.Sleep(ctx, max(reconnect.After(failures), crowdDelay(err, 4*time.Second)), nil) {
			return
		}
	}
}

// crowdDelay returns a random delay of up to longest if err comes from a busy hub, and otherwise 0.
// Each try costs such a hub time that it could give to another node.
func crowdDelay(err error, longest time.Duration) time.Duration {
	if !errors.Is(err, pinnedtls.ErrTurnedAway) {
		return 0
	}
	return backoff.Policy{First: longest, Most: longest}.After(1)
}

// use runs talk on l, and closes l. search is how long it took to find a hub.
func (f *finder) use(
	ctx context.Context, l *hubConn, search time.Duration, talk func(context.Context, *dialler) error,
) error {
	defer l.Close()
	ctx, leave := context.WithCancelCause(ctx)
	s := &scout{finder: f, present: l, delay: scoutDelay(search), leave: leave}
	s.consider(ctx)
	outcome := useless
	err := talk(ctx, &dialler{f.agent, l, func() {
		outcome = dropped
		named, relayed := l.active()
		f.agent.NoteHub(l.url, named.URL, relayed)
		s.consider(ctx)
	}})
	leave(nil)
	s.running.Wait()
	if err == nil {
		return nil
	}
	f.rank(l.url, outcome)
	if errors.Is(context.Cause(ctx), errMoved) {
		return errMoved
	}
	return fmt.Errorf("hub %s: %w", l.url, err)
}

// dialler exchanges beats and replies on one connection.
type dialler struct {
	agent *node.Agent
	conn  Conn
	// answered is called after each beat that went well.
	answered func()
}

// result is how one beat ended.
type result struct {
	answer []byte // nil if the hub had nothing to say
	took   time.Duration
	err    error
}

// keepBeating sends one beat after another, until something fails.
func (d *dialler) keepBeating(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The hub answers the first beat at once, so that the node knows that it is heard.
	if err := d.take(d.exchange(ctx, false)()); err != nil {
		return err
	}
	if err := d.agent.Identity.SetEndpoint(""); err != nil {
		d.agent.Log.Warn("cannot record the change of mode", "error", err)
	}
	type numbered struct {
		result
		beat int
	}
	results := make(chan numbered)
	d.agent.Settle(ctx, applyTime, checkTime)
	ended := backoff.NewSignal()
	ended.Raise()
	for latest := 0; ; latest++ {
		send := d.exchange(ctx, true)
		earlierEnded := ended
		thisEnded := backoff.NewSignal()
		ended = thisEnded
		go func() {
			defer thisEnded.Raise()
			r := send()
			// Replies must be taken in order: the agent refuses an older one after a newer one, and the hub
			// does not send its attempts again. The hub ends a beat when it gets the next, so this wait is short.
			if r.err == nil {
				backoff.Sleep(ctx, wire.AttemptLife, earlierEnded)
			}
			select {
			case results <- numbered{r, latest}:
			case <-ctx.Done():
			}
		}()
		for waiting := true; waiting; {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-d.agent.News:
				waiting = false
			case r := <-results:
				if r.beat != latest && r.answer == nil {
					continue // a newer beat ended it
				}
				if r.err == nil && r.answer == nil && r.took < time.Second {
					return errors.New("it ended the beat early: " +
						"is it stopping, or does a copy of this node run elsewhere?")
				}
				if err := d.take(r.result); err != nil {
					return err
				}
				d.agent.Settle(ctx, applyTime, checkTime)
				waiting = false
			}
		}
	}
}

// take acts on a beat's result.
func (d *dialler) take(r result) error {
	if r.err != nil {
		return r.err
	}
	if r.answer != nil {
		// A stale reply does no harm: the hub works out the next one from the next beat.
		if err := d.agent.Accept(r.answer); err != nil && !errors.Is(err, node.ErrStale) {
			return err
		}
	}
	if d.agent.NoteContact(nil) {
		d.agent.Log.Info("connected to the hub")
	}
	d.answered()
	return nil
}

// exchange makes a beat now, and returns the function that sends it and waits.
func (d *dialler) exchange(ctx context.Context, hold bool) func() result {
	claim, body, err := d.agent.Beat(hold)
	return func() result {
		if err != nil {
			return result{err: err}
		}
		started := time.Now()
		answer, err := d.conn.Send(ctx, claim, body)
		return result{answer, time.Since(started), err}
	}
}
