package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"postern/internal/localapi"
	"postern/internal/node"
	"postern/internal/node/apply"
	"postern/internal/node/config"
	"postern/internal/node/hubnames"
	"postern/internal/node/identity"
	"postern/internal/node/ledger"
	"postern/internal/wire"
)

type none = localapi.None

// The calls on the control socket, which only the node's own user can open.
const (
	GetStatus localapi.Call[none, Status]                       = "status"
	Reload    localapi.Call[none, Unapplied]                    = "reload"
	ResetMark localapi.Call[none, none]                         = "reset-mark"
	Upload    localapi.Call[[]string, wire.Receipt]             = "upload"
	Prune     localapi.Call[ledger.PruneRequest, ledger.Pruned] = "prune"
	// Want says that a service is waiting for the named target.
	Want localapi.Call[string, none] = "want"
	// GetDigest gives the [config.Node.Digest] of the running config.
	GetDigest localapi.Call[none, string] = "config-digest"
)

// Status is the node as it sees itself.
type Status struct {
	Name    string         `json:"name"`
	ID      wire.NodeID    `json:"id"`
	Mode    config.Mode    `json:"mode"`
	Hub     node.Contact   `json:"hub"`
	Targets []apply.Status `json:"targets"`
	// Leftovers are files that Postern wrote and no longer updates.
	Leftovers []ledger.Leftover `json:"leftovers,omitempty"`
	// Fallback is why the node runs on its last good config, if it does.
	Fallback config.Reason `json:"config_fallback,omitempty"`
	// Proxy is the one through which the node reaches its hub, without a user or password.
	Proxy string `json:"proxy,omitempty"`
	// Hubs is the last term and addresses that the node was told of, if it has had several hubs.
	Hubs wire.Hubs `json:"hubs,omitzero"`
	// HubNames has the addresses of each host name in hub_addresses.
	HubNames hubnames.Book `json:"hub_names,omitempty"`
	Unapplied
}

// Unapplied is what a reload could not apply.
type Unapplied struct {
	// NeedsRestart lists the keys that keep their old values until a restart.
	NeedsRestart []string `json:"needs_restart,omitempty"`
	// BrokenDropIns names the drop-ins that have an error, and so were not applied.
	BrokenDropIns config.Reason `json:"broken_drop_ins,omitempty"`
}

func unappliedOf(cfg *config.Node) Unapplied { return Unapplied{cfg.NeedsRestart, cfg.DropInReason()} }

// Warning names the keys, and is empty if there are none.
func (u Unapplied) Warning() string {
	if u.NeedsRestart == nil {
		return ""
	}
	return "the change to " + strings.Join(u.NeedsRestart, ", ") + " needs a restart"
}

// HubLines has a line for each of several hubs.
func (s Status) HubLines() (lines []string) {
	if !s.Hubs.Several() {
		return nil
	}
	for _, url := range identity.Addresses(s.Hub.URL, s.Hubs.Addresses) {
		switch {
		case s.Hub.Problem != "":
		case url == s.Hub.URL && s.Hub.RelaysTo != "":
			url += " is a standby, and relays for this node"
		case url == s.Hub.URL:
			url += " is active, and this node is connected to it"
		case url == s.Hub.RelaysTo:
			url += " is active"
		}
		lines = append(lines, url)
	}
	return lines
}

// Summary is one line on the node's state.
func (s Status) Summary() string {
	current := 0
	for _, t := range s.Targets {
		if t.State == wire.Current {
			current++
		}
	}
	contact := "in touch with the hub"
	switch {
	case s.Hub.Problem != "":
		contact = s.Hub.Problem
	case s.Hub.LastHeard.IsZero():
		contact = "waiting for the hub"
	case s.Proxy != "" && s.Mode == config.Dial:
		contact += ", through the proxy " + s.Proxy
	}
	summary := fmt.Sprintf("%s (%s): %d of %d targets current; %s", s.Name, s.Mode, current, len(s.Targets), contact)
	if i := slices.IndexFunc(s.HubNames, func(e hubnames.Entry) bool { return e.Problem != "" }); i >= 0 {
		summary += "; " + s.HubNames[i].String()
	}
	if warning := s.Warning(); warning != "" {
		summary += "; " + warning
	}
	if s.BrokenDropIns != "" {
		summary += "; " + string(s.BrokenDropIns)
	}
	if s.Fallback != "" {
		return fmt.Sprintf("RUNNING ON THE LAST GOOD CONFIG: %s. %s", s.Fallback, summary)
	}
	return summary
}

func (d *daemon) status() Status {
	l, cfg := d.instance.Load(), d.config.Load()
	via, _ := l.routes.To(l.hubURL) // a malformed proxy is reported in Hub.Problem
	return Status{
		Name: l.identity.Name, ID: l.identity.ID, Mode: cfg.Mode, Hub: l.agent.Contact(),
		Targets: l.files.Status(), Leftovers: l.files.Leftovers(), Fallback: cfg.Fallback,
		Proxy: via.String(), Hubs: l.identity.Hubs(), HubNames: d.hubNames(), Unapplied: unappliedOf(cfg),
	}
}

func (d *daemon) routes() http.Handler {
	mux := http.NewServeMux()
	localapi.Handle(mux, GetStatus, func(localapi.Caller, none) (Status, error) { return d.status(), nil })
	localapi.Handle(mux, GetDigest, func(localapi.Caller, none) (string, error) { return d.config.Load().Digest(), nil })
	localapi.Handle(mux, Reload, func(localapi.Caller, none) (Unapplied, error) {
		err := d.reload()
		return unappliedOf(d.config.Load()), err
	})
	localapi.Handle(mux, ResetMark, func(localapi.Caller, none) (none, error) {
		l := d.instance.Load()
		defer l.agent.News.Raise()
		return none{}, errors.Join(l.identity.Marks.Reset(), l.identity.ForgetTerm())
	})
	upload := func(ctx context.Context, _ localapi.Caller, targets []string) (wire.Receipt, error) {
		return d.instance.Load().sources.Upload(ctx, targets)
	}
	localapi.HandleSlow(mux, Upload, upload)
	prune := func(ctx context.Context, _ localapi.Caller, request ledger.PruneRequest) (ledger.Pruned, error) {
		return d.instance.Load().files.Prune(ctx, request)
	}
	localapi.HandleSlow(mux, Prune, prune)
	localapi.Handle(mux, Want, func(_ localapi.Caller, target string) (none, error) {
		d.instance.Load().files.Want(target)
		return none{}, nil
	})
	d.serveInspection(mux)
	return mux
}
