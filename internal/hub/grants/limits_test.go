package grants

import (
	"fmt"
	"strings"
	"testing"

	"postern/internal/hub/config"
	"postern/internal/hub/registry"
	"postern/internal/names"
)

func TestLimitsOnlyTakeAwayFromTheConfig(t *testing.T) {
	rules := New([]config.Grant{{To: []string{"role=web"}, Prefixes: names.NodeGrants{"app", "hosts/{node}"}}})
	role := registry.Role{Name: "web1", Labels: map[string]string{"role": "web"}, Grants: names.Grants{"own"}}
	for _, c := range []struct {
		limits Limits
		want   string
	}{
		{nil, "app hosts/web1 own"},
		{Limits{"hub1": {}}, "own"},
		{Limits{"hub1": {"role=web": {"app/public", "apple", "db"}}}, "app/public own"},
		{Limits{"hub1": {"web1": {"app", "hosts"}}}, "app hosts/web1 own"},
		{Limits{"hub1": {"web2": {"app"}, "role=web": {"hosts/{node}"}}}, "hosts/web1 own"},
		{Limits{"hub1": {"web1": {"app/a", "app/b"}}, "hub2": {"web1": {"app/b/c", "hosts"}}}, "app/b/c own"},
	} {
		if got := strings.Join(rules.Within(c.limits).Of(role), " "); got != c.want {
			t.Errorf("within %v it has %q, want %q", c.limits, got, c.want)
		}
	}
}

func TestLimitsOnChecksRotationsAndUploads(t *testing.T) {
	configWith := func(edit func(*config.Hub)) *config.Hub {
		cfg := new(config.Hub)
		cfg.Checks = []config.Check{{Name: "db", Secret: "db/PW", From: []string{"a", "b"}}}
		cfg.Rotations = []config.Rotation{{Name: "db", Check: "db", AdminSecret: "admin/DB"}}
		cfg.Uploads = []config.Upload{{From: []string{"a"}, Prefixes: names.NodeGrants{"certs"}, Follow: true}}
		edit(cfg)
		return cfg
	}
	describe := func(cfg *config.Hub) string {
		text := fmt.Sprint("check ", cfg.Checks[0].From, " rotation ", fromOf(cfg.Rotations[0], &cfg.Checks[0]))
		for _, upload := range cfg.Uploads {
			text += fmt.Sprint(" ", upload.Prefixes, upload.Follow)
		}
		return text
	}
	const uploads = " [certs] true [certs] false"
	for _, c := range []struct {
		each bool
		edit func(*config.Hub)
		want string
	}{
		{false, func(*config.Hub) {}, "check [a b] rotation [a b]" + uploads},
		{false, func(c *config.Hub) { c.Checks[0].From = []string{"b"} }, "check [b] rotation [b]" + uploads},
		{true, func(c *config.Hub) { c.Checks[0].From = []string{"b"} }, "check [b] rotation []" + uploads},
		{false, func(c *config.Hub) { c.Checks[0].Secret = "db/OTHER" }, "check [] rotation []" + uploads},
		{false, func(c *config.Hub) { c.Rotations[0].From = []string{"a"} }, "check [a b] rotation [a]" + uploads},
		{false, func(c *config.Hub) { c.Rotations[0].AdminSecret = "admin/OTHER" }, "check [a b] rotation []" + uploads},
		{false, func(c *config.Hub) { c.Uploads[0].Follow = false }, "check [a b] rotation [a b] [] true [certs] false"},
		{false, func(c *config.Hub) { c.Uploads[0].Prefixes[0] = "certs/{node}" },
			"check [a b] rotation [a b] [certs/{node}] true [certs/{node}] false"},
	} {
		limits := Limits{"hub1": Summary{}.WithConfig(configWith(c.edit))}
		older := configWith(func(cfg *config.Hub) { cfg.Checks[0].Each = c.each })
		if got := describe(limits.OnConfig(older)); got != c.want {
			t.Errorf("in force is %s, want %s", got, c.want)
		}
	}
}
