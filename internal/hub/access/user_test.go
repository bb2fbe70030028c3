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
		want Answer
	}{
		"by name":                       {rule("nobody", ""), "nobody", Yes},
		"by id":                         {rule(nobody.Uid, ""), "nobody", Yes},
		"by group":                      {rule("", nobody.Gid), "nobody", Yes},
		"by another group":              {rule("", "0"), "nobody", No},
		"an account that has gone":      {rule("", nobody.Gid), "postern-test-gone", Unknown},
		"gone, and no rule could apply": {rule("nobody", ""), "postern-test-gone", No},
		"a group that is not found":     {rule("", "postern-test-gone"), "nobody", Unknown},
	} {
		if got := LookUp(c.cfg, c.name).May(c.cfg, config.Get, "db/PW"); got != c.want {
			t.Errorf("%s: got %d", what, got)
		}
	}
}
