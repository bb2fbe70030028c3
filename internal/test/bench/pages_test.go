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

// timePages times whole responses. next makes $TARGET another that is held on db1, and approved awaits its push.
func (s *scene) timePages(next func(int), approved func(string)) {
	var ui testfleet.UI
	s.time("`postern ui`: until its link", trial{
		work:  func(int) { ui = testfleet.StartUI(s.t, s.operator) },
		after: func(int) { ui.Stop() },
	})
	ui = testfleet.StartUI(s.t, s.operator)
	defer ui.Stop()
	s.daemons = append(s.daemons, ui.Process)

	jar, err := cookiejar.New(nil)
	testfleet.Must(s.t, err)
	browser := &http.Client{Jar: jar}
	var landed, page string
	read := func(response *http.Response, err error) {
		testfleet.Must(s.t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != http.StatusOK {
			s.t.Fatalf("%s: %s, %v\n%s", response.Request.URL, response.Status, err, body)
		}
		landed, page = response.Request.URL.String(), string(body)
	}
	read(browser.Get(ui.Link()))
	home := landed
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
		{"changes", `id="revision-`},
		{"audit", `id="row-`},
		{"audit?node=web1", `id="row-`},
		{"audit?name=app/f7/KEY_0", `id="row-`},
		{"audit?name=nothing", `class="empty"`},
		{"static/style.css", ".card"},
	} {
		s.time("`GET /"+p.path+"`", trial{
			work:  func(int) { read(browser.Get(home + p.path)) },
			after: func(int) { s.require(strings.Contains(page, p.want), "/"+p.path+" shows "+p.want) },
		})
	}
	var ballot url.Values
	s.time("`POST /decide`: one target, and the page that follows", trial{
		before: func(run int) {
			next(run)
			read(browser.Get(home + s.expand("review?node=db1&name=$TARGET")))
			push := regexp.MustCompile(`name="push" value="([^"]*)"`).FindStringSubmatch(page)
			s.require(push != nil, "the review has a ballot")
			ballot = url.Values{"verb": {"approve"}, "push": {html.UnescapeString(push[1])}}
		},
		work:  func(int) { read(browser.PostForm(home+"decide", ballot)) },
		after: func(int) { approved(page) },
	})
}
