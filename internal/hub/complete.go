package hub

import (
	"cmp"
	"slices"
	"strings"

	"postern/internal/hub/config"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
)

// BriefList is enough of List to show every segment that can follow prefix.
func (h *Hub) BriefList(caller Caller, prefix string) (found []vault.Version, err error) {
	sees, err := h.authorise(caller, "ls", config.See, config.Get)
	if err != nil {
		return nil, err
	}
	prefix = strings.TrimSuffix(prefix, "/")
	err = h.db.View(func(tx store.Tx) (err error) {
		found, err = vault.Sample(tx, prefix, -1)
		// A subfolder's one secret may be outside a scope that has others of it.
		for _, allowed := range sees.prefixes {
			if err == nil && names.Under(allowed, prefix) {
				var some []vault.Version
				some, err = vault.Sample(tx, allowed, 2) // itself, and one below it
				found = append(found, some...)
			}
		}
		return err
	})
	found = slices.DeleteFunc(found, func(v vault.Version) bool { return !sees.has(v.Name) })
	slices.SortFunc(found, func(a, b vault.Version) int { return cmp.Compare(a.Name, b.Name) })
	return found, err
}
