package dashboard

import (
	"fmt"

	"postern/internal/api"
	"postern/internal/wire"
)

// nodeAdvice says what follows from a node's state, and what to do.
func nodeAdvice(n api.Node) string {
	if n.State != api.Offline {
		return ""
	}
	return "It keeps its files, and catches up when it is back. On the node, run `postern-node doctor`."
}

// explained reports whether a node's card gives the reason of its target i. The targets are sorted by
// state, and the first in each state stands for the rest. An offline node's own reason says why it is behind.
func explained(n api.NodeBrief, i int) bool {
	t := n.Targets[i]
	if t.Good() || t.Reason == "" || t.State == api.Behind && n.State != api.Online {
		return false
	}
	return i == 0 || n.Targets[i-1].State != t.State
}

// targetAdvice says what follows from a target's state. A drifted one's reason has its own.
func targetAdvice(node string, t api.Target) string {
	kept := ""
	if t.Revision > 0 {
		kept = fmt.Sprintf("The file stays as it was at revision %d. ", t.Revision)
	}
	if t.State == wire.Failed {
		return kept + "On the node, `postern-node status` shows what a hook printed. " +
			fmt.Sprintf("Fix the cause, and then run `postern retry %s/%s`.", node, t.Name)
	}
	if t.State == wire.Blocked {
		return kept
	}
	return ""
}
