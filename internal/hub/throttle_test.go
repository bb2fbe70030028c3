package hub

import (
	"slices"
	"testing"
	"time"

	"postern/internal/hub/audit"
	"postern/internal/wire"
)

func TestFillingTheLargestTargetsIsNoMisuse(t *testing.T) {
	h, s := new(Hub), new(session)
	largest := delivery{row: audit.Row{Secrets: make([]audit.Secret, wire.MaxTargetValues)}}
	slowed := func() bool {
		h.chargeDeliveries(s, slices.Repeat([]delivery{largest}, wire.MaxTargets))
		return rowPace.AllowedAt(s.rows).After(time.Now())
	}
	if slowed() {
		t.Error("a node is slowed for getting its values")
	}
	if !slowed() {
		t.Error("a node may have them all again for nothing")
	}
	if s.prompt(); slowed() {
		t.Error("a node is slowed for an operator's change")
	}
}
