package members

import (
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/hub/registry"
	"postern/internal/names"
)

// choose returns the nodes that a request names, or that have all of its labels. find looks up one name.
func (m *Members) choose(request api.NodesRequest, find func(string) (*registry.Node, error)) ([]*registry.Node, error) {
	words := slices.Compact(slices.Sorted(slices.Values(request.Nodes)))
	labels := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !strings.Contains(word, "=") })
	var nodes []*registry.Node
	var err error
	switch {
	case len(words) == 0, len(labels) > 0 && len(labels) < len(words):
		err = api.CodeInvalid.Errorf("give either the names of nodes, or labels that a node must all have")
	case len(labels) > 0:
		nodes, err = m.labelled(labels, find)
	default:
		nodes = make([]*registry.Node, len(words))
		for i := 0; i < len(words) && err == nil; i++ {
			nodes[i], err = find(words[i])
		}
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(nodes, func(node *registry.Node) bool {
		return request.Offline && node.Active() && (m.Fleet.Online(node.ID) || m.Fleet.Expected(node.ID))
	}), nil
}

func (m *Members) labelled(labels []string, find func(string) (*registry.Node, error)) (nodes []*registry.Node, _ error) {
	for _, label := range labels {
		if _, _, err := names.ParseLabel(label); err != nil {
			return nil, api.CodeInvalid.Wrap(err)
		}
	}
	for _, node := range m.Registry.Nodes() {
		if slices.ContainsFunc(labels, func(label string) bool { return !node.Matches([]string{label}) }) {
			continue
		}
		// The labels of a machine that was replaced say nothing of the one that has its name now.
		if present, err := find(node.Name); err == nil && present.ID == node.ID {
			nodes = append(nodes, node)
		}
	}
	if nodes == nil {
		return nil, api.CodeNotFound.Errorf("no node has %s", strings.Join(labels, " and "))
	}
	return nodes, nil
}
