package members

import (
	"context"

	"postern/internal/wire"
)

// Tenure is this hub's time as the active one.
type Tenure interface {
	// Term never falls within an epoch.
	Term() uint64
	// Verify fails unless a majority has confirmed this hub after the call began.
	Verify(context.Context) error
	// URLs are the members' addresses for nodes, sorted.
	URLs() []string
}

// Hubs is what nodes are told of the members.
func (m *Members) Hubs() wire.Hubs {
	hubs := wire.Hubs{Term: wire.Term{Epoch: m.Vault.Epoch()}}
	if m.Tenure != nil {
		hubs.Term.Number, hubs.Addresses = m.Tenure.Term(), m.Tenure.URLs()
	}
	if url := m.Config().URL; hubs.Addresses == nil && url != "" {
		hubs.Addresses = []string{url}
	}
	return hubs
}

// CheckActive must pass after an answer has been made that a node would act on, and before it is sent.
// A hub that was paused may not know yet that another has taken its place.
func (m *Members) CheckActive(ctx context.Context) error {
	if m.Tenure == nil {
		return nil
	}
	return m.Tenure.Verify(ctx)
}
