package hub

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"postern/internal/hub/registry"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/wire"
)

// offer is what a target should have: values, or else the reason why not.
type offer struct {
	hash       wire.Digest
	selections []*selection
	blocked    string
}

// offerFor is the one place that applies a node's grants. Selections in
// pending, which may be nil, stand in for the installed ones. It needs h.mu.
func (h *Hub) offerFor(node *registry.Node, t *target, pending map[names.Selector]*selection) offer {
	// Grants come first, so that a refusal does not tell which names exist.
	for _, selector := range t.Selectors {
		if !node.Grants.Cover(selector) {
			base, _ := selector.Split()
			return blockedOffer("%s is outside this node's grants: run `postern node grant %s %s`", selector, node.Name, base)
		}
	}
	var o offer
	hash, count, size := sha256.New(), 0, 0
	for _, selector := range t.Selectors {
		selected := cmp.Or(pending[selector], h.watches[selector].selection)
		if _, wildcard := selector.Split(); !wildcard && len(selected.versions) == 0 {
			return blockedOffer("%s is not set: run `postern set %[1]s`", selector)
		}
		hash.Write(selected.digest[:])
		count, size = count+len(selected.versions), size+selected.size
		o.selections = append(o.selections, selected)
	}
	if count > wire.MaxTargetValues || size > wire.MaxTargetBytes {
		count, size = measure(o.versions()) // without the overlaps
	}
	switch {
	case count == 0:
		return blockedOffer("no secret matches %s", t.Selectors)
	case count > wire.MaxTargetValues:
		return blockedOffer("it selects more than %d secrets, the limit for one target", wire.MaxTargetValues)
	case size > wire.MaxTargetBytes:
		return blockedOffer("its values have %d bytes, and the limit for one target is 4 MiB", size)
	}
	o.hash = wire.Digest(hash.Sum(nil))
	return o
}

func blockedOffer(format string, args ...any) offer {
	reason := wire.Printable(fmt.Sprintf(format, args...))
	return offer{hash: sha256.Sum256([]byte("blocked: " + reason)), blocked: reason}
}

// versions lists each offered secret once, by name.
func (o offer) versions() []vault.Version {
	if len(o.selections) == 1 {
		return o.selections[0].versions
	}
	var all []vault.Version
	for _, selected := range o.selections {
		all = append(all, selected.versions...)
	}
	slices.SortFunc(all, func(a, b vault.Version) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(all, func(a, b vault.Version) bool { return a.Name == b.Name })
}

func measure(versions []vault.Version) (count, size int) {
	for _, v := range versions {
		size += v.Size
	}
	return len(versions), size
}
