package forward

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/hub/access"
	"postern/internal/localapi"
)

// Between members a call is as on the admin socket, with these additions.
const (
	// callerHeader has a caller as JSON.
	callerHeader = "Postern-Caller"
	// readyPath asks whether a call would be begun now.
	readyPath = "/ready"
	// statusNotBegun is the answer of a member that is not active.
	statusNotBegun = http.StatusServiceUnavailable
)

// forwardedCaller is what one hub tells another of a caller. The connection says which hub that is.
type forwardedCaller struct {
	UID  int    `json:"uid"`
	Name string `json:"name"`
	localapi.Remote
}

// there has the active hub carry a call out, if that is another member.
func (rt *Router) there(c *call) error {
	active, known := rt.Cluster.Active()
	if !known || active == rt.Cluster.Name() {
		return errNotHere
	}
	if err := c.hold(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.r.Context())
	defer cancel()
	// The answer of a hub that hands over may still be on its way. That of a machine that is silent never comes.
	grace := time.Second
	if has(rt.Ending, c.r) {
		grace = mostWait
	}
	go rt.cancelWhenDeposed(ctx, cancel, active, grace)

	l, err := rt.reach(ctx, active, !api.Repeatable(c.name))
	if err != nil {
		return notBegunError{err}
	}
	err = rt.send(ctx, l, c)
	rt.links.release(l, err == nil || isNotBegun(err))
	if err == nil || isNotBegun(err) {
		return err
	}
	err = fmt.Errorf("the connection to %s was lost: %w", active, err)
	switch {
	case c.started || api.LongRunning(c.name):
		return api.CodeInterrupted.Wrap(err)
	case api.Repeatable(c.name):
		return notBegunError{err}
	}
	return api.OutcomeUnknown(err)
}

// cancelWhenDeposed returns when ctx ends, or when member has not been active for the whole grace.
func (rt *Router) cancelWhenDeposed(ctx context.Context, cancel func(), member string, grace time.Duration) {
	defer cancel()
	isActive := func() bool {
		active, _ := rt.Cluster.Active()
		return active == member
	}
	for {
		changed := rt.Cluster.Changed()
		if !isActive() && (!backoff.Sleep(ctx, grace, nil) || !isActive()) {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// reach returns a link to the active hub. With ask, that has just answered on it: a
// change that is sent to a hub which died earlier would have an unknown outcome for no reason.
func (rt *Router) reach(ctx context.Context, member string, ask bool) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, electionTime)
	defer cancel()
	go rt.cancelWhenDeposed(ctx, cancel, member, 0)
	l, err := rt.links.get(ctx, rt.Cluster, member)
	if err != nil || !ask {
		return l, err
	}
	response, err := l.roundTrip(ctx, http.MethodGet, readyPath, nil, nil)
	if err == nil {
		err = response.Body.Close()
	}
	if err != nil || response.StatusCode != http.StatusNoContent {
		rt.links.release(l, err == nil)
		return nil, errors.Join(err, errNotHere)
	}
	return l, nil
}

func (rt *Router) send(ctx context.Context, l *link, c *call) error {
	caller, err := json.Marshal(forwardedCaller{c.caller.UID, c.caller.Name, *access.Describe(rt.Config(), c.caller)})
	if err != nil {
		return err
	}
	response, err := l.roundTrip(ctx, c.r.Method, c.r.URL.EscapedPath(), http.Header{callerHeader: {string(caller)}}, bytes.NewReader(c.body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == statusNotBegun {
		return errNotHere
	}
	return c.copyAnswer(response)
}

// copyAnswer writes nothing until the answer has begun to come.
func (c *call) copyAnswer(response *http.Response) error {
	buffer := make([]byte, 16<<10)
	defer clear(buffer)
	for inLine := false; ; {
		n, err := response.Body.Read(buffer)
		if n > 0 {
			if !c.started {
				c.w.Header().Set("Content-Type", response.Header.Get("Content-Type"))
				c.w.WriteHeader(response.StatusCode)
			}
			c.started, inLine = true, buffer[n-1] != '\n'
			if _, err := c.w.Write(buffer[:n]); err != nil {
				return err
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && (inLine || c.started && !api.Repeatable(c.name)):
			// No error can follow half a line, and "ask again" must not follow a change's result.
			clear(c.body)
			panic(http.ErrAbortHandler)
		case err != nil:
			return err
		case !inLine && response.ContentLength < 0:
			_ = http.NewResponseController(c.w).Flush() // a caller who has gone ends the context
		}
	}
}
