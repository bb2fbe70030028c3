package e2e

import (
	"bufio"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
	"postern/internal/wire"
)

// expectAdviceThatFits follows a drifted card's advice, while another node has a hand edit too.
func expectAdviceThatFits(t *testing.T, hub *testfleet.Hub, b *browser) {
	long := strings.Repeat("w", 63)
	hub.Set("edit/"+long, "kept").OK()
	var nodes []*testfleet.Node
	for _, name := range []string{long, "other"} {
		node := hub.AddNode(name, config.Dial, testfleet.RawTarget(long, "edit/"+long), "--grant", "edit", "--label", long+"="+long)
		node.AwaitFile(long, "kept")
		hub.AwaitTarget(name, long, wire.Current)
		testfleet.WriteFile(t, node.Path(long), "edited")
		hub.AwaitTarget(name, long, wire.Drifted)
		nodes = append(nodes, node)
	}
	b.do(chromedp.EmulateViewport(360, 720))
	for _, page := range []string{"node?name=" + long, "checks?node=" + long, "held?node=" + long, "audit?node=" + long, "?q=" + long + "%3D" + long} {
		b.open(page)
		b.await(overflows, "false")
	}
	b.photograph("long-names-phone")
	advice := "#node-" + long + " .why code"
	b.await(fmt.Sprintf(`(e => { e.scrollIntoView(); const r = e.getClientRects()[0]; return document.elementFromPoint(r.x+2, r.y+2) == e })(document.querySelector(%q))`, advice), "true")
	command := b.eval(textsOf(advice))
	hub.Run("status", "--socket", hub.Socket).Exits(0, "`"+command+"`")
	hub.Run(strings.Fields(command)[1:]...).OK()
	nodes[0].AwaitFile(long, "kept")
	expectFiles(t, nodes[1], long, "edited")

	b.press("/")
	b.await("document.activeElement.name", "q")
	b.press(kb.Escape)
	b.await("document.activeElement.nodeName", "BODY")
	b.do(chromedp.EmulateViewport(1280, 720))
}

func expectALostHubToShow(hub *testfleet.Hub, b *browser) {
	for _, page := range []string{"", "audit?actor=root"} {
		b.open(page)
		hub.Signal(syscall.SIGSTOP)
		b.shows("#lost", "has not answered")
		b.press("p")
		b.shows("#lost", "has not answered")
		hub.Signal(syscall.SIGCONT)
		b.await(textsOf("#lost"), "")
	}
	hub.Stop()
	b.open("audit?actor=root")
	b.shows("h1", "The hub does not answer")
	hub.Start()
	b.shows("h1", "Audit trail")
}

func expectALinkOnAnotherSiteToSignIn(ui testfleet.UI, b *browser) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><a href=%q>sign in</a>`, ui.Link())
	}))
	defer site.Close()
	b.do(chromedp.Navigate(strings.Replace(site.URL, "127.0.0.1", "other.test", 1)))
	b.click("a")
	b.shows("#menu", "Fleet")
}

// approvalOn returns the form of a review page's Approve button.
func approvalOn(page string) url.Values {
	form := url.Values{"verb": {"approve"}}
	fields, _, _ := strings.Cut(page, `id="approve"`)
	for _, field := range regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(fields, -1) {
		form.Add(field[1], html.UnescapeString(field[2]))
	}
	return form
}

func TestDashboardDecidesOnceOverSSH(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.Set("app/PASSWORD", "one").OK()
	db1 := hub.AddNode("db1", config.Dial, passwordTarget, "--grant", "app", "--require-approval")
	hub.AwaitTarget("db1", "password", wire.Held)
	address, ssh := testserver.StartSSH(t, testfleet.Binary("postern"), hub.Socket)
	bin := testserver.FakeSSH(t, `echo $$ >"${0%/*}/pid"; exec `+ssh+` "$@"`)
	home, cookie := signIn(t, testfleet.StartUI(t, []string{"PATH=" + bin + ":" + os.Getenv("PATH")}, "--host", "ssh://"+address).Link())
	review := func() (form url.Values) {
		testfleet.Eventually(t, func() error {
			response, page := fetch(t, home+"review?node=db1", nil, "Cookie", cookie)
			if form = approvalOn(page); response.StatusCode != http.StatusOK {
				return fmt.Errorf("the review has status %d", response.StatusCode)
			}
			return nil
		})
		return form
	}

	form := review()
	var clicks sync.WaitGroup
	for range 3 {
		clicks.Go(func() { expectFetch(t, http.StatusSeeOther, home+"decide", form, "Cookie", cookie) })
	}
	clicks.Wait()
	db1.AwaitFile("password", "one")
	if log := hub.Run("audit").OK(); strings.Count(log, " approve ") != 1 {
		t.Errorf("three clicks are audited as:\n%s", log)
	}

	// The connection drops under a decision, which the hub may have taken.
	hub.Set("app/PASSWORD", "two").OK()
	hub.AwaitTarget("db1", "password", wire.Held)
	form = review()
	text, err := os.ReadFile(filepath.Join(bin, "pid"))
	testfleet.Must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	testfleet.Must(t, err)
	hub.Signal(syscall.SIGSTOP)
	clicks.Go(func() {
		if _, page := fetch(t, home+"decide", form, "Cookie", cookie); !strings.Contains(page, "<h1>The decision may or may not have been made") {
			t.Errorf("a lost answer reads:\n%s", page)
		}
	})
	time.Sleep(300 * time.Millisecond) // a decision that is later still finds the hub silent, and reads the same
	testfleet.Must(t, syscall.Kill(pid, syscall.SIGKILL))
	clicks.Wait()
	hub.Signal(syscall.SIGCONT)
	if form = review(); form.Has("push") {
		fetch(t, home+"decide", form, "Cookie", cookie)
	}
	db1.AwaitFile("password", "two")
}

// pagesFor is pagesOf for another user.
func pagesFor(u unixUser) func(path string, wanted ...string) string {
	ui := u.command("ui")
	output, err := ui.StdoutPipe()
	testfleet.Must(u.t, err)
	testfleet.Must(u.t, ui.Start())
	u.t.Cleanup(func() {
		_ = ui.Process.Kill()
		_ = ui.Wait()
	})
	link, err := bufio.NewReader(output).ReadString('\n')
	testfleet.Must(u.t, err)
	return pagesBehind(u.t, strings.TrimSpace(link))
}

func expectPageToLack(t *testing.T, page string, unwanted ...string) {
	t.Helper()
	for _, words := range unwanted {
		if strings.Contains(page, words) {
			t.Errorf("the page has %q:\n%s", words, page)
		}
	}
}

func TestDashboardSaysWhatNeedsWiderAccess(t *testing.T) {
	hub := startSharedHub(t)
	setTogether(t, hub, "shop/KEY", "s", "pay/KEY", "p")
	hub.AddNode("both", config.Dial, formatTarget("env", "json", "shop/*", "pay/*")+guarded, "--grant", "shop,pay")
	hub.AddNode("own", config.Dial, testfleet.RawTarget("key", "shop/KEY")+guarded, "--grant", "shop")
	hub.AwaitTarget("both", "env", wire.Held)
	hub.AwaitTarget("own", "key", wire.Held)
	hub.Reconfigure("[[access]]\nuser = \"61001\"\nverbs = [\"ls\"]\nprefixes = [\"shop\"]\n[[rollout]]\nprefix = \"pay\"\nwaves = [1]")
	scoped, page := pagesFor(unixUser{t, hub, 61001, nil}), pagesOf(t, hub)
	expectPageToLack(t, scoped("review?node=both&name=env", "you need wider access"), "no longer held", "pay/", `href="audit`)
	expectPageToLack(t, scoped("review?node=own&name=key", "you need the verb <code>approve</code>"), `name="verb"`, "wider access")
	expectPageToLack(t, scoped("review?node=elsewhere", "you need wider access"), "no longer held")
	expectPageToLack(t, scoped("checks", "no checks that you may see"), "[[check]]")
	scoped("check?name=elsewhere", "no such check that you may see")

	hub.Run("approve", "--all").OK()
	hub.AwaitTarget("both", "env", wire.Current)
	hub.Set("pay/KEY", "new").OK()
	testfleet.Eventually(t, func() error {
		if r := hub.Status().Rollouts; len(r) != 1 || r[0].WaitsFor != (api.Blocker{Node: "both", Target: "env", State: wire.Held}) {
			return fmt.Errorf("the rollouts are %+v", r)
		}
		return nil
	})
	expectPageToLack(t, page("rollouts", `href="review?node=both&amp;name=env"`, "rollout abort"), "rollout resume")
	expectPageToLack(t, scoped("secrets", "shop/KEY", "2 targets"), "pay")
	expectPageToLack(t, scoped("changes", "shop/KEY:1"), "pay", `id="revision-2"`, "more")
	expectPageToLack(t, scoped("rollouts", "No rollout is in progress in shop"), "pay")
}

func TestDashboardListsSecretsChangesAndHubs(t *testing.T) {
	t.Parallel()
	hubs := testfleet.StartHubs(t, 3)
	hub := hubs.Active()
	hub.Set("z/KEY", "value", "--expires", "2d", "--owner", "<b>ops").OK()
	for i := range 11 {
		hub.Set([]string{"a/ONE", "a/TWO"}[i%2], fmt.Sprint(i)).OK()
	}
	hub.Run("rm", "a/ONE").OK()
	page := pagesOf(t, hubs.Standbys()[0])
	listed := func(path, pattern, want string) {
		t.Helper()
		var got []string
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(page(path), -1) {
			got = append(got, match[1])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("/%s lists %s, not %s", path, got, want)
		}
	}
	page("secrets", "&lt;b&gt;ops", "That expire soon: 1")
	listed("secrets", `id="secret-(.*?)"`, "z/KEY a/TWO")
	listed("secrets?state=problems", `id="secret-(.*?)"`, "z/KEY")
	page("changes", "removed <code>a/ONE</code>", "?before=4")
	listed("changes", `id="revision-(\d+)"`, "13 12 11 10 9 8 7 6 5 4")
	listed("changes?before=4", `id="revision-(\d+)"`, "3 2 1")
	listed("hubs", `id="hub-(\w+)"`, "hub1 hub2 hub3")
	page("hubs", "3 of 3 hubs answer")
}
