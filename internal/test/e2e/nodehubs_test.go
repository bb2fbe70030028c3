package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
)

func awaitNodeStatus(t *testing.T, node *testfleet.Node, want string) {
	t.Helper()
	awaitSaid(t, want, func() string { return node.Run("status").OK() })
}

func TestNodesFollowTheActiveHubAndItsKeys(t *testing.T) {
	t.Parallel()
	hubs := testfleet.StartHubs(t, 3)
	dialling, listening := hubs[1].AddNode("dialling", config.Dial, passwordTarget), hubs[2].AddNode("listening", config.Listen, passwordTarget)
	deliver := func(by *testfleet.Hub, value string) {
		t.Helper()
		by.Set("app/PASSWORD", value).OK()
		dialling.AwaitFile("password", value)
		listening.AwaitFile("password", value)
		awaitNodeStatus(t, dialling, by.URL+" is active, and this node is connected to it")
	}
	deliver(hubs[0], "first")
	hubs[0].Run("rotate", "certificate").OK()
	hubs[0].Run("rotate", "transport-key").OK()
	for _, h := range hubs {
		testfleet.Eventually(t, func() error { return expectCount("old keys on "+h.Name, keptKeys(t, h), 0) })
	}
	token := hubs[0].Run("invite", "late", "--grant", "app").OK()

	hubs[0].Signal(syscall.SIGSTOP)
	next := hubs.Without(hubs[0]).Active()
	deliver(next, "while the first is silent")
	late := hubs[0].NewNode("late", config.Dial, passwordTarget)
	late.Pipe(token, "enroll").OK()

	dialling.Stop()
	hubs[0].Kill()
	dialling.Start()
	deliver(next, "after a restart of the node")
	if doctor := dialling.Run("doctor"); !strings.Contains(doctor.Stdout, "route to "+hubs[0].URL) || !strings.Contains(doctor.Stdout, "route to "+next.URL) {
		t.Errorf("doctor says:\n%s", doctor.Stdout)
	}
	for _, node := range next.Status().Nodes {
		if node.Name != "late" && (node.State != api.Online || node.Reason != "") {
			t.Errorf("%s is %s: %s", node.Name, node.State, node.Reason)
		}
	}
}

func TestTheNodesFileOfAFormerFleetStopsNoMember(t *testing.T) {
	t.Parallel()
	hubs := testfleet.StartHubs(t, 3)
	testfleet.WriteFile(t, filepath.Join(hubs[1].StateDir, "nodes.json"), `{"version": 2, "generation": 500}`)
	hubs[1].Stop()
	hubs[1].Start()
	hubs[1].UnlockQuickly()
	hubs.AwaitAll()
	hubs[0].Run("hub", "transfer", hubs[1].Name).OK()
	hubs[1].Run("invite", "web1").OK()
}

func TestANodeBehindAProxyFindsTheNextHub(t *testing.T) {
	t.Parallel()
	proxy := testserver.StartTinyproxy(t, "")
	hubs := testfleet.StartHubs(t, 3)
	node := hubs[0].AddNode("web1", config.Dial, fmt.Sprintf("proxy = \"http://%s\"\n", proxy.Addr)+passwordTarget)
	hubs[0].Set("app/PASSWORD", "first", "--wait").OK()
	hubs[0].Signal(syscall.SIGSTOP)
	defer hubs[0].Kill()
	next := hubs.Without(hubs[0]).Active()
	next.Set("app/PASSWORD", "second").OK()
	node.AwaitFile("password", "second")
	if want := "CONNECT " + next.Listen; !strings.Contains(string(proxy.Log(t)), want) {
		t.Errorf("the proxy has seen no %s", want)
	}
}
