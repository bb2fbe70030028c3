package nodeserver

import (
	"time"

	"postern/internal/cli"
	"postern/internal/hub/fleet"
	"postern/internal/hub/registry"
)

// runs tells a node that restarts from one whose disk was copied: a run that
// another has replaced comes back only if both are alive.
type runs struct{ latest, former string }

// note takes a beat's run. It reports whether the last beat had another, and whether this is the one before that.
func (r *runs) note(run string) (changed, cameBack bool) {
	if run == r.latest {
		return false, false
	}
	cameBack = run == r.former
	r.latest, r.former = run, r.latest
	return true, cameBack
}

// noteCloned takes the former endpoint at which a copy was heard, if it was.
func (srv *Server) noteCloned(node *registry.Node, elsewhere string) {
	srv.Fleet.UpdateLink(node.ID, func(l *fleet.Link) { l.Cloned, l.ClonedAt = whyCloned(node.Name, elsewhere), time.Now() })
}

func whyCloned(name, elsewhere string) string {
	why := "it is cloned: several machines report with its keys. On each copy, stop postern-node, " +
		"empty its state directory, and enrol it under a name of its own"
	if elsewhere != "" {
		why += ". If the one at its former address is the original, run `postern node endpoint " + name + " " + cli.ShellQuote(elsewhere) + "`"
	}
	return why
}
