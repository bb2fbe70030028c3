package members

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/hub/registry"
	"postern/internal/names"
)

// places lists the rules of the config that pick a node by its name, by that name.
// Whichever machine has the name has those places.
func (m *Members) places() map[string][]string {
	places, cfg := map[string][]string{}, m.Config()
	note := func(words []string, place string) {
		for _, word := range words {
			if !strings.Contains(word, "=") {
				places[word] = append(places[word], place)
			}
		}
	}
	for _, check := range cfg.Checks {
		note(check.From, "the `from` of check "+check.Name)
	}
	for _, upload := range cfg.Uploads {
		note(upload.From, fmt.Sprint("the [[upload]] of ", upload.Prefixes))
	}
	for _, grant := range cfg.Grants {
		note(grant.To, "the [[grant]] at "+grant.Place)
	}
	return places
}

func listPlaces(places []string) string {
	const most = 5
	if len(places) > most {
		places = append(slices.Clone(places[:most]), fmt.Sprint(len(places)-most, " more"))
	}
	return strings.Join(places, " and ")
}

// checkNamesAreFree refuses to free a name with which another machine would get a place in the config.
func (m *Members) checkNamesAreFree(nodes []*registry.Node) error {
	places := m.places()
	for _, node := range nodes {
		if named := places[node.Name]; named != nil {
			return api.CodeConflict.Errorf("%s is named in %s, and the next machine of that name would take its place: "+
				"take it out of the config, or pass --force. `postern node revoke` cuts it off and keeps the name",
				node.Name, listPlaces(named))
		}
	}
	return nil
}

// checkPlacesStay refuses a new name with which a node would gain or lose anything.
func (m *Members) checkPlacesStay(role registry.Role, name string) error {
	var effects []string
	places := m.places()
	if left := places[role.Name]; left != nil {
		effects = append(effects, "leave "+listPlaces(left)+" to the next machine named "+role.Name)
	}
	if taken := places[name]; taken != nil {
		effects = append(effects, "come under "+listPlaces(taken))
	}
	renamed := role
	renamed.Name = name
	lost, lostErr := m.gainedByName(role, name)
	gained, gainedErr := m.gainedByName(renamed, role.Name)
	if err := errors.Join(lostErr, gainedErr); err != nil {
		return err
	}
	if len(lost) > 0 {
		effects = append(effects, "lose the secrets of "+names.Summarise(lost))
	}
	if len(gained) > 0 {
		effects = append(effects, "gain the secrets of "+names.Summarise(gained))
	}
	if effects == nil {
		return nil
	}
	return api.CodeConflict.Errorf("as %s, %s would %s: if you mean that, pass --force",
		name, role.Name, strings.Join(effects, ", and "))
}
