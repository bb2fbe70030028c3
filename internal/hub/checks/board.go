// Package checks schedules health checks and keeps their results. The planner
// (planner.go) makes work and knows no node. The dispatcher (dispatch.go) gives
// each piece to a live node that is entitled to it, and fails over. Neither
// reads the vault: the hub seals a credential as it builds that node's reply.
// What keeps checks from locking an account is in scouts.go and package lockouts.
package checks

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"postern/internal/backoff"
	"postern/internal/hub/checkrule"
	"postern/internal/hub/config"
	"postern/internal/hub/lockouts"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// Fleet is the hub, as checks need it. It is called with the board's lock held.
type Fleet interface {
	Online(wire.NodeID) bool
	// LastPolled is when a poll of a listening node last ended, however it did.
	LastPolled(wire.NodeID) time.Time
	// Wake has a node's work derived again.
	Wake(wire.NodeID)
	// Idle is HubLocked or HubUnconfirmed while the hub sends nothing, and otherwise empty.
	Idle() (reason string)
}

// The reasons for which a hub measures nothing. It has one alert for those, and its checks none.
const (
	HubLocked      = "hub locked"
	HubUnconfirmed = "hub restored or recovered, and not yet confirmed"
)

// Board is safe for concurrent use.
type Board struct {
	// Changed is raised when a check's state changes.
	Changed backoff.Signal
	// Expected, if set, reports whether a node is about to come back, so that its checks should wait. Set it before Plan.
	Expected func(wire.NodeID) bool

	db    *store.DB
	fleet Fleet
	wake  backoff.Signal

	mu     sync.Mutex
	checks map[string]*check
	due    dueQueue
	// using indexes checks by secret.
	using map[string][]*check
	// arrivals says that nodes have changed or come online since the last sweep.
	arrivals bool
	// restarts is when nodes were found to have restarted, since the last sweep.
	restarts map[wire.NodeID]time.Time
	nodes    map[wire.NodeID]*registry.Node
	// matching lists nodes by each word that can stand in `from`.
	matching map[string][]wire.NodeID
	attempts map[string]*job
	queued   map[wire.NodeID][]*job
	mutes    map[string]time.Time
	// levels is what each node understood when it last took an attempt.
	levels map[wire.NodeID]wire.CheckLevel
	// parties are by account.
	parties  map[string]*party
	lockouts *lockouts.Ledger

	// saving keeps an older copy of the pauses from being stored over a newer one. It is taken before mu.
	saving sync.Mutex
}

// check is a rule and what is known of it.
type check struct {
	*checkrule.Rule
	// lacksFile says that the hub could not read the rule's ca_file.
	lacksFile bool
	// series has one entry for each node with Each, and else one under "".
	series map[string]*series
	// preferred is the node that last gave a verdict.
	preferred wire.NodeID
	due       time.Time
	// urgent says that the next run replaces one in progress, whose credential is stale.
	urgent  bool
	index   int // in the dueQueue
	unsaved bool
}

// Open makes a board with no checks.
func Open(db *store.DB, fleet Fleet, nodes []*registry.Node) (*Board, error) {
	b := &Board{
		Changed: backoff.NewSignal(), db: db, fleet: fleet, wake: backoff.NewSignal(),
		checks: map[string]*check{}, restarts: map[wire.NodeID]time.Time{},
		nodes: map[wire.NodeID]*registry.Node{}, matching: map[string][]wire.NodeID{},
		attempts: map[string]*job{}, queued: map[wire.NodeID][]*job{}, mutes: map[string]time.Time{},
		levels: map[wire.NodeID]wire.CheckLevel{}, parties: map[string]*party{},
	}
	for _, node := range nodes {
		b.SetNode(node)
	}
	return b, db.View(func(tx store.Tx) (err error) {
		if b.lockouts, err = lockouts.Load(tx, b.wake.Raise); err != nil {
			return err
		}
		_, err = tx.GetJSON(store.Meta, mutesRow, &b.mutes)
		return err
	})
}

// Configure replaces the checks. New and edited ones run at once.
func (b *Board) Configure(configured []config.Check) error {
	var rules []*checkrule.Rule
	var stored map[string]map[string]*series
	err := b.db.Update(func(tx store.Tx) (err error) {
		if rules, err = checkrule.Revise(tx, configured); err != nil {
			return err
		}
		stored, err = b.loadHistory(tx, rules)
		return err
	})
	if err != nil {
		return err
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.checks
	b.checks, b.using, b.due = make(map[string]*check, len(rules)), map[string][]*check{}, nil
	var fresh []*check
	for i, rule := range rules {
		c := old[rule.Name]
		if delete(old, rule.Name); c == nil {
			c = &check{series: map[string]*series{}}
			maps.Copy(c.series, stored[rule.Name])
		}
		if lacksFile := configured[i].Fault != nil; c.Rule == nil || c.Revision != rule.Revision || c.lacksFile != lacksFile {
			b.abandon(c)
			c.lacksFile = lacksFile
			c.Rule, c.due, fresh = rule, rule.NextDue(time.Now()), append(fresh, c)
			b.align(c)
		}
		b.checks[rule.Name] = c
		b.due.add(c)
		for _, name := range rule.Secrets() {
			b.using[name] = append(b.using[name], c)
		}
	}
	for _, gone := range old {
		for key := range gone.series {
			b.dismiss(gone, key)
		}
	}
	byName := make(map[string]*checkrule.Rule, len(rules))
	for name, c := range b.checks {
		byName[name] = c.Rule
	}
	b.lockouts.FollowRules(byName)
	b.hasten(fresh)
	b.Changed.Raise()
	return nil
}

// SetNode follows a node's enrolment, labels and revocation.
func (b *Board) SetNode(node *registry.Node) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if old := b.nodes[node.ID]; old != nil {
		if old.Name != node.Name {
			b.lockouts.Rename(old.Name, node.Name)
		}
		if node.Active() && old.Tag == node.Tag {
			b.nodes[node.ID] = node // it may have begun to listen
			return
		}
		for _, word := range old.Words() {
			b.matching[word] = slices.DeleteFunc(b.matching[word], func(id wire.NodeID) bool { return id == node.ID })
			if len(b.matching[word]) == 0 {
				delete(b.matching, word)
			}
		}
		delete(b.nodes, node.ID)
	}
	if node.Active() {
		b.nodes[node.ID] = node
		for _, word := range node.Words() {
			b.matching[word] = append(b.matching[word], node.ID)
		}
	}
	b.arrivals = true
	b.wake.Raise()
}

// eligible lists the nodes that may run c, each once. It needs b.mu.
func (b *Board) eligible(c *check) []wire.NodeID {
	if len(c.From) == 1 {
		return b.matching[c.From[0]]
	}
	return b.matchingAny(c.From)
}

// Matching lists the active nodes that have any of these names or labels.
func (b *Board) Matching(words []string) []wire.NodeID {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.matchingAny(words)
}

func (b *Board) matchingAny(words []string) (all []wire.NodeID) {
	for _, word := range words {
		all = append(all, b.matching[word]...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// NodeArrived says that a node is heard again, so what had nowhere to run can.
// One that has restarted will never report what it had taken.
func (b *Board) NodeArrived(node wire.NodeID, restarted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if restarted {
		b.restarts[node] = time.Now()
	}
	b.arrivals = true
	b.wake.Raise()
}

// Using returns the rules that log in with any of the secrets, by name.
func (b *Board) Using(secrets []string) []*checkrule.Rule {
	b.mu.Lock()
	defer b.mu.Unlock()
	return rulesOf(b.users(secrets))
}

// Rules lists every check, in no order.
func (b *Board) Rules() []*checkrule.Rule {
	b.mu.Lock()
	defer b.mu.Unlock()
	return rulesOf(slices.Collect(maps.Values(b.checks)))
}

func rulesOf(checks []*check) (rules []*checkrule.Rule) {
	for _, c := range checks {
		rules = append(rules, c.Rule)
	}
	return rules
}

func (b *Board) users(secrets []string) (found []*check) {
	for _, name := range secrets {
		found = append(found, b.using[name]...)
	}
	slices.SortFunc(found, func(a, b *check) int { return strings.Compare(a.Name, b.Name) })
	return slices.Compact(found)
}

// SecretsChanged runs the checks that use them at once.
func (b *Board) SecretsChanged(secrets []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	users := b.users(secrets)
	b.lockouts.FollowSecrets(secrets, rulesOf(users))
	b.hasten(users)
}

// RunAll runs every check at once, unless it is paused.
func (b *Board) RunAll() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hasten(slices.Collect(maps.Values(b.checks)))
}
