package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"postern/internal/api"
)

const (
	approvalLife = time.Hour
	// keptDecisions is far more than one operator's tabs can send while one is under way.
	keptDecisions = 64
)

// decisions has each review page decide once, however often its buttons are pressed.
type decisions struct {
	mu     sync.Mutex
	latest []decided
}

type decided struct {
	page string
	// result waits for the hub, and returns the address that reports the decision.
	result func() (string, error)
}

// once runs decide, unless the page has sent a decision before. It returns the first one's result.
func (d *decisions) once(page string, decide func() (string, error)) (string, error) {
	d.mu.Lock()
	i := slices.IndexFunc(d.latest, func(earlier decided) bool { return earlier.page == page })
	if i < 0 {
		d.latest = append(d.latest[max(0, len(d.latest)-keptDecisions):], decided{page, sync.OnceValues(decide)})
		i = len(d.latest) - 1
	}
	result := d.latest[i].result
	d.mu.Unlock()
	return result()
}

func (s *site) decide(w http.ResponseWriter, r *http.Request) {
	decision, valid := parseDecision(r)
	if !valid {
		http.Error(w, "That is no decision of the review page's.", http.StatusBadRequest)
		return
	}
	next, err := s.decisions.once(r.PostFormValue("page"), func() (string, error) {
		// At a second click the browser drops this request, and waits for the same result in another.
		_, err := ask(context.WithoutCancel(r.Context()), s.hub, api.Decide, decision)
		return fmt.Sprintf("held?%s=%d", r.PostFormValue("verb"), len(decision.Pushes)), err
	})
	if err != nil {
		v := &view{Dashboard: s.Dashboard, Tab: "held"}
		status := v.describe(err)
		if !answered(err) || api.CodeOf(err) == api.CodeOutcomeUnknown {
			v.Title = "The decision may or may not have been made"
		}
		v.Still = true // there is nothing at this address to fetch again
		s.render(w, status, "error", v)
		return
	}
	// http.Redirect would resolve this against the path that has lost the gate's prefix.
	w.Header().Set("Location", next)
	w.WriteHeader(http.StatusSeeOther)
}

func parseDecision(r *http.Request) (decision api.Decision, valid bool) {
	verb := r.PostFormValue("verb")
	decision = api.Decision{Pushes: make([]api.HeldRef, len(r.PostForm["push"])), Deny: verb == "deny", Life: approvalLife}
	valid = (verb == "approve" || verb == "deny") && r.PostFormValue("page") != ""
	for i, ref := range r.PostForm["push"] {
		valid = valid && json.Unmarshal([]byte(ref), &decision.Pushes[i]) == nil
	}
	for _, word := range r.PostForm["denied"] {
		name, number, _ := strings.Cut(word, ":")
		version, err := strconv.ParseUint(number, 10, 64)
		valid = valid && err == nil
		decision.Denied = append(decision.Denied, api.Ref{Name: name, Version: version})
	}
	return decision, valid
}
