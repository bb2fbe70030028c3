package hub

import (
	"errors"
	"math"

	"postern/internal/hub/exposure"
	"postern/internal/hub/holdings"
	"postern/internal/hub/registry"
	"postern/internal/hub/store"
	"postern/internal/wire"
)

// assumeExposure fills the gap that an upgrade or a restore has left in the record of what nodes have had.
func (h *Hub) assumeExposure() error {
	nodes, rules := h.Registry.Nodes(), h.Checks.Rules()
	reach := func(node *registry.Node) []string {
		prefixes := append([]string{}, h.Members.Grants(node.Role)...)
		for _, rule := range rules {
			if rule.Entitles(node) {
				prefixes = append(prefixes, rule.Secrets()...)
			}
		}
		for _, rotation := range h.Config().Rotations {
			check, err := h.Checks.Rule(rotation.Check)
			if err != nil || !node.Matches(rotation.From) && (rotation.From != nil || !check.Entitles(node)) {
				continue
			}
			prefixes = append(prefixes, check.Secrets()...)
			if rotation.AdminSecret != "" {
				prefixes = append(prefixes, rotation.AdminSecret)
			}
		}
		return prefixes
	}
	return h.DB.Update(func(tx store.Tx) error {
		received := func(node *registry.Node) []string {
			secrets, _ := holdings.Received(tx, []wire.NodeID{node.ID}, func(string) bool { return true }, math.MaxInt)
			return secrets
		}
		return errors.Join(exposure.Upgrade(tx, nodes, received), exposure.AfterRestore(tx, h.Vault, nodes, reach))
	})
}
