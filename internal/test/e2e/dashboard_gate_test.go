package e2e

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
	"postern/internal/wire"
)

// fetch makes one request and follows no redirect. A form makes it a POST. Header names and values alternate.
func fetch(t *testing.T, address string, form url.Values, headers ...string) (*http.Response, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, strings.NewReader(form.Encode()))
	testfleet.Must(t, err)
	if form != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	testfleet.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testfleet.Must(t, err)
	return response, string(body)
}

func expectFetch(t *testing.T, status int, address string, form url.Values, headers ...string) *http.Response {
	t.Helper()
	response, body := fetch(t, address, form, headers...)
	if response.StatusCode != status {
		t.Errorf("%s with %q: status %d, not %d: %.300s", address, headers, response.StatusCode, status, body)
	}
	return response
}

// signIn spends a link, and returns the front page's address and the Cookie header.
func signIn(t *testing.T, link string) (home, cookie string) {
	t.Helper()
	response := expectFetch(t, http.StatusSeeOther, link, nil)
	location, err := response.Location()
	testfleet.Must(t, err)
	set := response.Cookies()[0]
	if !set.HttpOnly || set.SameSite != http.SameSiteLaxMode {
		t.Errorf("the cookie is %s", set)
	}
	return location.String(), set.Name + "=" + set.Value
}

func TestDashboardAdmitsOnlyItsOperator(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	hub.Set("app/PASSWORD", "one").OK()
	db1 := hub.AddNode("db1", config.Dial, passwordTarget, "--grant", "app", "--require-approval")
	hub.AwaitTarget("db1", "password", wire.Held)
	ui := hub.UI()
	link := ui.Link()
	root, _, _ := strings.Cut(link, "?")
	port := strings.Trim(strings.TrimPrefix(root, "http://127.0.0.1:"), "/")
	if conn, err := net.Dial("tcp", "127.0.0.2:"+port); err == nil {
		conn.Close()
		t.Error("it listens on more than 127.0.0.1")
	}

	expectFetch(t, http.StatusUnauthorized, root, nil)
	expectFetch(t, http.StatusUnauthorized, link+"A", nil)
	expectFetch(t, http.StatusUnauthorized, link, nil, "Sec-Purpose", "prefetch")
	expectFetch(t, http.StatusMisdirectedRequest, link, nil, "Host", "rebound.example:"+port)
	home, cookie := signIn(t, link)
	expectFetch(t, http.StatusUnauthorized, link, nil)
	signIn(t, ui.Link())

	expectFetch(t, http.StatusUnauthorized, home, nil)
	expectFetch(t, http.StatusUnauthorized, home, nil, "Cookie", "postern=guess")
	expectFetch(t, http.StatusUnauthorized, root+"held", nil, "Cookie", cookie)
	expectFetch(t, http.StatusMisdirectedRequest, home, nil, "Cookie", cookie, "Host", "rebound.example:"+port)
	policy := expectFetch(t, http.StatusOK, home, nil, "Cookie", "postern=planted; "+cookie).Header.Get("Content-Security-Policy")
	if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}

	held, err := api.ListHeld.Do(t.Context(), hub.API, api.HeldRequest{})
	testfleet.Must(t, err)
	ref, err := json.Marshal(held[0].HeldRef)
	testfleet.Must(t, err)
	approve := url.Values{"page": {"one"}, "verb": {"approve"}, "push": {string(ref)}}
	expectFetch(t, http.StatusUnauthorized, home+"decide", approve)
	expectFetch(t, http.StatusMethodNotAllowed, home+"decide?"+approve.Encode(), nil, "Cookie", cookie)
	expectFetch(t, http.StatusForbidden, home+"decide", approve, "Cookie", cookie, "Sec-Fetch-Site", "same-site")
	expectFetch(t, http.StatusForbidden, home+"decide", approve, "Cookie", cookie, "Origin", "http://127.0.0.1:1")
	expectFetch(t, http.StatusBadRequest, home+"decide", url.Values{"push": {string(ref)}}, "Cookie", cookie)
	if state := hub.Status().Nodes[0].Targets[0].State; state != wire.Held {
		t.Fatalf("a refused request left the target %s", state)
	}
	expectFetch(t, http.StatusSeeOther, home+"decide", approve, "Cookie", cookie, "Sec-Fetch-Site", "same-origin")
	db1.AwaitFile("password", "one")

	hub.Run("ui", "--port", port).Exits(1, "choose another --port")
	hub.Stop()
	hub.Run("ui").Exits(1, "no hub answers")
}

func TestDashboardLogsInOnceOverSSH(t *testing.T) {
	t.Parallel()
	hub := testfleet.StartHub(t)
	// This ssh counts its logins, and runs the remote command here.
	dir := testserver.FakeSSH(t, `echo "$3" >>"${0%/*}/logins"; exec sh -c "$4"`)
	path := strings.Join([]string{dir, filepath.Dir(testfleet.Binary("postern")), os.Getenv("PATH")}, ":")
	home, cookie := signIn(t, testfleet.StartUI(t, []string{"PATH=" + path}, "--host", "ssh://hub", "--socket", hub.Socket).Link())

	var tabs sync.WaitGroup
	for i := range 40 {
		tabs.Go(func() { // most of these leave before they are answered
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*time.Millisecond)
			defer cancel()
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, home+"audit", nil)
			request.Header.Set("Cookie", cookie)
			if response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request); err == nil {
				response.Body.Close()
			}
		})
	}
	tabs.Wait()
	if response, page := fetch(t, home+"node?name=none", nil, "Cookie", cookie); response.StatusCode != http.StatusConflict || strings.Contains(page, "data-live") {
		t.Errorf("a refusal has status %d, or would be asked for again", response.StatusCode)
	}
	if _, page := fetch(t, home, nil, "Cookie", cookie); !strings.Contains(page, "postern --host ssh://hub --socket ") {
		t.Errorf("the page's commands are not for the remote hub:\n%s", page)
	}
	if logins, _ := os.ReadFile(filepath.Join(dir, "logins")); string(logins) != "ssh://hub\n" {
		t.Errorf("the logins were %q", logins)
	}
}
