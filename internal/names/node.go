package names

import "strings"

// NodePlaceholder stands for a node's own name, in a config's selectors and prefixes.
const NodePlaceholder = "{node}"

// ForNode replaces each NodePlaceholder with a node's name. That name has no slash and does not start with a dot,
// so the result stays in the same folder.
func ForNode[Text ~string](text Text, node string) Text {
	return Text(strings.ReplaceAll(string(text), NodePlaceholder, node))
}

// NodeGrants are prefixes that may have NodePlaceholder in them.
type NodeGrants []string

// For returns the prefixes of one node.
func (g NodeGrants) For(node string) Grants {
	grants := make(Grants, len(g))
	for i, prefix := range g {
		grants[i] = ForNode(prefix, node)
	}
	return grants
}
