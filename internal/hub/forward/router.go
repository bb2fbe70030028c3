// Package forward takes each admin call to the active hub: this process, or another member.
//
// A call is begun at most once, unless api.Repeatable says that it changes nothing. Until it is
// begun it can wait for an election or a hand-over. here.go begins it, there.go sends it to
// another member, and serve.go is the other end of that.
package forward

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/cluster"
	"postern/internal/hub/config"
	"postern/internal/localapi"
)

// How long a call waits before it is refused.
const (
	// electionTime counts from the last contact with an active hub. A call always waits leastWait.
	electionTime, leastWait = 5 * time.Second, time.Second
	// mostWait is for an active hub that is known, and does not take the call.
	mostWait = 15 * time.Second
	// staleAfter is for a call that has an older answer to fall back on.
	staleAfter = 3 * time.Second
)

// Router is the handler of the admin socket. Set its fields before the first call.
type Router struct {
	Cluster *cluster.Cluster
	Config  func() *config.Hub
	// Enter is as hub.Seat's.
	Enter func(context.Context) (_ *Office, during context.Context, leave func())
	// Own has the calls that concern this member, whatever its role.
	Own *http.ServeMux
	// Ending has the calls for the active hub that end its term, which therefore cannot wait for them.
	Ending *http.ServeMux
	// Peers has the calls that only other members can make.
	Peers *http.ServeMux
	// Stale serves staleCalls from this member's own copy.
	Stale func(api.Stale) http.Handler

	// taken counts every call, and begun those that this hub carries out.
	taken, begun door
	links        links
}

var staleCalls = []string{string(api.GetStatus), string(api.GetOverview), string(api.ListHubs)}

// call is one request on its way.
type call struct {
	w      http.ResponseWriter
	r      *http.Request
	name   string
	caller localapi.Caller
	// body is nil until the request has to be kept.
	body []byte
	// started is whether part of the answer has been written.
	started bool
}

// hold reads the request, so that it can be sent more than once, and so that a caller who leaves is noticed.
func (c *call) hold() (err error) {
	if c.body == nil {
		c.body, err = localapi.ReadRequest(c.r)
	}
	return err
}

func (c *call) request(ctx context.Context) *http.Request {
	ctx = localapi.WithCaller(ctx, c.caller)
	if c.body != nil {
		return localapi.Replay(ctx, c.r, c.body)
	}
	return c.r.WithContext(ctx)
}

// end writes err, if there is one.
func (c *call) end(err error) {
	clear(c.body)
	if err != nil {
		localapi.Fail(c.w, err, c.started)
	}
}

func has(mux *http.ServeMux, r *http.Request) bool {
	_, pattern := mux.Handler(r)
	return pattern != ""
}

// notBegunError is a try that had no effect.
type notBegunError struct{ error }

func isNotBegun(err error) bool {
	_, found := err.(notBegunError) //nolint:errorlint // it is never wrapped
	return found
}

func (rt *Router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	caller, err := localapi.CallerOf(r.Context())
	if rt.Cluster.Several() {
		caller.Hub = rt.Cluster.Name()
	}
	c := &call{w: w, r: r, name: localapi.NameOf(r), caller: caller}
	if err == nil {
		err = rt.take(c)
	}
	c.end(err)
}

func (rt *Router) take(c *call) error {
	leave, open := rt.taken.pass(c.name)
	if !open {
		return errStopping
	}
	defer leave()
	if has(rt.Own, c.r) {
		return rt.serveUntied(rt.Own, c)
	}
	for arrived, pause := time.Now(), 2*time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		changed := rt.Cluster.Changed()
		err := rt.here(c)
		if isNotBegun(err) && rt.Cluster.Several() {
			err = rt.there(c)
		}
		if !isNotBegun(err) {
			return err
		}
		if holdErr := c.hold(); holdErr != nil {
			return holdErr
		}
		if refusal := rt.giveUp(c, err, time.Since(arrived)); refusal != nil {
			return rt.refuse(c, refusal)
		}
		select {
		case <-changed:
		case <-time.After(pause):
		case <-c.r.Context().Done():
			return errStopping
		}
	}
}

var errStopping = api.CodeInterrupted.Errorf("the hub is stopping")

// refusal is why a call cannot reach the active hub: as an error, and for an answer that is stale.
type refusal struct {
	err error
	why string
}

// giveUp returns nil while a call that could not be begun should wait.
func (rt *Router) giveUp(c *call, cause error, waited time.Duration) *refusal {
	status := rt.Cluster.Status()
	limit := mostWait
	if slices.Contains(staleCalls, c.name) {
		limit = staleAfter
	}
	switch {
	case status.Removed:
		return &refusal{cluster.ErrRemoved, "it has been removed from the hubs"}
	case !status.Several && rt.taken.isShut():
		return &refusal{err: errStopping}
	case status.Active != "" && status.Active != status.Name && rt.Cluster.Keys.State() != api.Unlocked:
		return &refusal{api.ErrLockedStandby, "it is a locked standby, and cannot ask " + status.Active}
	case status.Several && status.Active == "":
		since := time.Since(status.LastContact)
		if status.LastContact.IsZero() { // it has just started
			since = waited
		}
		if waited < leastWait || waited < limit && since < electionTime {
			return nil
		}
		return &refusal{api.CodeNoMajority.Errorf("this hub reaches no majority of the %d hubs, so nothing was done: see `postern hub ls`",
			len(status.Members)), "it reaches no majority of the hubs"}
	case waited < limit:
		return nil
	}
	why := fmt.Sprintf("the active hub has not taken the command (%v)", cause)
	return &refusal{api.CodeNoMajority.Errorf("%s, so nothing was done: see `postern hub ls`", why), why}
}

func (rt *Router) refuse(c *call, r *refusal) error {
	if r.why == "" || !slices.Contains(staleCalls, c.name) {
		return r.err
	}
	rt.Stale(api.Stale{AsOf: rt.Cluster.Status().LastContact.UTC(), Why: r.why}).ServeHTTP(c.w, c.request(c.r.Context()))
	return nil
}

// Drain lets no more calls begin on this hub until reopen is called, and waits for those that have.
// It reports whether they all ended before ctx did.
func (rt *Router) Drain(ctx context.Context) (reopen func(), drained bool) { return rt.begun.shut(ctx) }

// Finish turns new calls away for good, and waits for the others, wherever they are carried out.
func (rt *Router) Finish(ctx context.Context) { rt.taken.shut(ctx) }
