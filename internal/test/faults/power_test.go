package faults

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"postern/internal/api"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// FS_IOC_SHUTDOWN, and its flag to write neither data nor the journal first.
const (
	shutDown   = 0x8004587d
	noLogFlush = 2
)

// volume is a real ext4 whose power can be cut. Only an isolated test may make one.
type volume struct {
	t           *testing.T
	image, path string
}

// moveToVolume puts a folder and its files on a volume of their own.
func moveToVolume(t *testing.T, path string) volume {
	v := volume{t, filepath.Join(t.TempDir(), "image"), path}
	execute(t, "mkfs.ext4", "-q", "-b", "4096", "-d", path, v.image, "512M")
	if output, err := exec.Command("mount", "-o", "loop", v.image, path).CombinedOutput(); err != nil {
		t.Skipf("needs a loop device: %s", output)
	}
	t.Cleanup(func() { testfleet.Must(t, unix.Unmount(path, unix.MNT_DETACH)) })
	testfleet.Must(t, os.Remove(filepath.Join(path, "lost+found")))
	return v
}

// cutPower loses all that the kernel has not written yet, and the process with it.
func (v volume) cutPower(p *testfleet.Process) {
	root, err := os.Open(v.path)
	testfleet.Must(v.t, err)
	testfleet.Must(v.t, unix.IoctlSetPointerInt(int(root.Fd()), shutDown, noLogFlush), root.Close())
	p.Kill()
	testfleet.Eventually(v.t, func() error { return unix.Unmount(v.path, 0) }) // a hook or a reader may hold it
	execute(v.t, "mount", "-o", "loop", v.image, v.path)
}

// Promise 7, with no part of the file system simulated.
func TestPowerCutsAtRandomMoments(t *testing.T) {
	if !isolated(t, "mkfs.ext4", "mount") {
		return
	}
	random := seeded(t)
	pause := func() { time.Sleep(time.Duration(random.Int64N(int64(150 * time.Millisecond)))) }
	hub := testfleet.NewHub(t)
	testfleet.Must(t, os.Mkdir(hub.StateDir, 0o700))
	hubVolume := moveToVolume(t, hub.StateDir)
	testfleet.Must(t, os.Chmod(hub.StateDir, 0o700))
	hub.Start()
	hub.Init()
	testfleet.Must(t, set(hub, "app/BUSY", busyValue(0)))
	var nodes []*testfleet.Node
	var volumes []volume
	for _, mode := range modes {
		node := hub.NewNode(string(mode), mode, testfleet.RawTarget("busy", "app/BUSY"))
		nodes, volumes = append(nodes, node), append(volumes, moveToVolume(t, node.Dir))
		node.Enroll()
		node.Start()
		hub.AwaitTarget(node.Name, "busy", wire.Current)
	}

	ctx, stop := context.WithCancel(t.Context())
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	stopReads := crowdReads(t, hub)
	var acknowledged []int
	background.Go(func() { acknowledged = changeConstantly(ctx, hub) })
	cuts := scale(9, 300)
	for cut := range cuts {
		pause()
		if i := cut % 3; i < len(nodes) {
			volumes[i].cutPower(nodes[i].Process)
			if problem := wholeBusyFile(nodes[i]); problem != nil {
				t.Fatal(problem)
			}
			nodes[i].Start()
			continue
		}
		if cut%2 == 0 { // the cut may then fall in a rewrite of the whole database
			testfleet.Must(t, set(hub, "app/DOOMED", "value"))
			background.Go(func() {
				_, _ = api.Remove.Do(ctx, hub.API, api.RemoveRequest{Names: []string{"app/DOOMED"}, Purge: true})
			})
			time.Sleep(time.Duration(random.Int64N(int64(30 * time.Millisecond))))
		}
		hubVolume.cutPower(hub.Process)
		hub.Start()
		hub.UnlockQuickly()
	}
	stop()
	background.Wait()
	stopReads()

	for _, node := range nodes {
		node.AwaitFile("busy", hub.Run("get", "app/BUSY").OK())
		hub.AwaitTarget(node.Name, "busy", wire.Current)
		expectNoLitter(t, node, "busy")
	}
	expectStoredAndAudited(t, hub, acknowledged)
	t.Logf("%d cuts; %d changes acknowledged; %d audit rows", cuts, len(acknowledged), auditRows(t, hub))
}
