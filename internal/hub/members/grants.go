package members

import (
	"fmt"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
)

// Grants is all that a node may receive: its own grants, and the config's.
func (m *Members) Grants(role registry.Role) names.Grants { return m.rules.Load().Of(role) }

// GrantedBy is Grants, with where each comes from.
func (m *Members) GrantedBy(role registry.Role) []api.GrantOrigin {
	return m.rules.Load().Explain(role)
}

// AmendOwnGrants is AmendGrants, but says where to remove a grant that only the config gives.
func (m *Members) AmendOwnGrants(role *registry.Role, words []string, remove bool) error {
	for _, word := range words {
		prefix, err := names.ParsePrefix(word)
		if !remove || err != nil || slices.Contains(role.Grants, prefix) {
			continue
		}
		for _, grant := range m.GrantedBy(*role) {
			if grant.Config != "" && names.Under(prefix, grant.Prefix) {
				return api.CodeConflict.Errorf("%s has %s from the [[grant]] to %s at %s: change that, and run `postern reload`",
					role.Name, grant.Prefix, grant.To, grant.Config)
			}
		}
	}
	return AmendGrants(role, words, remove)
}

// promised is the grants that a node will have once it enrols with an invite.
func (m *Members) promised(invite *registry.Invite) []string {
	role := invite.Role
	if invite.Uses > 0 {
		role.Name = names.NodePlaceholder
	}
	return append([]string{}, m.Grants(role)...)
}

// checkChosenName is for a node that picks its own name, as with a token for several.
// It must gain nothing by its choice: neither a place that the config has for that name, nor secrets
// that were stored for a node of that name.
func (m *Members) checkChosenName(role registry.Role) error {
	declined := DeclinedError(fmt.Sprintf(
		"the hub has rules or secrets for the name %q, so it needs a token of its own: run `postern invite %[1]s`", role.Name))
	if m.places()[role.Name] != nil {
		return declined
	}
	gained, err := m.gainedByName(role, names.NodePlaceholder)
	if len(gained) > 0 {
		return declined
	}
	return err
}

// gainedByName returns the prefixes with secrets that the config lets a node receive or upload, and would not under another name.
func (m *Members) gainedByName(role registry.Role, otherName string) ([]string, error) {
	other := role
	other.Name = otherName
	gained := beyond(m.Grants(role), m.Grants(other))
	for _, upload := range m.Config().Uploads {
		if role.Matches(upload.From) {
			gained = append(gained, beyond(upload.Prefixes.For(role.Name), upload.Prefixes.For(otherName))...)
		}
	}
	err := m.DB.View(func(tx store.Tx) error {
		gained = slices.DeleteFunc(gained, func(prefix string) bool { return !vault.Holds(tx, prefix) })
		return nil
	})
	return gained, err
}

// beyond returns the prefixes that others do not cover.
func beyond(prefixes, others names.Grants) names.Grants {
	return slices.DeleteFunc(prefixes, func(prefix string) bool { return others.Cover(names.Selector(prefix)) })
}
