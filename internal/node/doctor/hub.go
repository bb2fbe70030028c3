package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/node/identity"
	"postern/internal/node/proxy"
	"postern/internal/pinnedtls"
	"postern/internal/wire"
)

// hub reaches the hub as the node would, and compares their clocks.
// running is empty if the node did not answer.
func (e *exam) hub(ctx context.Context, details identity.Details, running daemon.Status) {
	url := cmp.Or(e.cfg.HubURL, details.Hub.URL)
	if url == "" {
		e.Skip("route to the hub", "this node has no address of the hub, and only listens for it")
		return
	}
	via, err := e.cfg.ProxyTo(url)
	if !e.proxy(via, err, running) {
		return
	}
	urls := identity.Addresses(url, identity.ReadHubs(e.cfg.StateDir).Addresses)
	routes := tryRoutes(ctx, e.cfg.Routes(), urls, details.Hub.Certificate)
	someAnswer := slices.ContainsFunc(routes, func(r route) bool { return r.err == nil })
	for _, r := range routes {
		if r.err != nil && someAnswer {
			e.Skip("route to "+r.url, fmt.Sprintf("%v. The node works while a hub that it reaches is up", r.err))
		} else {
			e.route(r)
		}
	}
}

// route is the result of reaching one hub. ahead is how far this machine's clock is ahead of that hub's.
type route struct {
	url   string
	ahead time.Duration
	err   error
}

func tryRoutes(ctx context.Context, via *proxy.Routes, urls []string, pin wire.Digest) []route {
	routes := make([]route, len(urls))
	var all sync.WaitGroup
	for i, url := range urls {
		all.Go(func() {
			date, err := hubTime(ctx, via, url, pin)
			routes[i] = route{url, time.Since(date), err}
		})
	}
	all.Wait()
	return routes
}

func (e *exam) route(r route) {
	subject, err := "route to "+r.url, r.err
	_, proxyFailed := errors.AsType[proxy.Error](err)
	switch {
	case errors.Is(err, pinnedtls.ErrWrongPin):
		e.Check(subject, err, "set hub_url to the hub that enrolled this node, with no proxy that ends TLS; "+
			"after a new hub, enrol again")
	case err != nil && e.cfg.Mode == config.Listen:
		e.Skip(subject, "it does not answer, and a listening node needs it only to announce a change")
	case proxyFailed:
		e.Check(subject, err, "see that the proxy runs, takes this login and allows CONNECT to that port; "+
			e.setProxy())
	case err != nil:
		e.Check(subject, err, "run `postern doctor` on the hub, and open its port in the provider's firewall; "+
			"if it has moved, set hub_url")
	default:
		e.Check(subject, nil, "")
		e.Check("clock", checkSkew(r.ahead), "timedatectl set-ntp true  # here and on the hub")
	}
}

// proxy examines the proxy setting. It reports whether the running node also uses via, as this command would.
func (e *exam) proxy(via *proxy.Proxy, fault error, running daemon.Status) bool {
	const subject = "proxy"
	if e.cfg.ProxyPasswordFile != "" {
		e.Mode(e.cfg.ProxyPasswordFile, 0o007, "o-rwx")
	}
	if fault != nil {
		return e.Check(subject, fault, "correct the variable, or "+e.setProxy())
	}
	if running.ID == "" || running.Proxy == via.String() {
		return true
	}
	differ := fmt.Errorf("the running node uses %s, and this command would use %s",
		cmp.Or(running.Proxy, "no proxy"), cmp.Or(via.String(), "no proxy"))
	switch {
	case e.cfg.Proxy != "":
		e.Check(subject, differ, "restart the node")
	case running.Hub.Problem == "":
		e.Skip("route to the hub", differ.Error())
	default:
		e.Check(subject, differ, "a service does not get this shell's HTTPS_PROXY: "+e.setProxy())
	}
	return false
}

func (e *exam) setProxy() string {
	return fmt.Sprintf(`set proxy in %s to the right one or to "none", and restart the node`, e.cfg.Path)
}

// hubTime reads the Date of the refusal that any unsigned request gets.
func hubTime(ctx context.Context, via *proxy.Routes, url string, pin wire.Digest) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := via.Dial(ctx, url, pin, pinnedtls.HTTP2)
	if err != nil {
		return time.Time{}, err
	}
	defer conn.Close()
	response, err := conn.Post(ctx, "/doctor", nil, nil)
	if err != nil {
		return time.Time{}, err
	}
	defer response.Body.Close()
	return http.ParseTime(response.Header.Get("Date"))
}

// checkSkew fails well before the clocks differ enough for requests to be refused.
func checkSkew(ahead time.Duration) error {
	if ahead.Abs() > wire.MaxSkew/4 {
		return fmt.Errorf("against the hub's it is %s, and past %s nothing is delivered",
			wire.DescribeSkew(ahead), wire.MaxSkew)
	}
	return nil
}
