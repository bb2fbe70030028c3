package change

import (
	"slices"

	"postern/internal/api"
	"postern/internal/hub/config"
)

// Rights says whether the writer has a verb on a name. A change asks it about
// the names that it reaches through those which its writer has named.
type Rights func(verb config.Verb, name string) bool

// seeing is the verbs with which a caller learns that a name exists.
var seeing = []config.Verb{config.See, config.Get, config.Set, config.Remove, config.Operate}

// Sees reports whether the writer may be told of name.
func (c *Change) Sees(name string) bool {
	return c.Rights == nil || slices.ContainsFunc(seeing, func(verb config.Verb) bool { return c.Rights(verb, name) })
}

// Shown returns the names as the writer may be told them.
func (c *Change) Shown(secrets ...string) []string {
	shown := slices.Clone(secrets)
	for i, name := range shown {
		if !c.Sees(name) {
			shown[i] = api.HiddenSecret
		}
	}
	return shown
}

// need fails unless the writer has the verb on all of the names.
func (c *Change) need(verb config.Verb, secrets ...string) error {
	for _, name := range secrets {
		if c.Rights != nil && !c.Rights(verb, name) {
			return api.CodeForbidden.Errorf("no [[access]] rule allows that: %s also needs the verb %q on %s", c.Act.Actor, verb, c.Shown(name)[0])
		}
	}
	return nil
}

// hide cuts a result down to what the writer may be told. Only derived values can lie beyond that.
func (c *Change) hide(e api.Edited) api.Edited {
	if c.Rights == nil {
		return e
	}
	visible := func(list []api.EditedName) (kept []api.EditedName) {
		for _, edited := range list {
			if !c.Sees(edited.Name) {
				e.Hidden++
				continue
			}
			edited.Origin = edited.Origin.Redacted(c.Sees)
			kept = append(kept, edited)
		}
		return kept
	}
	secrets, carried := visible(e.Secrets), visible(e.Carried)
	e.Secrets, e.Carried = secrets, carried
	return e
}
