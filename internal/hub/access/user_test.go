package access

import (
	"os/user"
	"testing"

	"postern/internal/hub/config"
)

func TestAnAbsentUserHasWhatTheAccountsGive(t *testing.T) {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		t.Skip("this machine has no user nobody")
	}
	rule := func(user, group string) *config.Hub {
		return &config.Hub{Access: []config.Access{{User: user, Group: group, Verbs: []config.Verb{config.Get}, Prefixes: []string{"db"}}}}
	}
	for what, c := range map[string]struct {
		cfg  *config.Hub
		name string
		want bool
	}{
		"by name":                  {rule("nobody", ""), "nobody", true},
		"by id":                    {rule(nobody.Uid, ""), "nobody", true},
		"by group":                 {rule("", nobody.Gid), "nobody", true},
		"by another group":         {rule("", "0"), "nobody", false},
		"an account that has gone": {rule("", nobody.Gid), "postern-test-gone", false},
	} {
		if got := OfUser(c.cfg, c.name, config.Get).Has("db/PW"); got != c.want {
			t.Errorf("%s: got %t", what, got)
		}
	}
}
