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
	return "It keeps its files, and catches up when it is back. On it, run `postern-node doctor`."
}

// targetAdvice does the same for a target. A drifted one's reason has its own.
func targetAdvice(node string, t api.Target) string {
	kept := ""
	if t.Revision > 0 {
		kept = fmt.Sprintf("The node keeps its file of revision %d. ", t.Revision)
	}
	if t.State == wire.Failed {
		return fmt.Sprintf("%sOn it, `postern-node status` shows what a hook printed. Mend that, then run `postern retry %s/%s`.", kept, node, t.Name)
	}
	if t.State == wire.Blocked {
		return kept
	}
	return ""
}
