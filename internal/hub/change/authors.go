package change

import (
	"postern/internal/hub/access"
	"postern/internal/hub/config"
)

// authors knows what those who have defined derived values may do now. A value follows its
// sources only by its author's right to read them, which may end long after it was defined.
type authors struct {
	rules  *config.Hub
	scopes map[authorVerb]access.Scope
}

type authorVerb struct {
	author string
	verb   config.Verb
}

func newAuthors(rules *config.Hub) authors {
	return authors{rules, map[authorVerb]access.Scope{}}
}

// may reports whether author has the verb on all of the secrets.
func (a authors) may(author string, verb config.Verb, secrets []string) bool {
	if author == "" {
		return true
	}
	key := authorVerb{author, verb}
	scope, known := a.scopes[key]
	if !known {
		scope = access.OfUser(a.rules, author, verb)
		a.scopes[key] = scope
	}
	return scope.HasAll(secrets)
}
