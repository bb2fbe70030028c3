package sim

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/wire"
)

var steps = flag.Int("steps", 0, "how many steps TestModel takes, if not the default")

var defaultSteps = 10_000

// walkLength keeps the story of a failure short.
const walkLength = 100

// TestModel takes random walks over every command and fault, and after each step holds every answer
// against the nodes' files. A seed fixes the choices but not the order of goroutines, so to see a
// failure again, repeat it: go test -run 'TestModel/seed=17$' -count 20. POSTERN_SIM_LOG=1 adds the logs.
func TestModel(t *testing.T) {
	for seed := range uint64(cmp.Or(*steps, defaultSteps) / walkLength) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			Run(t, walkConfig, func(world *World) {
				if seed%2 == 1 {
					world.KeepStandby()
				}
				w := beginWalk(world, seed)
				for step := range walkLength {
					if step == walkLength/2 && seed%4 == 0 {
						w.archiveAudit()
					}
					w.step()
					w.look()
				}
			})
		})
	}
}

// A random walk seldom finds this order, in which no look sees the rollout run.
func TestModelWhenARolloutStartsAndIsForcedWithinOneStep(t *testing.T) {
	Run(t, walkConfig, func(world *World) {
		w := beginWalk(world, 1)
		set := func(value string, care api.Care) *command {
			return w.edit("set "+value, Root, care, ContentOf(value), false, func(care api.Care) (api.Edited, error) {
				return w.Hub.Set(t.Context(), Root, api.SetRequest{Values: Values(value), Care: care})
			})
		}
		for _, value := range []string{"app/PW@1", "app/USER@2"} {
			w.perform(set(value, api.Care{}))
			w.look()
		}
		w.performApart(time.Second, w.abort(w.open[0]), set("app/USER@3", api.Care{NoRollout: true}))
		w.look()
		w.require(len(w.open) == 0 && w.settled["app/USER"] == "app/USER@3", "the commands did not all succeed")
	})
}

const (
	// reverting and halting are the prefixes with a rollout, by their on_failure.
	reverting = "app"
	halting   = "pay"
	soak      = 3 * time.Second
	// deputy may do all but operate, and only under the prefix that reverts.
	deputy   = "ann"
	followed = "app/CERT"
)

var secrets = []string{"app/PW", "app/USER", "app/NEW", "common/PW", "common/X", "pay/KEY", "pay/X", "db/USER", "db/PW", followed}

var walkConfig = Checks + follows + access(deputy, reverting, "ls", "get", "set", "rm", "approve") +
	staged(reverting) + fmt.Sprintf("waves = [1, 1, 'rest']\nsoak = '%s'\n", soak) +
	staged(halting) + fmt.Sprintf("waves = [1, 'rest']\nsoak = '%s'\nchecks = ['health']\ngrace = '1s'\non_failure = 'halt'\n", soak)

// walkFleet has overrides both ways, a shared hook, a folder, exact names, an approval and a source.
var walkFleet = [][]string{
	{Target("env", "common/*", "app/*"), Source("cert", followed)},
	{Target("env", "app/*", "common/*"), TargetAs("raw", "new", "new", "app/NEW")},
	{
		TargetAs("raw", "web", "user", "app/USER") + "settle = '500ms'", TargetAs("raw", "web", "pw", "app/PW") + "settle = '500ms'",
		TargetAs("directory", "keys", "keys", "pay/*"),
	},
	{Target("env", "app/*", "pay/*") + guarded, Target("login", "db/USER", "db/PW")},
	{TargetAs("sh", "env", "env", "db/*", "common/*", "pay/*")},
}

// walk is one run of the model test.
type walk struct {
	*World
	model
	records
	seed   uint64
	random *rand.Rand
	story  []string
	files  []*file
	source *Node
	grants map[string]nodeGrants
	// serial numbers the values.
	serial int
	// latest is the revision of the last change.
	latest uint64
	// copied is the values that more than one version has, and lost those that went in a restore.
	copied, lost map[string]bool
	cut          map[*Node]bool
	spreads      map[uint64]*spread
	saved        *saved
	restored     bool
	// wentDown is when each node was last stopped or cut off, by name.
	wentDown map[string]time.Time

	// What the last look found. wasCalm says that no rollout was open.
	looked  time.Time
	states  map[*file]api.Target
	reviews []review
	wasCalm bool
	// stale is a review from some earlier step.
	stale *review

	// What has been so since then: each state of the model, the rollouts that have run,
	// the nodes that the hub could reach, and whether there was a fault.
	past      []model
	ran       map[uint64]bool
	reachable map[*Node]bool
	faulted   bool

	mu    sync.Mutex
	waits []*waiting
}

func beginWalk(world *World, seed uint64) *walk {
	w := &walk{
		World: world, seed: seed, random: rand.New(rand.NewPCG(seed, 0)),
		model:   model{settled: Content{}, ungranted: map[string]string{}, marked: map[string]bool{}, approved: map[*file]string{}},
		records: records{map[api.Ref][]string{}, map[uint64]Content{}, map[api.Ref]bool{}, map[string]uint64{}, map[string]uint64{}},
		copied:  map[string]bool{}, lost: map[string]bool{}, cut: map[*Node]bool{}, spreads: map[uint64]*spread{},
		ran: map[uint64]bool{}, reachable: map[*Node]bool{}, grants: map[string]nodeGrants{}, wentDown: map[string]time.Time{},
	}
	var first []string
	for _, name := range secrets {
		if name != "app/NEW" && w.chance(90) {
			first = append(first, name+"@0")
		}
	}
	e := w.Force(first...)
	w.take(e, w.changeIn(e, nil), true, true)
	// Waves take nodes by name, so each walk names them in another order.
	for i, place := range w.random.Perm(len(walkFleet)) {
		w.addNode(fmt.Sprint("n", place), walkFleet[i])
	}
	w.source = w.Nodes[0]
	w.look()
	return w
}

func (w *walk) addNode(name string, targets []string) {
	n := w.NewNode(name, targets...)
	var own []*file
	for i, t := range n.Targets() {
		if t.Source == "" {
			own = append(own, &file{Target: &n.Targets()[i], node: n, allowed: map[string]bool{"": true}})
		}
	}
	for _, f := range own {
		for _, other := range own {
			if other != f && slices.Equal(other.ReloadUnits, f.ReloadUnits) {
				f.partners = append(f.partners, other)
			}
		}
	}
	w.files = append(w.files, own...)
	n.Watch(func(target string, content Content) {
		w.mu.Lock()
		defer w.mu.Unlock()
		f := own[slices.IndexFunc(own, func(f *file) bool { return f.Name == target })]
		f.reads = append(f.reads, read{content, time.Now()})
	})
	w.chooseGranting(n)
	n.Enrol()
}

func (w *walk) file(node, target string) *file {
	return w.files[slices.IndexFunc(w.files, func(f *file) bool { return f.node.Name == node && f.Name == target })]
}

func (w *walk) isOnline(n *Node) bool { return n.Running() && !w.cut[n] }

// remember notes the model as it is now, since a node may be given its files by it before the next look.
func (w *walk) remember() {
	w.past = append(w.past, w.model.clone())
	for _, n := range w.Nodes {
		w.reachable[n] = w.reachable[n] || w.isOnline(n)
	}
}

// look lets the step take effect, and then checks all that there is to check.
func (w *walk) look() {
	status := w.awaitApplied()
	w.remember()
	w.takeFollowed(math.MaxUint64)
	w.checkWaits()
	reads := map[*file][]read{}
	w.mu.Lock()
	for _, f := range w.files {
		reads[f], f.reads = f.reads, nil
		w.trace(f, reads[f])
	}
	w.mu.Unlock()

	w.takePhases(w.Rollouts())
	for _, f := range w.files {
		w.checkWrites(f, reads[f])
		if w.isOnline(f.node) {
			w.catchUp(f)
			w.checkArrival(f, w.states[f].State)
		}
		w.checkStatus(f, w.states[f])
	}
	for _, name := range secrets {
		w.checkWho(name)
	}
	w.checkCounts(status.Rollouts)
	w.checkReviews()
	w.checkVault()
	w.checkScope()

	w.looked, w.wasCalm, w.faulted = time.Now(), len(w.open) == 0, false
	w.past, w.ran, w.reachable = nil, map[uint64]bool{}, map[*Node]bool{}
	w.remember()
}

// awaitApplied also outwaits a node that is spacing out its reloads. It sets w.states.
func (w *walk) awaitApplied() (status api.Status) {
	for range 10 {
		w.Rest()
		status = w.Status()
		w.states = w.statesIn(status)
		if !slices.ContainsFunc(w.files, func(f *file) bool { return w.isOnline(f.node) && w.states[f].State == wire.Applying }) {
			break
		}
	}
	return status
}

func (w *walk) chance(percent int) bool { return w.random.IntN(100) < percent }

func pick[Item any](w *walk, items []Item) Item { return items[w.random.IntN(len(items))] }

func (w *walk) note(format string, args ...any) {
	w.story = append(w.story, time.Now().Format("04:05.000 ")+fmt.Sprintf(format, args...))
}

func (w *walk) require(holds bool, format string, args ...any) {
	if !holds {
		w.T.Helper()
		w.failf(format, args...)
	}
}

func (w *walk) failf(format string, args ...any) {
	w.T.Helper()
	var files strings.Builder
	for _, f := range w.files {
		t := w.states[f]
		fmt.Fprintf(&files, "%s %s online=%t [%s] %s %s\n", f, f.Secrets, w.isOnline(f.node), f.node.Holds(f.Name), t.State, t.Reason)
	}
	w.T.Fatalf("seed %d: %s\nThe last steps:\n%s\nThe files:\n%sSettled: %s\nOpen: %v",
		w.seed, fmt.Sprintf(format, args...), strings.Join(w.story[max(0, len(w.story)-40):], "\n"), &files, w.settled, w.open)
}
