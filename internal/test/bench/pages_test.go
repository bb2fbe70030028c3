//go:build bench

package bench

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"

	"postern/internal/test/testfleet"
)

var hiddenField = regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`)

// browser is signed in to a dashboard.
type browser struct {
	http.Client
	scene *scene
	// home is the address of the first page, and page the body of the last response.
	home, page string
}

func (s *scene) openDashboard() (b *browser, stop func()) {
	ui := testfleet.StartUI(s.t, s.operator)
	s.daemons = append(s.daemons, ui.Process)
	jar, err := cookiejar.New(nil)
	testfleet.Must(s.t, err)
	b = &browser{Client: http.Client{Jar: jar}, scene: s}
	b.home = b.read(b.Get(ui.Link()))
	return b, ui.Stop
}

// read returns the address at which the request has ended.
func (b *browser) read(response *http.Response, err error) string {
	testfleet.Must(b.scene.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK && response.StatusCode != http.StatusNoContent {
		b.scene.t.Errorf("%s: %s, %v\n%.2000s", response.Request.URL, response.Status, err, body)
	}
	b.page = string(body)
	return response.Request.URL.String()
}

// time is for the whole response, which must have want.
func (b *browser) time(path, want string) {
	b.scene.time("`GET /"+path+"`", trial{
		work:  func(int) { b.read(b.Get(b.home + path)) },
		after: func(int) { b.scene.require(strings.Contains(b.page, want), "/"+path+" shows "+want) },
	})
}

// timePages leaves the page of the hubs to timeHubs. next makes $TARGET another that is held on db1, and approved awaits its push.
func (s *scene) timePages(next func(int), approved func(string)) {
	var ui testfleet.UI
	s.time("`postern ui`: until its link", trial{
		work:  func(int) { ui = testfleet.StartUI(s.t, s.operator) },
		after: func(int) { ui.Stop() },
	})
	b, stop := s.openDashboard()
	defer stop()
	for _, p := range []struct{ path, want string }{
		{"", `id="node-web1"`},
		{"?q=f7", `id="node-web1"`},
		{"node?name=web1", `id="target-t7"`},
		{"checks", `id="check-api"`},
		{"check?name=api", "api/TOKEN"},
		{"rollouts", `id="rollout-`},
		{"held", `id="push-db1/t0"`},
		{"held?q=f7/key_0", `id="push-db1/t7"`},
		{"review", `id="push-db1/t7"`},
		{"review?node=db1&name=t7", "app/f7/KEY_0"},
		{"secrets", `id="secret-`},
		{"secrets?q=f7/KEY_0", "app/f7/KEY_0"},
		{"changes", `id="revision-`},
		{"audit", `id="row-`},
		{"audit?node=web1", `id="row-`},
		{"audit?name=app/f7/KEY_0", `id="row-`},
		{"audit?name=nothing", `class="empty"`},
		{"pulse", ""},
		{"static/style.css", ".card"},
	} {
		b.time(p.path, p.want)
	}
	var ballot url.Values
	s.time("`POST /decide`: one target, and the page that follows", trial{
		before: func(run int) {
			next(run)
			b.read(b.Get(b.home + s.expand("review?node=db1&name=$TARGET")))
			form, _, _ := strings.Cut(b.page, `id="approve"`)
			ballot = url.Values{"verb": {"approve"}}
			for _, field := range hiddenField.FindAllStringSubmatch(form, -1) {
				ballot.Add(field[1], html.UnescapeString(field[2]))
			}
		},
		work:  func(int) { b.read(b.PostForm(b.home+"decide", ballot)) },
		after: func(int) { approved(b.page) },
	})
}
