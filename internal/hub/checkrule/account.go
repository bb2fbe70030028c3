package checkrule

import (
	"fmt"

	"postern/internal/wire"
)

// OnNode ends the name of a server or an account that only this node reaches.
func OnNode(node string) string { return " on " + node }

// ServerFor names the server that r reaches from a node. A local address is another server on each.
func (r *Rule) ServerFor(node string) string {
	if r.Probe.IsLocal() {
		return r.Probe.Service() + OnNode(node)
	}
	return r.Probe.Service()
}

// risksLockOut is false for Redis, which locks nobody out, and where there is neither user nor secret.
func (r *Rule) risksLockOut() bool {
	return r.Probe.Kind != wire.Redis && (r.User != "" || len(r.Secrets()) > 0)
}

// NeverForgets is whether r's server counts wrong passwords in a row, with no time limit.
func (r *Rule) NeverForgets() bool { return r.Probe.Kind == wire.MySQL && r.RetryRefused == 0 }

// AccountFor names what r logs in to from a node, or is empty if that is nothing that could be locked.
func (r *Rule) AccountFor(node string) string {
	if !r.risksLockOut() {
		return ""
	}
	secrets := r.Secrets()
	if r.Probe.Kind == wire.MySQL {
		secrets = []string{r.UserSecret} // every wrong password adds to one count
	}
	return fmt.Sprintf("%q at %s", append(secrets, r.User), r.ServerFor(node))
}

// Login is the part of r that decides whether its password is taken, and how soon it may be sent again.
func (r *Rule) Login() string {
	p := r.Probe
	parts := []string{r.User, string(p.Kind), p.Address, p.URL, string(p.Auth), p.Header, p.Headers["Host"], r.RetryRefused.String()}
	return fmt.Sprintf("%q", append(r.Secrets(), parts...))
}
