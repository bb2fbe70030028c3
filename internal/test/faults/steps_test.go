package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	"postern/internal/localapi"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

const (
	subject  = "app/PASSWORD"
	oldValue = "the old value"
	ioError  = "input/output error"
)

// newValue makes the database's file grow.
var newValue = strings.Repeat("x", 1<<20)

// errand is a command that is ready to run.
type errand struct {
	// action is that of its audit row.
	action string
	// run returns one outcome for each time that it runs the command.
	run func() []error
	// done says whether the hub shows the command's effect. It is nil if there is none.
	done func() bool
	// node, if set, is sent the subject.
	node *testfleet.Node
}

var errands = []struct {
	name    string
	prepare func(*testing.T, *testfleet.Hub) errand
}{
	{"set", func(t *testing.T, hub *testfleet.Hub) errand {
		node := hub.AddNode("node", config.Dial, passwordTarget)
		hub.AwaitTarget(node.Name, "password", wire.Current)
		return errand{
			action: "set", node: node,
			run:  func() []error { return outcome(t, hub.Set(subject, newValue)) },
			done: func() bool { return version(t, hub) > 1 },
		}
	}},
	{"get", func(t *testing.T, hub *testfleet.Hub) errand {
		return errand{action: "get", run: func() []error { return outcome(t, hub.Run("get", subject)) }}
	}},
	{"gets at once", func(t *testing.T, hub *testfleet.Hub) errand { // which share their syncs
		return errand{action: "get", run: func() []error {
			outcomes := make([]error, 24)
			var readers sync.WaitGroup
			for share := range slices.Chunk(outcomes, 3) {
				readers.Go(func() {
					for i := range share {
						_, share[i] = api.Get.Do(t.Context(), hub.API, api.Ref{Name: subject})
					}
				})
			}
			readers.Wait()
			return outcomes
		}}
	}},
	{"enroll", func(t *testing.T, hub *testfleet.Hub) errand {
		node, token := hub.NewNode("node", config.Dial, ""), hub.Run("invite", "node").OK()
		return errand{
			action: "enroll",
			run: func() []error {
				if err := outcome(t, node.Pipe(token, "enroll"))[0]; err != nil {
					return []error{fmt.Errorf("%w%s", err, hub.Log())} // a node learns nothing of the hub's disk
				}
				return []error{nil}
			},
			done: func() bool {
				nodes, err := api.ListNodes.Do(t.Context(), hub.API, localapi.None{})
				testfleet.Must(t, err)
				return len(nodes) > 0
			},
		}
	}},
	{"purge", func(t *testing.T, hub *testfleet.Hub) errand {
		return errand{
			action: "purge",
			run:    func() []error { return outcome(t, hub.Run("rm", "--purge", subject)) },
			done:   func() bool { return version(t, hub) == 0 },
		}
	}},
}

func outcome(t *testing.T, result testfleet.Result) []error {
	if result.Code == 0 {
		return []error{nil}
	}
	if result.Stdout != "" {
		t.Errorf("the command failed, and printed %.40q", result.Stdout)
	}
	return []error{errors.New(result.Stderr)}
}

// version is the subject's version, or 0. It writes no audit row.
func version(t *testing.T, hub *testfleet.Hub) uint64 {
	listing, err := api.List.Do(t.Context(), hub.API, subject)
	if testfleet.Must(t, err); len(listing) == 0 {
		return 0
	}
	return listing[0].Number
}

// trial is one run of an errand, on a hub whose disk can fail and lose power.
type trial struct {
	*testing.T
	errand
	hub                    *testfleet.Hub
	volume                 volume
	gate                   *gate
	earlierRows, successes int
}

// newTrial starts from a copy of a stopped hub, so that each trial makes the same calls.
func newTrial(t *testing.T, original *testfleet.Hub, on volume) *trial {
	on.t = t
	tr := &trial{T: t, hub: testfleet.NewHub(t), volume: on, gate: newGate(t)}
	entries, err := os.ReadDir(on.path)
	testfleet.Must(t, err)
	for _, entry := range entries {
		testfleet.Must(t, os.RemoveAll(filepath.Join(on.path, entry.Name())))
	}
	copyState(t, os.DirFS(original.StateDir), on.path)
	root, err := os.Open(on.path)
	testfleet.Must(t, err)
	testfleet.Must(t, unix.Syncfs(int(root.Fd())), root.Close())
	tr.hub.StateDir, tr.hub.RecoveryKey = on.path, original.RecoveryKey
	tr.hub.Configure("")
	tr.gate.start(tr.hub)
	tr.hub.UnlockQuickly()
	return tr
}

// attempt runs the command, which may fail only by naming the disk's error.
func (tr *trial) attempt() {
	outcomes := tr.run()
	// Once it has told one caller of its doubt, the hub is not there for the others.
	stopped := strings.Contains(fmt.Sprint(outcomes), store.ErrInDoubt.Error())
	for _, err := range outcomes {
		if err == nil {
			tr.successes++
		} else if !stopped && !strings.Contains(err.Error(), ioError) {
			tr.Errorf("nobody is told of the %s: %v", ioError, err)
		}
	}
	if tr.node != nil && tr.successes > 0 { // the delivery's calls count too
		testfleet.Eventually(tr, func() error {
			if _, fired := tr.gate.seen(); !fired && tr.node.File("password") != newValue {
				return errors.New("the value has not arrived")
			}
			return nil
		})
	}
}

// rows counts the acts of a kind that the trial has added to the audit log.
func (tr *trial) rows(action string) (count int) {
	testfleet.Must(tr, api.Audit.Each(tr.Context(), tr.hub.API, api.AuditRequest{}, func(rows []audit.Entry) error {
		for _, row := range rows {
			if int(row.Seq) > tr.earlierRows && row.Action == action && row.Refused == "" {
				count++
			}
		}
		return nil
	}))
	return count
}

// expectKeptAndAudited holds at every moment. A locked hub can answer it, and sends nothing meanwhile.
func (tr *trial) expectKeptAndAudited(when string) {
	tr.Helper()
	if tr.node != nil && tr.node.File("password") == newValue && tr.rows("deliver") == 0 {
		tr.Errorf("%s, the node has a value whose delivery has no audit row", when)
	}
	rows := tr.rows(tr.action)
	if rows < tr.successes {
		tr.Errorf("%s, %d successes have %d audit rows", when, tr.successes, rows)
	}
	if tr.done != nil && tr.done() != (rows > 0) {
		tr.Errorf("%s, the command's effect shows: %v, and it has %d audit rows", when, tr.done(), rows)
	}
	auditRows(tr.T, tr.hub)
}

// finish runs the command again, on a working disk, unless its effect shows. A node must then get that.
func (tr *trial) finish() {
	if tr.done == nil || !tr.done() {
		outcomes := tr.run()
		testfleet.Must(tr, outcomes...)
		tr.successes += len(outcomes)
	}
	if tr.node != nil {
		tr.node.AwaitFile("password", newValue)
	}
}

func (tr *trial) cutPower() {
	tr.volume.cutPower(tr.hub.Process)
	tr.hub.Start()
	tr.expectKeptAndAudited("after a power cut")
	tr.hub.UnlockQuickly()
}

// stumble fails one call. The hub must recover with no restart, unless that was a commit's last sync.
func (tr *trial) stumble(step int) {
	tr.gate.arm(func(n int) bool { return n == step })
	tr.attempt()
	tr.gate.arm(nil)
	if _, err := api.Invite.Do(tr.Context(), tr.hub.API, api.InviteRequest{Name: "probe", Life: time.Hour}); err != nil {
		if tr.hub.Exit() != 1 || !strings.Contains(tr.hub.Log(), store.ErrInDoubt.Error()) {
			tr.Fatalf("the hub neither works nor has stopped in doubt: %v", err)
		}
		tr.hub.Start()
		tr.hub.UnlockQuickly()
	}
	tr.expectKeptAndAudited("after the failure")
	tr.finish()
	tr.expectKeptAndAudited("after recovering")
	tr.cutPower()
}

// die fails one call and every later one, until the power goes.
func (tr *trial) die(step int) {
	tr.gate.arm(func(n int) bool { return n >= step })
	tr.attempt()
	tr.cutPower()
	tr.finish()
	tr.expectKeptAndAudited("after recovering")
}

// lastSyncOfACommit is the one after the meta page, which bbolt writes between its two.
func lastSyncOfACommit(calls []diskCall) int {
	return slices.Index(calls, diskCall{"fdatasync", store.File}) + 2
}

// Promise 7 and the audit log, against a disk that fails each write, sync and rename in turn.
func TestHubWhenEachDiskCallFails(t *testing.T) {
	if !isolated(t, "mkfs.ext4", "mount") {
		return
	}
	random := seeded(t)
	original := testfleet.StartHub(t)
	testfleet.Must(t, set(original, subject, oldValue))
	original.Stop()
	path := t.TempDir()
	disk := moveToVolume(t, path)
	testfleet.Must(t, os.Chmod(path, 0o700))

	kinds, failures := map[string]bool{}, 0
	for _, e := range errands {
		try := func(name string, act func(*trial)) (calls []diskCall) {
			t.Run(e.name+"/"+name, func(t *testing.T) {
				tr := newTrial(t, original, disk)
				tr.errand = e.prepare(t, tr.hub)
				tr.earlierRows = auditRows(t, tr.hub)
				act(tr)
				var fired bool
				if calls, fired = tr.gate.seen(); fired { // what the hub does in the background shifts the steps
					failures++
				}
			})
			return calls
		}
		calls := try("no failure", func(tr *trial) { tr.stumble(0) })
		for _, call := range calls {
			kinds[call.name] = true
		}
		inTurn := func(how string, fail func(*trial, int)) {
			for _, i := range random.Perm(len(calls))[:min(len(calls), scale(1, len(calls)))] {
				try(fmt.Sprintf("%d %s %s/%s", i+1, calls[i].name, calls[i].file, how), func(tr *trial) { fail(tr, i+1) })
			}
		}
		inTurn("once", (*trial).stumble)
		inTurn("for good", (*trial).die)
		if e.name == "set" { // whatever the seed
			try("the commit's last sync", func(tr *trial) {
				if tr.stumble(1 + lastSyncOfACommit(calls)); !strings.Contains(tr.hub.Log(), store.ErrInDoubt.Error()) {
					tr.Error("the hub had no doubt")
				}
			})
		}
	}
	if t.Logf("%d trials met their failure", failures); failures == 0 || len(kinds) != len(diskCalls) {
		t.Errorf("the gate misses calls: it saw %v", kinds)
	}
}
