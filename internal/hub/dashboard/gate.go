package dashboard

import (
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
)

const (
	cookieName = "postern"
	policy     = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// gate lets in only a browser that has spent a token from the terminal.
//
// Any local user can listen on loopback, and a browser sends a cookie to every
// port of its host. So the pages live below a random prefix, and the cookie is
// for that path alone: a stranger's server cannot draw it out without the
// prefix, and the prefix, which the browser's history keeps, is nothing without it.
type gate struct {
	// hosts are the only names under which the pages are served, against DNS rebinding.
	hosts          []string
	prefix, cookie string
	offer          func(link string, first bool)
	pages          http.Handler

	mu    sync.Mutex
	token string
}

func newGate(port int, offer func(string, bool), pages http.Handler) *gate {
	g := &gate{
		hosts:  []string{fmt.Sprint("127.0.0.1:", port), fmt.Sprint("localhost:", port)},
		prefix: strings.ToLower(rand.Text()), cookie: rand.Text(), offer: offer,
	}
	g.pages = http.NewCrossOriginProtection().Handler(http.StripPrefix("/"+g.prefix, pages))
	g.renew()
	return g
}

// renew needs g.mu.
func (g *gate) renew() {
	first := g.token == ""
	g.token = rand.Text()
	g.offer("http://"+g.hosts[0]+"/?token="+g.token, first)
}

func (g *gate) spend(token string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !equal(token, g.token) {
		return false
	}
	g.renew()
	return true
}

func equal(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func (g *gate) signedIn(r *http.Request) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	// Another port's server can add a cookie of this name, which must not hide ours.
	return equal(first, g.prefix) && slices.ContainsFunc(r.CookiesNamed(cookieName), func(c *http.Cookie) bool { return equal(c.Value, g.cookie) })
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	// A browser that loads a link on a guess would spend it unseen.
	opening := r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Purpose") == ""
	switch {
	case !slices.Contains(g.hosts, r.Host):
		http.Error(w, "This page is served only as http://"+g.hosts[0]+".", http.StatusMisdirectedRequest)
	case g.signedIn(r):
		g.pages.ServeHTTP(w, r)
	case opening && g.spend(r.URL.Query().Get("token")):
		home := "/" + g.prefix + "/"
		// With Strict, a link on another site's page would be spent and then refused. That site cannot know the prefix.
		http.SetCookie(w, &http.Cookie{Name: cookieName, Value: g.cookie, Path: home, HttpOnly: true, SameSite: http.SameSiteLaxMode})
		http.Redirect(w, r, home, http.StatusSeeOther)
	default:
		http.Error(w, "Open the newest link that `postern ui` has printed. Each works once.", http.StatusUnauthorized)
	}
}
