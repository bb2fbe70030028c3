package hub

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"postern/internal/hub/api"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/wire"
)

// Status reports every node that has not been revoked.
func (h *Hub) Status(Caller, none) (api.Status, error) {
	nodes := slices.DeleteFunc(h.registry.Nodes(), func(node *registry.Node) bool { return !node.Active() })
	status := api.Status{Vault: h.vault.State(), Checks: h.checks.List()}
	h.mu.Lock()
	defer h.mu.Unlock()
	status.Revision, status.Nodes = h.revision, h.viewNodes(nodes)
	return status, nil
}

// ListNodes reports revoked nodes too.
func (h *Hub) ListNodes(Caller, none) ([]api.Node, error) {
	nodes := h.registry.Nodes()
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.viewNodes(nodes), nil
}

// ShowNode reports one node.
func (h *Hub) ShowNode(_ Caller, name string) (api.NodeDetail, error) {
	node, err := h.named(name)
	if err != nil {
		return api.NodeDetail{}, err
	}
	received, err := h.received(node.ID)
	h.mu.Lock()
	defer h.mu.Unlock()
	return api.NodeDetail{Node: h.viewNode(node), Received: received}, err
}

// Summary is one line on the hub's state.
func (h *Hub) Summary() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	active, online := 0, 0
	for _, s := range h.sessions {
		if h.registry.Node(s.id).Active() {
			if active++; s.online() {
				online++
			}
		}
	}
	state := map[vault.State]string{
		vault.Uninitialised: "no vault yet: run `postern init`",
		vault.Locked:        "LOCKED: run `postern unlock`",
		vault.Unlocked:      "unlocked",
	}[h.vault.State()]
	return fmt.Sprintf("%s; %d of %d nodes online", state, online, active)
}

// The view functions need h.mu.

func (h *Hub) viewNodes(nodes []*registry.Node) []api.Node {
	views := make([]api.Node, len(nodes))
	for i, node := range nodes {
		views[i] = h.viewNode(node)
	}
	return views
}

func (h *Hub) viewNode(node *registry.Node) api.Node {
	s := h.session(node.ID)
	view := api.Node{
		Name: node.Name, ID: node.ID, Mode: "dial", Endpoint: node.Endpoint, Enrolled: node.Enrolled,
		Labels: map[string]string{}, Grants: append([]string{}, node.Grants...), Targets: []api.Target{},
		State: api.Online, Host: s.host,
		LastSeen: s.lastSeen.UTC().Truncate(time.Millisecond), LastPolled: s.lastPolled.UTC().Truncate(time.Millisecond),
	}
	maps.Copy(view.Labels, node.Labels)
	if node.Endpoint != "" {
		view.Mode = "listen"
	}
	if !node.Active() {
		view.State = api.Revoked
		return view
	}
	if !s.online() {
		view.State, view.Reason = api.Offline, s.whyOffline()
	}
	for _, t := range s.targets {
		view.Targets = append(view.Targets, h.viewTarget(node, s, t))
	}
	return view
}

func (s *session) whyOffline() string { return cmp.Or(s.fault, "it has stopped reporting") }

func (h *Hub) viewTarget(node *registry.Node, s *session, t *target) api.Target {
	view := api.Target{Name: t.Name, Selectors: t.Selectors, State: t.State, Reason: t.Reason, Revision: t.Offered.Revision}
	switch o := h.offerFor(node, t, nil); {
	case o.blocked != "":
		view.State, view.Reason = wire.Blocked, o.blocked
	case o.hash == t.Offered.Hash:
	case h.vault.State() != vault.Unlocked:
		view.State, view.Reason = api.Behind, vault.ErrLocked.Error()
	case !s.online():
		view.State, view.Reason = api.Behind, "the node is offline: "+s.whyOffline()
	default:
		view.State, view.Reason = api.Behind, "the values are on their way"
	}
	return view
}

// uses returns the targets that select any of the secrets.
func (h *Hub) uses(secrets []string) []api.Use {
	uses := []api.Use{}
	h.mu.Lock()
	h.eachUser(h.watching(secrets), func(s *session, t *target) {
		if node := h.registry.Node(s.id); node.Active() {
			uses = append(uses, api.Use{Node: node.Name, Target: h.viewTarget(node, s, t)})
		}
	})
	h.mu.Unlock()
	sortUses(uses)
	return uses
}

func sortUses(uses []api.Use) {
	slices.SortFunc(uses, func(a, b api.Use) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name)) })
}

// users names what would miss a secret.
func (h *Hub) users(name string) (users []string) {
	for _, use := range h.uses([]string{name}) {
		users = append(users, use.Node+"/"+use.Name)
	}
	for _, check := range h.checksUsing([]string{name}) {
		users = append(users, "check "+check)
	}
	return users
}

// summarise lists the first few words.
func summarise(words []string) string {
	const most = 5
	if len(words) <= most {
		return strings.Join(words, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(words[:most], ", "), len(words)-most)
}

// Who says where a secret is, and at which version.
func (h *Hub) Who(_ Caller, name string) (api.Whereabouts, error) {
	if err := names.CheckSecret(name); err != nil {
		return api.Whereabouts{}, err
	}
	who := api.Whereabouts{Name: name, Targets: h.uses([]string{name}), Checks: h.checksUsing([]string{name})}
	err := h.db.View(func(tx store.Tx) error {
		history, err := vault.History(tx, name)
		for _, v := range history {
			if who.Version = v.Number; v.Removed {
				who.Version = 0
			}
			for i, use := range who.Targets {
				if v.Revision <= use.Revision && use.State != wire.Blocked {
					who.Targets[i].Version = who.Version
				}
			}
		}
		return err
	})
	return who, h.suggestSecret(err)
}
