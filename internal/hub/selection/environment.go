package selection

import (
	"maps"
	"path"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
)

// Environment is folders and names, each cut down to what a caller may read.
type Environment struct{ layers []layer }

// layer is one folder or name, as it was asked for, and the selectors that stand for it.
type layer struct {
	name      string
	selectors []names.Selector
	// isPartial is a folder of which the caller may read only some secrets.
	isPartial bool
}

// NewEnvironment reads each source as a secret, and as a folder whose own secrets are meant.
// One that ends in "/" or "/*" is only a folder.
func NewEnvironment(sources []string, readable access.Scope) (e Environment) {
	for _, source := range sources {
		name := strings.TrimSuffix(strings.TrimSuffix(source, "/*"), "/")
		selectors := readablePart(name, readable)
		isPartial := selectors != nil
		if !isPartial {
			selectors = []names.Selector{names.Selector(name), names.Selector(name + "/*")}
			if name != source {
				selectors = selectors[1:]
			}
		}
		e.layers = append(e.layers, layer{name, selectors, isPartial})
	}
	return e
}

// readablePart is the names in a folder that the scope has, if it lacks the folder itself.
func readablePart(folder string, readable access.Scope) (selectors []names.Selector) {
	if readable.Has(folder) {
		return nil
	}
	for _, prefix := range readable.Prefixes {
		if path.Dir(prefix) == folder && strings.Contains(prefix, "/") {
			selectors = append(selectors, names.Selector(prefix))
		}
	}
	return selectors
}

// Needs is the names that the caller must be allowed to read. A source of which it may read nothing is among them.
func (e Environment) Needs() (needed []string) {
	for _, l := range e.layers {
		for _, selector := range l.selectors {
			base, _ := selector.Split()
			needed = append(needed, base)
		}
	}
	return slices.Compact(needed)
}

// Versions returns one version for each key: that of the last source which has it.
// A source with no secret is an error, or a slip of the hand would start a program without its values.
func (e Environment) Versions(tx store.Tx) ([]vault.Version, error) {
	byKey := map[string]vault.Version{}
	for _, l := range e.layers {
		if err := l.checkOverrides(tx, byKey); err != nil {
			return nil, err
		}
		count := 0
		for _, selector := range l.selectors {
			found, err := vault.Select(tx, selector, -1)
			if err != nil {
				return nil, err
			}
			for _, version := range found {
				byKey[names.Key(version.Name)] = version
			}
			count += len(found)
		}
		if count == 0 {
			return nil, api.CodeNotFound.Errorf("%s is not a secret, and has none directly in it that you may read: "+
				"see `postern ls %[1]s`", l.name)
		}
	}
	return byName(byKey), nil
}

// checkOverrides fails if a secret that the caller may not read would replace an earlier value.
// The program would otherwise start with the wrong one, such as another environment's.
func (l layer) checkOverrides(tx store.Tx, earlier map[string]vault.Version) error {
	if !l.isPartial {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(earlier)) {
		name := l.name + "/" + key
		if _, missing := vault.Head(tx, name); missing == nil && !slices.Contains(l.selectors, names.Selector(name)) {
			return api.CodeForbidden.Errorf("%s overrides %s, and you may not read it", name, earlier[key].Name)
		}
	}
	return nil
}
