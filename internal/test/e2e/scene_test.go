package e2e

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"postern/internal/api"
	"postern/internal/node/config"
	"postern/internal/test/leakhunt"
	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// scene is a small fleet with something in each state that the dashboard and the metrics tell apart:
//
//	web1    current, and the first wave of a rollout
//	web2    staged
//	db1     held
//	cache1  failed
//	mail1   offline
//	vpn1    current
//
// Of its checks, shop is up, billing rejected, search down and reports unmeasured. shop has an idle rotation.
type scene struct {
	*testfleet.Hub
	nodes map[string]*testfleet.Node
	// value is in every secret.
	value, metrics string
	shop           *httptest.Server
}

func newScene(t *testing.T) *scene {
	s := &scene{Hub: testfleet.NewHub(t), nodes: map[string]*testfleet.Node{}, value: leakhunt.Value(), metrics: testfleet.Address()}
	s.shop = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(map[string]int{"/shop": http.StatusOK, "/billing": http.StatusUnauthorized, "/search": http.StatusServiceUnavailable}[r.URL.Path])
	}))
	t.Cleanup(s.shop.Close)
	testfleet.WriteFile(t, filepath.Join(s.Dir, "ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.shop.Certificate().Raw})))
	settings := fmt.Sprintf("metrics_listen = %q\n[[rollout]]\nprefix = \"app\"\nwaves = [1]\nsoak = \"1h\"\n", s.metrics)
	s.LogLevel = "info"
	s.Configure(settings)
	s.Start()
	s.Init()
	for _, name := range []string{"app/API_TOKEN", "tls/key", "db/PASSWORD", "cache/PASSWORD", "mail/DKIM_KEY", "vpn/PRIVATE_KEY"} {
		s.Set(name, s.value).OK()
	}

	raw := testfleet.RawTarget
	web := allowLoopback + formatTarget("app-env", "systemd", "app/*") + raw("tls-key", "tls/key")
	for _, n := range []struct{ name, role, grant, targets string }{
		{"web1", "web", "app", web},
		{"web2", "web", "app", web},
		{"db1", "db", "db", raw("pg-password", "db/PASSWORD") + "require_approval = true\n" + raw("tls-key", "tls/key")},
		{"cache1", "cache", "cache", raw("redis-conf", "cache/PASSWORD") + "validate = [\"false\", \"{file}\"]\n" + raw("tls-key", "tls/key")},
		{"mail1", "mail", "mail", raw("dkim-key", "mail/DKIM_KEY")},
		{"vpn1", "vpn", "vpn", raw("wg-key", "vpn/PRIVATE_KEY")},
	} {
		s.nodes[n.name] = s.AddNode(n.name, config.Dial, n.targets, "--grant", n.grant, "--grant", "tls", "--label", "role="+n.role)
	}
	s.AwaitTarget("mail1", "dkim-key", wire.Current)
	s.nodes["mail1"].Stop()
	s.AwaitNode("mail1", api.Offline)
	s.AwaitTarget("web1", "app-env", wire.Current)
	s.AwaitTarget("web2", "app-env", wire.Current)
	s.Set("app/API_TOKEN", s.value+"2").OK()

	// Each has its own user, or the refusal of billing would make the others wait.
	for name, from := range map[string]string{"shop": "web1", "billing": "web1", "search": "web2", "reports": "db1"} {
		settings += fmt.Sprintf("[[check]]\nname = %q\nkind = \"http\"\nurl = \"%s/%[1]s\"\nca_file = \"ca.pem\"\nuser = %[1]q\nsecret = \"db/PASSWORD\"\nfrom = [%[3]q]\nevery = \"1s\"\n",
			name, s.shop.URL, from)
	}
	s.Reconfigure(settings + "[[rotation]]\ncheck = \"shop\"\ncommands = \"vendor\"\n")
	awaitCheck(t, s.Hub, "shop", wire.Up, "")
	awaitCheck(t, s.Hub, "billing", wire.Rejected, "")
	awaitCheck(t, s.Hub, "search", wire.Down, "")
	awaitCheck(t, s.Hub, "reports", wire.Unmeasured, "not allowed")
	s.AwaitTarget("web1", "app-env", wire.Current)
	s.AwaitTarget("web2", "app-env", api.Staged)
	s.AwaitTarget("db1", "pg-password", wire.Held)
	s.AwaitTarget("cache1", "redis-conf", wire.Failed)
	return s
}

// hunt searches for the value of the scene's secrets.
func (s *scene) hunt(t *testing.T) *leakhunt.Hunt {
	hunt := leakhunt.For(t, s.value)
	hunt.Control("a delivered file", s.nodes["mail1"].File("dkim-key"))
	return hunt
}
