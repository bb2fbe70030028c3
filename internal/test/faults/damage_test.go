package faults

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/localapi"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// remedy matches what a refusal tells the operator to do.
var remedy = regexp.MustCompile("restore (it from )?a backup|postern invite --replace|remove it")

// startOrRefuse reports whether p came up. If not, it must have said what to do.
func startOrRefuse(t *testing.T, p *testfleet.Process, ready func() error) (started bool) {
	t.Helper()
	logged := len(p.Log())
	p.Launch()
	testfleet.Eventually(t, func() error {
		err := ready()
		if started = err == nil; p.Exited() {
			return nil
		}
		return err
	})
	if !started {
		said := p.Log()[logged:]
		if t.Logf("%.400s", said); p.Exit() != 1 || !remedy.MatchString(said) {
			t.Error("that refusal names no remedy")
		}
	}
	return started
}

func hubAnswers(hub *testfleet.Hub) func() error {
	return func() error {
		hub.API.Close()
		_, err := api.State.Do(hub.Context(), hub.API, localapi.None{})
		return err
	}
}

// harmEach cuts short and then removes each file, and puts the folder back after each try.
func harmEach(t *testing.T, dir string, files []string, try func(harm string)) {
	for _, name := range files {
		for harm, do := range map[string]func(string) error{"cut short": func(path string) error { return os.Truncate(path, 9) }, "missing": os.Remove} {
			saved := t.TempDir()
			copyState(t, os.DirFS(dir), saved)
			testfleet.Must(t, do(filepath.Join(dir, name)))
			t.Log(name, harm)
			try(name + " " + harm)
			testfleet.Must(t, os.RemoveAll(dir))
			copyState(t, os.DirFS(saved), dir)
		}
	}
}

func TestNodeWithADamagedFileRecoversOrSaysHow(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	node := hub.AddNode("web1", config.Listen, passwordTarget)
	push(t, "first", node)
	node.Stop()
	files := []string{"identity/sign.key", "identity/tls.key", "journal", "targets/password.json"}
	if long {
		files = append(files, "identity/identity.json", "identity/marks", "identity/tls.crt")
	}
	harmEach(t, node.StateDir, files, func(harm string) {
		defer node.Kill()
		before := node.File("password")
		if startOrRefuse(t, node.Process, func() error {
			node.Poll()
			if !strings.Contains(node.Run("status", "--json").Stdout, "last_heard") {
				return fmt.Errorf("with %s it neither stops nor hears its hub", harm)
			}
			return nil
		}) {
			push(t, harm, node)
		} else if node.File("password") != before {
			t.Errorf("%s cost the node its file", harm)
		}
	})
}

func TestHubWithADamagedFileRecoversOrSaysHow(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	node := hub.AddNode("web1", config.Dial, passwordTarget)
	node.Stop()
	hub.Stop()
	harmEach(t, hub.StateDir, []string{"nodes.json"}, func(harm string) {
		defer hub.Kill()
		if startOrRefuse(t, hub.Process, hubAnswers(hub)) {
			hub.UnlockQuickly()
			node.Start()
			push(t, harm, node)
			node.Stop()
		}
	})
}

// A bad sector may be found at once or only when it is read. It must never
// crash the hub, nor pass for another value.
func TestHubWithABadPageNeverGivesAWrongValue(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.AddNode("web1", config.Dial, passwordTarget).Stop()
	values := api.Values{}
	for i := range 40 {
		values[fmt.Sprint("app/KEY", i)] = plain(strings.Repeat(fmt.Sprint(i), 100))
	}
	_, err := api.Set.Do(t.Context(), hub.API, api.SetRequest{Values: values})
	testfleet.Must(t, err)
	hub.Stop()
	var pages int
	size := os.Getpagesize()
	hub.EditDB(func(tx store.Tx) error { pages = int(tx.Size()) / size; return nil })
	path := filepath.Join(hub.StateDir, store.File)
	whole, err := os.ReadFile(path)
	testfleet.Must(t, err)

	for _, page := range seeded(t).Perm(pages)[:scale(8, pages)] {
		damaged := bytes.Clone(whole)
		clear(damaged[page*size:][:size])
		testfleet.WriteFile(t, path, string(damaged))
		t.Log("page", page)
		if !startOrRefuse(t, hub.Process, hubAnswers(hub)) {
			continue
		}
		_, err := api.Unlock.Do(t.Context(), hub.API, plain(hub.RecoveryKey))
		var got api.Values
		if err == nil {
			got, err = api.Export.Do(t.Context(), hub.API, "app")
		}
		if err == nil {
			_, err = api.VerifyAudit.Do(t.Context(), hub.API, wire.Digest{})
		}
		for name, want := range values {
			if err == nil && !bytes.Equal(got[name].Expose(), want.Expose()) {
				t.Errorf("page %d: %s is %.20q", page, name, got[name].Expose())
			}
		}
		if err != nil && !remedy.MatchString(err.Error()) {
			t.Errorf("page %d: this names no remedy: %v", page, err)
		}
		if err := set(hub, "app/KEY7", "new"); err != nil && !remedy.MatchString(err.Error()) && !strings.Contains(err.Error(), "locked") {
			t.Errorf("page %d: this names no remedy: %v", page, err)
		}
		hub.Kill()
	}
}
