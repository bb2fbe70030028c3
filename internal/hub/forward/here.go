package forward

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"postern/internal/api"
	"postern/internal/hub/cluster"
	"postern/internal/hub/store"
	"postern/internal/localapi"
)

// Office is this member's term as the active hub.
type Office struct {
	Tenure *cluster.Tenure
	Routes http.Handler
	Admit  func(localapi.Caller) error
}

var (
	errNotHere     = notBegunError{errors.New("it is handing over, or has yet to take over")}
	errInterrupted = api.CodeInterrupted.Errorf("the hub has stopped, or is no longer the active one")
)

// here carries a call out, if this hub is active.
func (rt *Router) here(c *call) error {
	pass, open := rt.begun.pass(c.name)
	defer pass()
	if !open {
		return errNotHere
	}
	office, during, leave := rt.Enter(c.r.Context())
	leave = sync.OnceFunc(leave)
	defer leave()
	// Without this a hub that was paused, and deposed meanwhile, would answer from what it last knew.
	if office == nil || office.Tenure.Verify(during) != nil {
		return errNotHere
	}
	if c.caller.Remote != nil {
		if err := office.Admit(c.caller); err != nil {
			return err
		}
	}
	if has(rt.Ending, c.r) {
		leave()
		pass()
		return rt.serveUntied(rt.Ending, c)
	}
	defer c.hurryAfter(during)()
	repeatable := api.Repeatable(c.name)
	if repeatable {
		if err := c.hold(); err != nil {
			return err
		}
	}
	var err error
	c.started, err = localapi.Try(office.Routes, c.w, c.request(during))
	switch {
	case err == nil || !isInDoubt(err) && during.Err() == nil && !hasEnded(office.Tenure):
		return err
	case c.started || api.LongRunning(c.name):
		return errInterrupted
	case !repeatable:
		return api.OutcomeUnknown(err)
	case errors.Is(err, store.ErrInDoubt): // it says what is wrong with the disk
		return err
	}
	return errNotHere
}

// serveUntied serves a call that is tied to no term.
func (rt *Router) serveUntied(mux *http.ServeMux, c *call) (err error) {
	c.started, err = localapi.Try(mux, c.w, c.request(c.r.Context()))
	if isInDoubt(err) {
		return api.OutcomeUnknown(err)
	}
	return err
}

// isInDoubt includes a commit that was refused, since the command may have made others before it.
func isInDoubt(err error) bool {
	return errors.Is(err, store.ErrUnknownOutcome) || errors.Is(err, store.ErrNotActive) || errors.Is(err, store.ErrInDoubt)
}

func hasEnded(t *cluster.Tenure) bool {
	select {
	case <-t.Lost():
		return true
	default:
		return false
	}
}

// hurryAfter keeps a caller who has stopped reading or writing from holding up the next term.
func (c *call) hurryAfter(during context.Context) (over func()) {
	grace := 5 * time.Second
	if api.LongRunning(c.name) {
		grace = 100 * time.Millisecond
	}
	conn, hurried, unread := http.NewResponseController(c.w), make(chan struct{}), c.body == nil
	limit := func(deadline time.Time) { // it fails only on a connection that has closed
		_ = conn.SetWriteDeadline(deadline)
		if unread {
			_ = conn.SetReadDeadline(deadline)
		}
	}
	forget := context.AfterFunc(during, func() {
		defer close(hurried)
		limit(time.Now().Add(grace))
	})
	return func() {
		if !forget() {
			<-hurried
			limit(time.Time{})
		}
	}
}
