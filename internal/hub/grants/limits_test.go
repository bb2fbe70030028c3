package grants

import (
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
