package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"postern/internal/names"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

const (
	nodeNames = ".node .row"
	focused   = "document.activeElement.textContent"
	overflows = "document.documentElement.scrollWidth > document.documentElement.clientWidth"
)

// The parts share one fleet and one browser, since starting those is most of their cost.
func TestDashboardAndMetricsOfAFleet(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	t.Run("metrics", func(t *testing.T) { testMetricsOf(t, s) })
	t.Run("dashboard", func(t *testing.T) {
		ui := s.UI()
		b := newBrowser(t, ui)
		expectEveryPage(t, s, b)
		expectKeysAndFilter(b)
		expectLiveUpdates(s, ui, b)
	})
}

func expectEveryPage(t *testing.T, s *scene, b *browser) {
	hunt := s.hunt(t)
	for _, page := range []struct {
		name, path string
		shows      map[string]string
	}{
		{"fleet", "", map[string]string{
			nodeNames: "cache1,mail1,db1,web2,vpn1,web1", "#node-mail1": "It keeps its files", "#node-cache1": "postern --socket " + s.Socket + " retry cache1/redis-conf",
			".total p": "5 of 6 online,7 of 10 current,1 of 4 up", "#menu a": "Fleet,Checks 2,Rollouts 1,Held 1,Secrets,Changes,Audit",
		}},
		{"node", "node?name=db1", map[string]string{"#targets .state": "held,current", "#facts": "role=db", "#received": "tls/key", "#checks .row": "reports"}},
		{"checks", "checks", map[string]string{"#checks .state": "down,rejected,unmeasured,up", "#check-reports .figure span": "-,-", "#check-search .figure span": "-,0.00%"}},
		{"check", "check?name=shop", map[string]string{"figcaption b": "ms,100.00%,100.00%", "#facts": "Connects to" + strings.TrimPrefix(s.shop.URL, "https://"), "#changes .state": "up"}},
		{"rollouts", "rollouts", map[string]string{".rollout": "Wave 1 of 2, on 1 of 2 nodes"}},
		{"held", "held", map[string]string{".pushes tbody": "db1 / pg-password held added db/PASSWORD:1"}},
		{"review", "review?node=db1", map[string]string{".decision button": "Approve 1 target,Deny 1 target"}},
		{"secrets", "secrets", map[string]string{"#secret-tls\\/key": "4 targets", "#secret-db\\/PASSWORD": "1 target 4 checks idle no turn yet"}},
		{"changes", "changes", map[string]string{
			"#revision-7": "app/API_TOKEN:2 1 of 2 targets 1 staged", "#revision-3": "0 of 1 target 1 held", "#revision-2": "4 of 4 targets",
		}},
		{"audit", "audit?name=app/API_TOKEN&node=web1", map[string]string{"#audit tbody .wide": "web1/app-env app/API_TOKEN:2,web1/app-env app/API_TOKEN:1"}},
		{"refusal", "node?name=db2", map[string]string{"#error": "did you mean"}},
	} {
		b.do(chromedp.EmulateViewport(1280, 720))
		b.open(page.path)
		for selector, want := range page.shows {
			b.shows(selector, want)
		}
		hunt.In("the page "+page.name, b.eval("document.documentElement.outerHTML + document.documentElement.textContent"))
		for scheme, background := range map[string]string{"light": "rgb(245, 246, 248)", "dark": "rgb(15, 18, 23)"} {
			b.prefer(scheme)
			b.await("getComputedStyle(document.body).backgroundColor", background)
			b.photograph(page.name + "-" + scheme)
		}
		b.prefer("light")
		b.do(chromedp.EmulateViewport(360, 720))
		b.await(overflows, "false")
		b.photograph(page.name + "-phone")
	}
	b.do(chromedp.EmulateViewport(1280, 720))
}

func expectKeysAndFilter(b *browser) {
	b.open("check?name=shop")
	b.await(`document.querySelector(".curve").getBBox().width > 0`, "true")
	b.press("t")
	b.press("1")
	b.shows(nodeNames, "cache1")
	b.await("getComputedStyle(document.body).backgroundColor", "rgb(15, 18, 23)")
	b.press("/")
	b.press(kb.Backspace + "role=web app/") // chromedp types the slash even though the page has consumed it
	b.await(textsOf(nodeNames), "web2,web1")
	b.await("document.activeElement.value", "role=web app/")
	b.press(kb.ArrowDown + "jjk")
	b.await(focused, "web2")
	b.press(kb.Enter)
	b.shows("h1", "web2 online")
	b.open("?q=role%3Dweb")
	b.click(`.choices a[href*="problems"]`)
	b.await(textsOf(nodeNames), "web2")
}

func expectLiveUpdates(s *scene, ui testfleet.UI, b *browser) {
	b.open("")
	b.press("jj")
	b.await(focused, "mail1")
	s.nodes["mail1"].Start()
	b.await(textsOf(nodeNames), "cache1,db1,web2,mail1,vpn1,web1")
	b.await(focused, "mail1")
	b.press("p")
	b.shows("#live", "paused")
	b.press("p")

	s.Stop()
	b.shows("#lost", "no hub answers")
	b.shows(nodeNames, "cache1")
	s.Start()
	b.shows("#locked", "The hub is locked")
	b.await(textsOf("#lost"), "")
	ui.Stop()
	b.shows("#lost", "postern ui has stopped")
}

func TestDashboardInABrowser(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	ui := hub.UI()
	b := newBrowser(t, ui)
	b.shows(".empty", "There are no nodes yet")
	expectDecisions(t, hub, b)
	expectTextToStayText(t, hub, b)
	expectAdviceThatFits(t, hub, b)
	expectALostHubToShow(hub, b)
	expectALinkOnAnotherSiteToSignIn(ui, b)
	expectCookieToStayHome(t, b)
}

func expectDecisions(t *testing.T, hub *testfleet.Hub, b *browser) {
	hub.Set("app/PASSWORD", "one").OK()
	db1 := hub.AddNode("db1", config.Dial, passwordTarget, "--grant", "app", "--require-approval")
	b.open("held")
	b.shows(".pushes", "app/PASSWORD:1")
	b.click("section .button")
	b.shows("h1", "Review 1 target")

	hub.Set("app/PASSWORD", "two").OK()
	b.await(`"live" in document.body.dataset`, "false")
	b.click("#approve")
	b.shows("#error", "what is held has changed meanwhile")
	hub.AwaitTarget("db1", "password", wire.Held)

	b.open("review?node=db1")
	b.shows(".pushes", "app/PASSWORD:2")
	b.click("#deny")
	b.shows("#decided", "Denied 1 target")
	hub.AwaitTarget("db1", "password", wire.Denied)
	expectFiles(t, db1, "password", "<missing>")

	// A version that was denied is released only with its box ticked.
	b.open("review?node=db1")
	b.shows(".pushes", "denied by")
	b.photograph("review-denied")
	b.await(`document.querySelector("#approve").form.checkValidity()`, "false")
	b.click(".override input")
	b.click("#approve")
	b.shows("#decided", "Approved 1 target")
	db1.AwaitFile("password", "two")

	// A push that needs an approver's key is left out of the approval.
	key, public := sshKey(t, "ed25519", "")
	db2 := hub.AddNode("db2", config.Dial, fmt.Sprintf("approvers = [%q]\n", public)+passwordTarget)
	hub.Set("app/PASSWORD", "three").OK()
	hub.AwaitTarget("db2", "password", wire.Held)
	b.open("review?change=3")
	b.shows(".decision button", "Approve 1 target,Deny 2 targets")
	b.photograph("review-guarded")
	command := strings.Fields(b.eval(textsOf(".guarded code")))
	if !slices.Contains(command, "db2/password") || slices.Contains(command, "3") {
		t.Errorf("%q approves more than the target that needs a key", command)
	}
	b.click("#approve")
	b.shows("#decided", "Approved 1 target")
	db1.AwaitFile("password", "three")
	hub.AwaitTarget("db2", "password", wire.Held)
	hub.Run(append(command[1:], "--key", key)...).OK()
	db2.AwaitFile("password", "three")
	b.shows(".empty", "Nothing is held")
	b.await(textsOf("#decided"), "")
}

func expectTextToStayText(t *testing.T, hub *testfleet.Hub, b *browser) {
	markup := "\"><img id=planted src=x>`<b id=planted>`{{.}}" + strings.Repeat("W", 100)
	p := newPuppet(t, hub, "odd1", config.Dial)
	b.do(chromedp.EmulateViewport(360, 720))
	b.open("")
	beat := wire.Beat{Run: "run", Hub: p.id.HubKeys(), Host: wire.Host{Name: markup, Platform: markup, Version: markup}, Targets: []wire.TargetReport{
		{Name: "env", Selectors: []names.Selector{"app/PASSWORD"}, State: wire.Failed, Reason: markup, Hooks: markup},
	}}
	send := func() rawResponse {
		body, err := json.Marshal(beat)
		testfleet.Must(t, err)
		return signedRequest(p.id.Signing, wire.BeatRoute, p.id.ID, p.now(), body).sendTo(t, hub.Listen, hub.StateDir)
	}
	// The hub shows a target's own reason only once the target has had its offer.
	answer, err := wire.OpenAnswer(send().body, p.id.Hub.Approval, p.id.ID, p.id.Signing.Public())
	testfleet.Must(t, err)
	beat.Targets[0].Offered = answer.Reply.Pushes[0].Stamp
	send()

	b.shows("#node-odd1 .state", "failed") // by a live update
	b.open("node?name=odd1")
	b.shows("#facts", markup)
	b.shows("#target-env", strings.ReplaceAll(markup, "`", "'"))
	b.await(`document.querySelectorAll("#planted").length`, "0")
	b.await(overflows, "false")
}

func expectCookieToStayHome(t *testing.T, b *browser) {
	var cookies atomic.Value
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/favicon.ico" {
			cookies.Store(r.Header.Get("Cookie") + r.Header.Get("Referer"))
		}
		fmt.Fprint(w, "another port")
	}))
	defer other.Close()
	b.eval(fmt.Sprintf("location.href = %q", other.URL))
	b.shows("body", "another port")
	if got := cookies.Load(); got != "" {
		t.Errorf("another port was sent %q", got)
	}
	// The control: a browser does send cookies across ports, if the path is right.
	b.do(chromedp.Navigate(other.URL + "/" + strings.Split(b.home, "/")[3] + "/"))
	if got := cookies.Load(); got == "" {
		t.Error("the other port sees no cookie even on the dashboard's path")
	}
}
