//go:build bench

package bench

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/names"
	"postern/internal/node"
	"postern/internal/node/attempts"
	"postern/internal/node/config"
	"postern/internal/node/dial"
	"postern/internal/node/identity"
	"postern/internal/node/listen"
	"postern/internal/node/probe"
	"postern/internal/node/sources"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// memoryFiles stands in for a node's files: it opens each envelope, and writes nothing.
type memoryFiles struct {
	mu       sync.Mutex
	identity *identity.Identity
	report   wire.TargetReport
	forgot   wire.Digest
}

func (f *memoryFiles) Retry([]string) {}

func (f *memoryFiles) Working() bool { return false }

func (f *memoryFiles) Report(beat *wire.Beat) {
	f.mu.Lock()
	defer f.mu.Unlock()
	beat.Targets, beat.Keeps = []wire.TargetReport{f.report}, wire.Keeps{}
	beat.Forgot = f.forgot
	beat.Keeps.Add(f.report.Selectors, f.report.Written.Moment())
}

func (f *memoryFiles) Offer(reply *wire.Reply) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(reply.Withdrawals) > 0 {
		f.forgot = wire.DigestWithdrawals(reply.Withdrawals)
	}
	for _, note := range reply.Notes {
		f.report.Offered, f.report.State = note.Stamp, note.State
	}
	for _, push := range reply.Pushes {
		f.report.Offered, f.report.Written, f.report.State = push.Stamp, push.Stamp, wire.Current
		if _, err := f.identity.Sealing.OpenPush(&push); err != nil {
			f.report.State = wire.Failed
		}
	}
}

// simulated is a node in this process: the real agent, TLS, signatures and
// envelopes, with its state on tmpfs and memoryFiles for its files.
type simulated struct {
	name, dir string
	address   string // where it listens, if it does
	stop      func()
}

// enrolSimulated enrols count nodes with one invite, four at a time.
func enrolSimulated(t *testing.T, hub *testfleet.Hub, count int, mode config.Mode, request api.InviteRequest) []*simulated {
	root, err := os.MkdirTemp("/dev/shm", "postern-bench")
	testfleet.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(root) })
	request.Count, request.Life, request.Grants = count, time.Hour, []string{"app"}
	invited, err := api.Invite.Do(t.Context(), hub.API, request)
	testfleet.Must(t, err)
	token, err := wire.ParseToken(invited.Token)
	testfleet.Must(t, err)

	nodes := make([]*simulated, count)
	var next atomic.Int32
	var enrolling sync.WaitGroup
	for range 4 {
		enrolling.Go(func() {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				s := &simulated{dir: fmt.Sprint(root, "/", i)}
				application := identity.EnrollOptions{Token: token, Host: fmt.Sprintf("%05d", i)}
				if mode == config.Listen {
					s.address = fmt.Sprintf("127.251.%d.%d:%d", i/250, 1+i%250, 10000+len(request.Name))
					application.Endpoint = "https://" + s.address
				}
				state, err := durable.OpenState(durable.OS{}, s.dir)
				var details identity.Details
				if err == nil {
					details, _, err = identity.Enroll(t.Context(), state, application)
					state.Close()
				}
				if s.name, nodes[i] = details.Name, s; err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	if enrolling.Wait(); t.Failed() {
		t.FailNow()
	}
	return nodes
}

// start runs the node until stop. A frugal one closes its state files, so that
// 10,000 fit in one process's descriptors; it can then only dial and take pushes.
func (s *simulated) start(t *testing.T, frugal bool) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	s.stop = func() { cancel(); running.Wait() }
	t.Cleanup(s.stop)
	files := &memoryFiles{report: wire.TargetReport{Name: "env", Selectors: []names.Selector{"app/*"}, State: wire.Waiting}}
	running.Go(func() {
		for ctx.Err() == nil {
			if err := s.live(ctx, files, frugal); err != nil {
				t.Error(err)
				return
			}
		}
	})
}

func (s *simulated) live(ctx context.Context, files *memoryFiles, frugal bool) error {
	state, err := durable.OpenState(durable.OS{}, s.dir)
	if err != nil {
		return err
	}
	defer state.Close()
	id, err := identity.Load(state)
	if err != nil {
		return err
	}
	defer id.Close()
	if frugal {
		_, _ = state.Close(), id.Close()
	}
	files.mu.Lock()
	files.identity = id
	files.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	news := backoff.NewSignal()
	allowed, _ := probe.ParseAllowlist([]string{"localhost"})
	parts := node.Parts{Files: files, Checks: attempts.New(ctx, id, allowed, news), Sources: sources.New(id, nil, news)}
	agent := node.NewAgent(id, parts, news, id.Endpoint, slog.New(slog.DiscardHandler))
	go func() {
		select {
		case <-agent.Renewed:
			cancel()
		case <-ctx.Done():
		}
	}()
	if s.address == "" {
		return dial.Run(ctx, agent, id.Hub.URL)
	}
	listener, err := net.Listen("tcp", s.address)
	if err != nil {
		return err
	}
	return listen.Serve(ctx, listener, agent, func(netip.Addr) bool { return true })
}

// awaitCurrent waits until count nodes are online with their target in the given state.
func awaitCurrent(t *testing.T, hub *testfleet.Hub, count int) {
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(time.Duration(count) * 100 * time.Microsecond) {
		good := 0
		for _, n := range hub.Status().Nodes {
			if n.State == api.Online && len(n.Targets) == 1 && n.Targets[0].Good() {
				good++
			}
		}
		if good >= count {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("only %d of %d nodes are current", good, count)
		}
	}
}

// confirmed times a change, from the request until count nodes have reported it.
func confirmed(t *testing.T, hub *testfleet.Hub, count int) time.Duration {
	return timed(func() {
		edited, err := set(hub, "app/PASSWORD", fmt.Sprint(time.Now().UnixNano()))
		testfleet.Must(t, err)
		ctx, enough := context.WithCancel(t.Context())
		defer enough()
		err = api.Wait.Each(ctx, hub.API, api.WaitRequest{Versions: edited.Versions(), Revision: edited.Revision, Timeout: time.Minute}, func(uses []api.Use) error {
			for _, use := range uses {
				if use.Good() {
					count--
				}
			}
			if count <= 0 {
				enough()
			}
			return nil
		})
		if count > 0 {
			t.Fatalf("%d nodes never confirmed: %v", count, err)
		}
	})
}

func changes(t *testing.T, hub *testfleet.Hub, count int) (took samples) {
	for range 5 {
		time.Sleep(2 * time.Second)
		took = append(took, confirmed(t, hub, count))
	}
	return took
}
