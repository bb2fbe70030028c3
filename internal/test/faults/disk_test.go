package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// disk is a small file system. Only an isolated test may make one.
type disk struct {
	t    *testing.T
	path string
	size int64
}

func mountDisk(t *testing.T, path string) disk { return mountDiskOf(t, path, 16<<20) }

func mountDiskOf(t *testing.T, path string, size int64) disk {
	testfleet.Must(t, os.MkdirAll(path, 0o700), unix.Mount("tmpfs", path, "tmpfs", 0, fmt.Sprint("mode=700,size=", size)))
	t.Cleanup(func() { testfleet.Must(t, unix.Unmount(path, unix.MNT_DETACH)) })
	return disk{t, path, size}
}

// fill first shrinks the disk to little more than it holds, so that a large one fills quickly.
func (d disk) fill() {
	testfleet.Eventually(d.t, func() error {
		var usage unix.Statfs_t
		testfleet.Must(d.t, unix.Statfs(d.path, &usage))
		return d.resize(int64(usage.Blocks-usage.Bfree)*usage.Bsize + 1<<20)
	})
	if err := os.WriteFile(filepath.Join(d.path, "filler"), make([]byte, 16<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		d.t.Fatalf("the disk is not full: %v", err)
	}
}

func (d disk) free() {
	testfleet.Must(d.t, os.Remove(filepath.Join(d.path, "filler")), d.resize(d.size))
}

func (d disk) resize(size int64) error {
	return unix.Mount("", d.path, "", unix.MS_REMOUNT, fmt.Sprint("size=", size))
}

func (d disk) makeReadOnly() { d.remount(unix.MS_RDONLY) }
func (d disk) makeWritable() { d.remount(0) }

// remount waits, since the kernel refuses while a file is being written.
func (d disk) remount(flags uintptr) {
	testfleet.Eventually(d.t, func() error { return unix.Mount("", d.path, "", unix.MS_REMOUNT|flags, "") })
}

const noSpace, readOnly = "no space left on device", "read-only file system"

// large fits no page that a file system or database has spare.
var large = strings.Repeat("large ", 50_000)

func startHubOnADisk(t *testing.T) (*testfleet.Hub, disk) {
	hub := testfleet.NewHub(t)
	state := mountDisk(t, hub.StateDir)
	hub.Start()
	hub.Init()
	return hub, state
}

func TestHubOnAFullOrReadOnlyDisk(t *testing.T) {
	if !isolated(t) {
		return
	}
	hub, state := startHubOnADisk(t)
	nodes := addBothModes(hub, passwordTarget)
	push(t, "before", nodes...)
	for _, node := range nodes {
		hub.AwaitTarget(node.Name, "password", wire.Current) // a later report could free pages
	}

	state.fill()
	hub.Set("app/PASSWORD", large).Exits(1, "hub.db: "+noSpace)
	for reads := 0; hub.Run("get", "app/PASSWORD").Code == 0; reads++ {
		if reads > 500 {
			t.Fatal("reads go on though their audit rows cannot fit")
		}
		for range 20 {
			_, _ = api.Get.Do(t.Context(), hub.API, api.Ref{Name: "app/PASSWORD"}) // until the spare pages are gone
		}
	}
	hub.Run("get", "app/PASSWORD").Exits(1, noSpace)
	hub.Run("status").Exits(0, "listen")
	state.free()
	if got := hub.Run("get", "app/PASSWORD").OK(); got != "before" {
		t.Errorf("a refused change left %.20q", got)
	}
	push(t, large, nodes...)

	hub.Stop()
	state.makeReadOnly()
	hub.Run("serve", "--config", hub.ConfigPath).Exits(1, readOnly)
	state.makeWritable()
	hub.Start()
	hub.UnlockQuickly()
	push(t, "after", nodes...)
	auditRows(t, hub)
}

func TestNodeOnAFullOrReadOnlyDisk(t *testing.T) {
	if !isolated(t) {
		return
	}
	testfleet.BothModes(t, func(t *testing.T, mode config.Mode) {
		const name = "app/FILE"
		hub := testfleet.StartHub(t)
		node := hub.NewNode(string(mode), mode, strings.Replace(testfleet.RawTarget("file", name), `path = "`, `path = "etc/`, 1))
		state, files := mountDisk(t, node.StateDir), mountDisk(t, node.Path("etc"))
		node.Enroll()
		node.Start()
		value := "first"
		testfleet.Must(t, set(hub, name, value))
		hub.AwaitTarget(node.Name, "file", wire.Current)

		for i, fault := range []struct {
			name, reason string
			begin, end   func()
		}{
			{"full disk under the file", noSpace, files.fill, files.free},
			{"read-only disk under the file", readOnly, files.makeReadOnly, files.makeWritable},
			{"full disk under the state", noSpace, state.fill, state.free},
		} {
			fault.begin()
			last := value
			value = strings.Repeat(large, 1+i) // each outgrows the room that the journal has set aside
			testfleet.Must(t, set(hub, name, value))
			reason := hub.AwaitTarget(node.Name, "file", wire.Failed).Reason
			if strings.HasPrefix(reason, "the file is written") { // and only the record of it is not
				last = value
			}
			if t.Logf("%s, %s: %s", mode, fault.name, reason); !strings.Contains(reason, fault.reason) || node.File("etc/file") != last {
				t.Fatalf("want %q and the last good file, and the file has %.40q", fault.reason, node.File("etc/file"))
			}
			fault.end()
			node.AwaitFile("etc/file", value)
			testfleet.Eventually(t, func() error {
				if node.Poll(); hub.Status().Nodes[0].Targets[0].State != wire.Current {
					return errors.New("the target has not recovered")
				}
				return nil
			})
		}

		node.Stop()
		state.makeReadOnly()
		node.Run("run").Exits(1, readOnly)
		state.makeWritable()
		state.fill()
		node.Start()
		state.free()
		testfleet.Must(t, set(hub, name, "after"))
		node.AwaitFile("etc/file", "after")
	})
}
