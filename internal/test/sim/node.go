package sim

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/node"
	"postern/internal/node/apply"
	"postern/internal/node/attempts"
	"postern/internal/node/config"
	"postern/internal/node/dial"
	"postern/internal/node/identity"
	"postern/internal/node/sources"
	"postern/internal/service"
	"postern/internal/wire"
)

// Node is a real agent that dials, with its files in a directory of its own.
type Node struct {
	Name string
	// Invite is what the node enrols with.
	Invite api.InviteRequest

	world    *World
	dir      string
	config   *config.Node
	services services
	sources  atomic.Pointer[sources.Keeper]
	agent    atomic.Pointer[node.Agent]
	end      context.CancelFunc
	done     sync.WaitGroup
	running  atomic.Bool

	// World.mu guards these.
	cut  bool
	conn *conn
}

// Target is the config of a JSON file that a unit of the same name reads. Lines may be added to it.
func Target(name string, selectors ...string) string {
	return TargetAs("json", name, name, selectors...)
}

// TargetAs is Target with another format or unit.
func TargetAs(format, unit, name string, selectors ...string) string {
	return fmt.Sprintf("[[target]]\nname = %q\npath = 'files/%[1]s'\nformat = %q\nreload_units = [%q]\nsecrets = ['%s']\n",
		name, format, unit, strings.Join(selectors, "', '"))
}

// Source is the config of a target whose file goes to the hub as a secret.
func Source(name, secret string) string {
	return fmt.Sprintf("[[target]]\nname = %q\npath = 'files/%[1]s'\nsource = %q\n", name, secret)
}

// NewNode makes a node that has neither enrolled nor started. It is invited with the
// label role=web and a grant of each top folder that its targets select.
func (w *World) NewNode(name string, targets ...string) *Node {
	n := &Node{Name: name, world: w, dir: filepath.Join(w.dir, "node-"+name)}
	n.services.node = n
	w.Must(os.MkdirAll(n.Path(""), 0o700))
	n.Configure(targets...)
	n.Invite = api.InviteRequest{Name: name, Labels: []string{"role=web"}, Life: time.Hour}
	for _, t := range n.config.Targets {
		for _, selector := range t.Secrets {
			folder, _, _ := strings.Cut(string(selector), "/")
			n.Invite.Grants = append(n.Invite.Grants, folder)
		}
	}
	w.Nodes = append(w.Nodes, n)
	return n
}

// AddNode is NewNode, enrolled, started and at rest.
func (w *World) AddNode(name string, targets ...string) *Node {
	n := w.NewNode(name, targets...)
	n.Enrol()
	w.Rest()
	return n
}

// AddNodes adds alike nodes, named web01, web02 and so on.
func (w *World) AddNodes(count int, targets ...string) (added []*Node) {
	for range count {
		n := w.NewNode(fmt.Sprintf("web%02d", len(w.Nodes)+1), targets...)
		n.Enrol()
		added = append(added, n)
	}
	w.Rest()
	return added
}

// Configure replaces the targets of a node that is stopped. Unless a target sets
// settle, a reload counts as good at once, and only a soak sees a later failure.
func (n *Node) Configure(targets ...string) {
	path := filepath.Join(n.dir, "node.toml")
	err := os.WriteFile(path, []byte("state_dir = 'state'\nsettle = '0s'\n"+strings.Join(targets, "\n")), 0o600)
	n.world.Must(err)
	n.config, err = config.Load(path)
	n.world.Must(err)
}

// Targets is the node's config of them.
func (n *Node) Targets() []config.Target { return n.config.Targets }

// Enrol gives the node a new identity, in place of any that has its name, and starts it.
func (n *Node) Enrol() {
	n.Stop()
	request := n.Invite
	request.Replace = slices.ContainsFunc(n.world.Status().Nodes, func(known api.Node) bool {
		return known.Name == n.Name && known.State != api.Revoked
	})
	invited, err := n.world.Hub.Invite(Root, request)
	n.world.Must(err)
	n.world.Must(n.EnrolWith(invited.Token, ""))
	n.Start()
}

// EnrolWith presents a token for a node that is stopped. host completes the name, if the token is for several.
func (n *Node) EnrolWith(token, host string) error {
	parsed, err := wire.ParseToken(token)
	state, stateErr := durable.OpenState(durable.OS{}, n.config.StateDir)
	n.world.Must(err, stateErr)
	defer state.Close()
	application := identity.EnrollOptions{Token: parsed, Host: host, Send: n.world.Hub.Enroll}
	_, _, err = identity.Enroll(n.world.T.Context(), state, application)
	return err
}

// Running is false for a node that was stopped, or has learned that it is revoked.
func (n *Node) Running() bool { return n.running.Load() }

// Start runs the node from its state directory.
func (n *Node) Start() {
	n.Stop()
	var ctx context.Context
	ctx, n.end = context.WithCancel(context.Background())
	n.running.Store(true)
	n.done.Go(func() {
		defer n.running.Store(false)
		err := errRenewed
		for errors.Is(err, errRenewed) {
			err = n.live(ctx)
		}
		if err != nil && !errors.Is(err, errRevoked) {
			n.world.T.Errorf("node %s has stopped: %v", n.Name, err)
		}
	})
}

// Stop ends the node, once it has finished what it is writing.
func (n *Node) Stop() {
	if n.end == nil {
		return
	}
	n.end()
	n.done.Wait()
	n.world.changeLinks(func() { n.end, n.conn = nil, nil })
	time.Sleep(restartTime)
}

var (
	errRenewed = errors.New("the identity has changed")
	errRevoked = errors.New("the node is revoked")
)

// live joins the node's parts as its daemon does, and runs them under one set of keys.
func (n *Node) live(ctx context.Context) error {
	state, err := durable.OpenState(durable.OS{}, n.config.StateDir)
	if err != nil {
		return err
	}
	defer state.Close()
	id, err := identity.Load(state)
	if err != nil {
		return err
	}
	defer id.Close()
	cfg, err := n.config.ForNode(id.Name)
	if err != nil {
		return err
	}
	log, news := n.world.logger(n.Name), backoff.NewSignal()
	options := apply.Options{Disk: durable.OS{}, State: state, Identity: id, Units: &n.services, NoInotify: true, Log: log, News: news}
	files, err := apply.Open(options, cfg)
	if err != nil {
		return err
	}
	defer files.Close()
	ctx, stopChecks := context.WithCancel(ctx)
	defer stopChecks()
	checks := attempts.New(ctx, id, n.config.Allowed, news)
	checks.Probe, checks.Step = n.services.probe, n.world.Database.step
	checks.AllowRotations(cfg.MayRotate)
	keeper := sources.New(id, cfg.Targets, news)
	n.sources.Store(keeper)
	agent := node.NewAgent(id, node.Parts{Files: files, Checks: checks, Sources: keeper}, news, "", log)
	n.agent.Store(agent)
	return service.RunTasks(ctx, files.Run, keeper.Run,
		func(ctx context.Context) error { return dial.RunOver(ctx, n.connect, agent, id.Hub.URL) },
		func(ctx context.Context) error { return awaitEnd(ctx, agent) },
	)
}

// BeatNow has a running node report, as if it had news.
func (n *Node) BeatNow() { n.agent.Load().News.Raise() }

func awaitEnd(ctx context.Context, agent *node.Agent) error {
	select {
	case <-agent.Revoked:
		return errRevoked
	case <-agent.Renewed:
		return errRenewed
	case <-ctx.Done():
		return nil
	}
}

// Upload is `postern-node upload`.
func (n *Node) Upload(targets ...string) error {
	return Err(n.sources.Load().Upload(n.world.T.Context(), targets))
}
