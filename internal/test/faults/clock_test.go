//go:build soak

package faults

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// steppedNow maps the file that POSTERN_CLOCK names, whose two bytes are hours and
// seconds to add to the wall clock. Timers call Now where no system call is allowed.
const steppedNow = `
var clockStep = []byte{0, 0}

func init() {
	path, _ := syscall.Getenv("POSTERN_CLOCK")
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err == nil {
		clockStep, err = syscall.Mmap(fd, 0, 2, syscall.PROT_READ, syscall.MAP_SHARED)
	}
	if err != nil {
		panic(err)
	}
}
`

// buildWithSteppedClock builds both programs against a patched package time.
// Go reads the clock through the vDSO, and no namespace shifts the wall clock.
func buildWithSteppedClock(t *testing.T) (dir string) {
	dir = t.TempDir()
	original := filepath.Join(strings.TrimSpace(execute(t, "go", "env", "GOROOT")), "src/time/time.go")
	source, err := os.ReadFile(original)
	testfleet.Must(t, err)
	const reading = "func Now() Time {\n\tsec, nsec, mono := runtimeNow()\n"
	if !strings.Contains(string(source), reading) {
		t.Fatal("time.Now has changed, and this patch must follow it")
	}
	patched := strings.NewReplacer(reading, reading+"\tsec += 3600*int64(int8(clockStep[0])) + int64(int8(clockStep[1]))\n", "import (\n", "import (\n\t\"syscall\"\n").Replace(string(source))
	testfleet.WriteFile(t, dir+"/time.go", patched+steppedNow)
	testfleet.WriteFile(t, dir+"/overlay.json", fmt.Sprintf(`{"Replace": {%q: %q}}`, original, dir+"/time.go"))
	execute(t, "env", "CGO_ENABLED=0", "go", "build", "-overlay", dir+"/overlay.json", "-o", dir+"/", "postern/cmd/...")
	return dir
}

// ownClock gives p a clock of its own, and returns what sets it. As in a real
// step, the monotonic clock is left alone.
func ownClock(t *testing.T, p *testfleet.Process, binaries string) (step func(time.Duration)) {
	path := filepath.Join(t.TempDir(), "clock")
	file, err := os.Create(path)
	testfleet.Must(t, err, file.Truncate(2))
	t.Cleanup(func() { _ = file.Close() })
	p.BinDir, p.Env = binaries, []string{"POSTERN_CLOCK=" + path}
	return func(offset time.Duration) {
		_, err := file.WriteAt([]byte{byte(offset / time.Hour), byte(offset % time.Hour / time.Second)}, 0)
		testfleet.Must(t, err)
	}
}

func TestClocksStepAnHourAndBack(t *testing.T) {
	binaries := buildWithSteppedClock(t)
	for _, mode := range modes {
		for _, steps := range []struct{ hub, node time.Duration }{
			{time.Hour, 0}, {-time.Hour, 0}, {0, time.Hour}, {0, -time.Hour}, {time.Hour, time.Hour}, {-time.Hour, -time.Hour},
		} {
			t.Run(fmt.Sprintf("%s hub %+.0f node %+.0f", mode, steps.hub.Hours(), steps.node.Hours()), func(t *testing.T) {
				t.Parallel()
				var logins atomic.Int64
				service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { logins.Add(1) }))
				defer service.Close()
				hub := testfleet.NewHub(t)
				hub.Configure(httpCheck(service.URL, "web1") + `every = "5s"`)
				node := hub.NewNode("web1", mode, allowLoopback+passwordTarget)
				stepHub, stepNode := ownClock(t, hub.Process, binaries), ownClock(t, node.Process, binaries)
				hub.Start()
				hub.Init()
				node.Enroll()
				node.Start()
				expectService := func(value string) {
					started, before := time.Now(), logins.Load()
					testfleet.Must(t, set(hub, "app/PASSWORD", value))
					for node.File("password") != value || logins.Load() < before+2 || hub.Status().Checks[0].Verdict != wire.Up {
						if said := followAdvice(t, node); time.Since(started) > 2*time.Minute {
							t.Fatalf("%s, the value does not land or the check does not run:\n%s", value, said)
						}
						time.Sleep(time.Second)
					}
				}
				expectService("before")

				stepHub(steps.hub)
				stepNode(steps.node)
				if steps.hub == steps.node {
					expectService("stepped")
				} else {
					testfleet.Must(t, set(hub, "app/PASSWORD", "stepped"))
					awaitStatus(hub, "clock")
					t.Log("stepped:", hub.AwaitNode("web1", api.Offline).Reason)
				}
				stepHub(0)
				stepNode(0)
				expectService("back")
				auditRows(t, hub)
			})
		}
	}
}

var advice = regexp.MustCompile("run `(postern|postern-node) ([^`]*reset-mark[^`]*)`")

// followAdvice runs what either side's status says to run, and returns all that they say.
func followAdvice(t *testing.T, node *testfleet.Node) (said string) {
	said = node.Hub.Run("status").Stdout + node.Run("status").Stdout
	if command := advice.FindStringSubmatch(said); command != nil {
		t.Log("told to", command[0])
		run := map[string]func(...string) testfleet.Result{"postern": node.Hub.Run, "postern-node": node.Run}[command[1]]
		run(strings.Fields(command[2])...).OK()
	}
	return said
}
