package faults

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// This file has what only format 2 stores. Its secrets are under more/, and go to the node "extra".

// longValue is too long for a target's record, and so gets a file in envelopes/.
var longValue = strings.Repeat("large", 3400)

const secondRules = `
[[webhook]]
url_file = "webhook-url"

[[grant]]
to = ["extra"]
prefixes = ["more"]
`

var storedRotations = map[string]api.RotationStep{"proving": api.StepProve, "delivering": api.StepDeliver}

func rotationRules() (rules string) {
	for _, name := range []string{"proving", "delivering"} {
		rules += fmt.Sprintf("[[check]]\nname = %q\nkind = \"http\"\nurl = \"{service}/%[1]s\"\nsecret = \"more/%[1]s\"\nfrom = [\"extra\"]\n", name)
		rules += fmt.Sprintf("[[rotation]]\ncheck = %q\ncommands = %[1]q\nkeep_old = \"0s\"\n", name)
	}
	return rules
}

// extraConfig has rotation commands that write their value to NAME.added or NAME.retired.
func extraConfig(node *testfleet.Node) string {
	text := allowLoopback + testfleet.RawTarget("large", "more/LARGE") + testfleet.RawTarget("replacing", "more/URL") +
		testfleet.RawTarget("proving", "more/proving") + testfleet.RawTarget("delivering", "more/delivering") + "require_approval = true\n"
	for _, name := range []string{"proving", "delivering"} {
		text += fmt.Sprintf("[[rotation]]\nname = %q\nadd = [\"dd\", \"of=%[2]s.added\"]\nretire = [\"dd\", \"of=%[2]s.retired\"]\n", name, node.Path(name))
	}
	return text
}

// stuckService keeps alerts in their queue, and the rotation "proving" at its step.
func stuckService(w http.ResponseWriter, r *http.Request) {
	key := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	switch {
	case r.URL.Path == "/alerts":
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path == "/proving" && key != "old", r.URL.Path == "/delivering" && key != "old" && len(key) != 32:
		w.WriteHeader(http.StatusUnauthorized)
	}
}

// willingService takes every alert, and every key of a rotation's length.
type willingService struct {
	mu     sync.Mutex
	alerts []string
}

func (s *willingService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key, hasKey := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if hasKey && key != "old" && len(key) != 32 {
		w.WriteHeader(http.StatusUnauthorized)
	}
	body, _ := io.ReadAll(r.Body) // a notice that is cut short is not found
	s.mu.Lock()
	defer s.mu.Unlock()
	s.alerts = append(s.alerts, string(body))
}

func (s *willingService) heard(text string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.ContainsFunc(s.alerts, func(alert string) bool { return strings.Contains(alert, text) }) {
		return fmt.Errorf("no alert has %q", text)
	}
	return nil
}

// storeSecondFormat leaves the rotations in their steps for about 20 seconds.
func storeSecondFormat(t *testing.T, hub *testfleet.Hub, f fixture) *testfleet.Node {
	for name, value := range map[string]string{"LARGE": longValue, "proving": "old", "delivering": "old", "PURGED": "purged", "UNMOVED": "source"} {
		testfleet.Must(t, set(hub, "more/"+name, value))
	}
	hub.Run("rm", "more/PURGED", "--purge").OK()
	hub.Run("set", "more/URL", "--template", `db://{{ secret "more/UNMOVED" }}`).OK()
	hub.Run("link", "more/LINK", "more/URL").OK()
	hub.Run("mv", "more/UNMOVED", "more/SOURCE").OK()
	hub.Run("set", "more/SOURCE", "--keep-value", "--expires", "2999-01-31", "--owner", "payments", "--note", "see the portal").OK()
	hub.Run("get", "more/LINK").OK()
	hub.Set("more/EXPIRED", "expired", "--expires", "1h").OK()
	testfleet.Eventually(t, func() error {
		if !strings.Contains(hub.Log(), "kind=expiring") {
			return errors.New("there is no alert yet")
		}
		return nil
	})
	hub.Run("rm", "more/EXPIRED").OK()
	hub.Run("invite", "invited", "--ttl", "7d").OK()
	hub.Run("audit", "archive", f.path("archive.jsonl"), "--through", "2").OK()

	node := hub.NewNode("extra", config.Dial, "")
	testfleet.WriteFile(t, node.Path("replacing"), "from before Postern")
	node.Configure(extraConfig(node) + testfleet.RawTarget("dropped", "more/SOURCE"))
	node.Enroll("--label", "role=extra")
	node.Start()
	hub.AwaitTarget("extra", "delivering", wire.Held)
	hub.Run("approve", "extra/delivering").OK()
	for _, target := range []string{"large", "replacing", "dropped", "proving", "delivering"} {
		hub.AwaitTarget("extra", target, wire.Current)
	}
	node.Reconfigure(extraConfig(node))

	for name := range storedRotations {
		hub.Run("rotate", name).OK()
	}
	awaitStoredRotations(hub)
	for name := range storedRotations {
		testfleet.WriteFile(t, f.path(name+".added"), node.File(name+".added"))
	}
	return node
}

func awaitStoredRotations(hub *testfleet.Hub) {
	hub.Eventually(func() error {
		rotations := testfleet.JSON[[]api.Rotation](hub, "rotations")
		if len(rotations) != len(storedRotations) ||
			slices.ContainsFunc(rotations, func(r api.Rotation) bool { return r.Step != storedRotations[r.Name] }) {
			return fmt.Errorf("the rotations are %+v", rotations)
		}
		return nil
	})
}

// expectRowsInEveryTable makes whoever adds a table add it to the next fixture.
func expectRowsInEveryTable(hub *testfleet.Hub) {
	hub.EditDB(func(tx store.Tx) (err error) {
		for _, table := range store.Tables() {
			if first, _ := tx.In(table).Cursor().First(); first == nil {
				err = errors.Join(err, fmt.Errorf("the fixture would have no row of %s", table))
			}
		}
		return err
	})
}

func (f fixture) hasSecondFormat() bool {
	_, err := os.Stat(f.path("extra"))
	return err == nil
}

// expectSecondValues holds for a restored hub too.
func (f fixture) expectSecondValues(t *testing.T, hub *testfleet.Hub) {
	source := testfleet.JSON[[]api.Listed](hub, "ls", "more/SOURCE")[0]
	if source.Expires.Year() != 2999 || source.Owner != "payments" || source.Note != "see the portal" {
		t.Errorf("the details are %+v", source)
	}
	hub.Run("ls", "more", "--read-by", source.Actor).Exits(0, "more/LINK")
	hub.Run("ls", "more", "--exposed-to", "extra").Exits(0, "more/LARGE")
	hub.Run("get", "more/PURGED", "--version", "1").Exits(1, "version")
	hub.Run("audit", "verify", f.path("archive.jsonl")).OK()
	hub.Run("get", "more/LINK").Exits(0, "db://source")
	testfleet.Must(t, set(hub, "more/SOURCE", "changed"))
	hub.Run("get", "more/LINK").Exits(0, "db://changed")
}

// openExtraNode needs a locked hub, so that the files can come only from the node's state.
func (f fixture) openExtraNode(t *testing.T, hub *testfleet.Hub) *testfleet.Node {
	awaitStoredRotations(hub)
	node := hub.NewNode("extra", config.Dial, "")
	node.HubURL = hub.URL
	node.Configure(extraConfig(node))
	f.startNode(t, node)
	node.AwaitFile("large", longValue)
	node.AwaitFile("replacing", "db://source")
	node.AwaitFile("delivering", "old")
	copies, err := filepath.Glob(filepath.Join(node.StateDir, "replaced", "*"))
	testfleet.Must(t, err)
	if len(copies) != 1 || fixture("").read(t, copies[0]) != "from before Postern" {
		t.Errorf("the copies of replaced files are %q", copies)
	}
	lastGood, err := config.LoadLastGood(f.path("node.toml"))
	testfleet.Must(t, err)
	if len(lastGood.Targets) != 4 {
		t.Errorf("the last good config has %d targets", len(lastGood.Targets))
	}
	return node
}

// finishRotations expects the very passwords that the earlier hub had added on the server.
func (f fixture) finishRotations(t *testing.T, hub *testfleet.Hub, node *testfleet.Node) {
	hub.AwaitTarget("extra", "delivering", wire.Held)
	hub.Run("approve", "extra/delivering").OK()
	for name := range storedRotations {
		node.AwaitFile(name, f.read(t, name+".added"))
		node.AwaitFile(name+".retired", "old")
	}
}
