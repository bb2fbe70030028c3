package hub

import (
	"time"

	"postern/internal/doctor"
)

// clonedFor outlasts the longest that a clone waits to dial again.
const clonedFor = time.Minute

// runs tells a node that restarts from one whose disk was copied: a run that
// another has replaced comes back only if both are alive. Hub.mu guards it.
type runs struct {
	latest, former string
	cameBack       time.Time
	// elsewhere is a former endpoint at which one of them was heard.
	elsewhere string
}

// note takes a beat's run, and reports whether the last beat had another.
func (r *runs) note(run string) (changed bool) {
	if run == r.latest {
		return false
	}
	if run == r.former {
		r.cameBack, r.elsewhere = time.Now(), ""
	}
	r.latest, r.former = run, r.latest
	return true
}

func (r *runs) cloned() bool { return time.Since(r.cameBack) < clonedFor }

func (r *runs) whyCloned(name string) string {
	why := "it is cloned: several machines report with its keys. On each copy, stop postern-node, " +
		"empty its state directory, and enrol it under a name of its own"
	if r.elsewhere != "" {
		why += ". If the one at its former address is the original, run `postern node endpoint " + name + " " + doctor.Quote(r.elsewhere) + "`"
	}
	return why
}
