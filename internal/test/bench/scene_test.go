//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/store"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// size is a vault of so many folders, each of which has so many secrets and is
// one target on each node.
type size struct {
	name                 string
	folders, each, bytes int
	auditRows            int
	// roundTrip lies between the hub and its nodes, and between it and the operator.
	roundTrip time.Duration
}

// scene is a hub with a dialling node, web1, and a listening one, db1. Both get
// the whole vault. Each has two more targets, which are the same in every scene
// but for the size of a value: "own" holds app/NODE, and "cert" is a source.
type scene struct {
	size
	t      *testing.T
	column *column

	hub      *testfleet.Hub
	web, db  *testfleet.Node
	daemons  []*testfleet.Process
	operator []string // the environment that leads `postern` to the hub
	words    map[string]string
	// rules is hub.toml's, and logins counts the requests of its check.
	rules  string
	logins atomic.Int64
	values int
}

func newScene(t *testing.T, size size, results *column) *scene {
	s := &scene{size: size, t: t, column: results, hub: testfleet.NewHub(t)}
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.logins.Add(1); !strings.HasPrefix(r.Header.Get("Authorization"), "Bearer token") {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(service.Close)
	s.rules = fmt.Sprintf("[[check]]\nname = \"api\"\nkind = \"http\"\nurl = %q\nsecret = \"api/TOKEN\"\nevery = \"24h\"\nfrom = [\"web1\"]\n"+
		"[[upload]]\nfrom = [\"web1\", \"db1\"]\nprefixes = [\"site\"]\n", service.URL)

	s.hub.LogLevel, s.hub.URL, s.operator = "info", s.urlOf(s.hub.Listen), s.onTheHub()
	if size.roundTrip > 0 {
		s.operator = s.overSSH()
	}
	s.hub.Configure(s.rules)
	s.web, s.db = s.newNode("web1", config.Dial), s.newNode("db1", config.Listen)
	dir := t.TempDir()
	s.words = map[string]string{
		"HUB_CONFIG": s.hub.ConfigPath, "NODE_CONFIG": s.web.ConfigPath, "URL": s.db.Advertise,
		"ALL": filepath.Join(dir, "all.json"), "BACKUP": filepath.Join(dir, "hub.age"), "FILE": filepath.Join(dir, "file"),
	}
	return s
}

func (s *scene) onTheHub() []string { return []string{"POSTERN_SOCKET=" + s.hub.Socket} }

// urlOf is how others reach what listens at address.
func (s *scene) urlOf(address string) string {
	if s.roundTrip == 0 {
		return "https://" + address
	}
	return slowLink(s.t, address, s.roundTrip/2)
}

func (s *scene) newNode(name string, mode config.Mode) *testfleet.Node {
	settings := fmt.Sprintf("allow_checks = [\"localhost\"]\n[[target]]\nname = \"cert\"\npath = \"cert\"\nsource = \"site/%s\"\n"+
		"[[target]]\nname = \"own\"\npath = \"own\"\nformat = \"sh\"\nsecrets = [\"app/%[1]s\", \"app/SHARED\"]\n", name)
	for i := range s.folders {
		settings += fmt.Sprintf("[[target]]\nname = \"t%d\"\npath = \"t%[1]d\"\nformat = \"sh\"\nsecrets = [\"app/f%[1]d/*\", \"app/SHARED\"]\n", i)
	}
	node := s.hub.NewNode(name, mode, "")
	node.Advertise = s.urlOf(node.Listen)
	node.Configure(settings)
	return node
}

// newValue is of the scene's size, and differs from all before it. $VALUE is the latest.
func (s *scene) newValue() string {
	s.values++
	stem := fmt.Sprint("value", s.values)
	s.words["VALUE"] = stem + strings.Repeat("x", s.bytes-len(stem))
	return s.words["VALUE"]
}

// changing is how many secrets of each folder one import can replace.
func (s *scene) changing() int { return min(s.each, api.MaxReplaced/s.folders) }

// writeAll puts every folder's secrets in the file $ALL, with a new value for as many as one import can replace.
func (s *scene) writeAll(int) {
	folders, value := map[string]map[string]string{}, s.newValue()
	for folder := range s.folders {
		keys := map[string]string{}
		for i := range s.each {
			keys[fmt.Sprint("KEY_", i)] = value
			if i >= s.changing() {
				keys[fmt.Sprint("KEY_", i)] = strings.Repeat("x", s.bytes)
			}
		}
		folders[fmt.Sprint("f", folder)] = keys
	}
	text, err := json.Marshal(folders)
	testfleet.Must(s.t, err)
	testfleet.WriteFile(s.t, s.words["ALL"], string(text))
}

func (s *scene) lengthenLog() {
	const batch = 50_000
	s.hub.Stop()
	for range s.auditRows / batch {
		s.hub.EditDB(func(tx store.Tx) (err error) {
			for i := 0; i < batch && err == nil; i++ {
				node := fmt.Sprint("old", i%1000)
				err = audit.Append(tx, audit.Row{Actor: "node:" + node, Action: "deliver", Node: node, Target: "env", Secrets: []audit.Secret{{Name: "old/PASSWORD", Version: uint64(i)}}})
			}
			return err
		})
	}
	s.hub.Start()
	s.hub.Unlock()
}

// await waits until a node is online, with so many targets in a state.
func (s *scene) await(node *testfleet.Node, count int, state wire.TargetState) {
	s.t.Helper()
	s.hub.Eventually(func() error {
		seen, states := s.node(node.Name), map[wire.TargetState]int{}
		for _, target := range seen.Targets {
			states[target.State]++
		}
		if seen.State != api.Online || states[state] != count {
			return fmt.Errorf("%s is %s with %v, and not online with %d %s", node.Name, seen.State, states, count, state)
		}
		return nil
	})
}

// settle waits until both nodes have all that the vault has for them.
func (s *scene) settle() {
	s.t.Helper()
	s.await(s.web, s.folders+1, wire.Current)
	s.await(s.db, s.folders+1, wire.Current)
}

func (s *scene) node(name string) api.Node {
	for _, node := range s.hub.Status().Nodes {
		if node.Name == name {
			return node
		}
	}
	return api.Node{}
}

// require fails the test if a command has not done its job. The scene goes on, so that one bad row does not cost all after it.
func (s *scene) require(done bool, job string) {
	s.t.Helper()
	if !done {
		s.t.Error("it is not so that " + job)
	}
}

// stored is an after that looks for $VALUE under a name.
func (s *scene) stored(name string) func(string) {
	return func(string) { s.require(s.hub.Run("get", name).OK() == s.words["VALUE"], name+" has the value") }
}

// delivered is an after that looks for $VALUE in a node's file.
func (s *scene) delivered(node *testfleet.Node, file string) func(string) {
	return func(string) {
		s.require(strings.Contains(node.File(file), s.words["VALUE"]), file+" on "+node.Name+" has the value")
	}
}

// lists is an after that counts a word in the output.
func (s *scene) lists(count int, word string) func(string) {
	return func(stdout string) {
		if found := strings.Count(stdout, word); found != count {
			s.t.Errorf("%q is there %d times, not %d:\n%.500s", word, found, count, stdout)
		}
	}
}

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	testfleet.Must(t, err)
	return string(content)
}
