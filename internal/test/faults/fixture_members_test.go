package faults

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern/internal/node/config"
	"postern/internal/test/testfleet"
)

const memberRules = "alert_locked_after = \"1s\"\n[[webhook]]\nurl_file = \"webhook-url\"\n"

func configureMembers(t *testing.T, hubs testfleet.Hubs, service string) {
	for _, hub := range hubs {
		testfleet.WriteFile(t, filepath.Join(hub.Dir, "webhook-url"), service)
		hub.Configure(memberRules)
	}
}

// storeMembers adds three hubs, and a node that has learnt their addresses. The third hub lacks
// the last change. The first was then left alone: it has sent an alert, and holds back an audit row.
func storeMembers(t *testing.T, f fixture) {
	receiver := &willingService{}
	service := httptest.NewServer(receiver)
	defer service.Close()
	hubs := testfleet.NewHubs(t, 3)
	configureMembers(t, hubs, service.URL)
	for _, hub := range hubs {
		hub.Start()
	}
	hubs[0].Init()
	hubs.Join()
	node := hubs[0].AddNode("roaming", config.Dial, passwordTarget)
	push(t, "on three hubs", node)
	node.Stop()
	hubs[2].Stop()
	testfleet.Must(t, set(hubs[0], "app/PASSWORD", "on two hubs"))
	hubs[1].Stop()
	testfleet.Eventually(t, func() error { return receiver.heard(`"majority"`) })
	hubs[0].Run("reload").OK()
	hubs[0].Stop()

	for _, hub := range hubs {
		copyState(t, os.DirFS(hub.StateDir), f.path("members/"+hub.Name))
		testfleet.WriteFile(t, f.path("members/"+hub.Name+".listen"), hub.Listen)
	}
	copyState(t, os.DirFS(node.StateDir), f.path("members/roaming"))
	testfleet.WriteFile(t, f.path("members/recovery-key"), hubs[0].RecoveryKey)
}

// Members cannot change their addresses, so they get a network of their own.
func TestStoredMembersOpen(t *testing.T) {
	if !isolated(t) {
		return
	}
	f := unpack(t, "testdata/state-2.zip")
	receiver := &willingService{}
	service := httptest.NewServer(receiver)
	defer service.Close()
	hubs := testfleet.NewHubs(t, 3)
	for _, hub := range hubs {
		hub.Listen, hub.RecoveryKey = f.read(t, "members/"+hub.Name+".listen"), f.read(t, "members/recovery-key")
		hub.URL = "https://" + hub.Listen
		copyState(t, os.DirFS(f.path("members/"+hub.Name)), hub.StateDir)
	}
	configureMembers(t, hubs, service.URL)

	// The node enrolled with the first hub, which stays off. The third can get the last change only from the second's log.
	node := hubs[2].NewNode("roaming", config.Dial, passwordTarget)
	for _, hub := range hubs[1:] {
		hub.Start()
		hub.UnlockQuickly()
	}
	hubs[1:].AwaitAll()
	hubs[1].Run("hub", "transfer", "hub3").OK()
	hubs[2].Run("get", "app/PASSWORD").Exits(0, "on two hubs")
	fixture(f.path("members")).startNode(t, node)
	node.AwaitFile("password", "on two hubs")

	hubs[0].Start()
	hubs[0].UnlockQuickly()
	testfleet.Eventually(t, func() error {
		if rows := hubs[2].Run("audit").OK(); !strings.Contains(rows, "reload") {
			return fmt.Errorf("the row that was held back is not in:\n%s", rows)
		}
		return receiver.heard(`"resolved","kind":"majority"`)
	})
	auditRows(t, hubs[2])
}
