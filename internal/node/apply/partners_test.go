package apply

import (
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"postern/internal/wire"
)

// offerBeside sends a note about the certificate, and values, as one revision.
func (r *rig) offerBeside(e *Engine, revision uint64, state wire.TargetState, values contents) {
	note := wire.Note{Target: "web-cert", Stamp: stampOf(1000 + revision), State: state}
	note.Stamp.Revision = revision
	e.Offer(&wire.Reply{Notes: []wire.Note{note}, More: true})
	r.offer(e, revision, values)
}

func TestKeyWaitsForItsCertificate(t *testing.T) {
	for _, state := range []wire.TargetState{wire.Held, wire.Denied} {
		inBubble(t, func(r *rig, e *Engine) {
			r.deliver(e, 1, oldPair)
			r.offerBeside(e, 2, state, contents{"web/key": "new", "app/file": "value"})
			r.expectAfter(time.Hour, e, string(state)+" waiting current", oldPair)
			if reason := e.Status()[1].Reason; !strings.Contains(reason, "target web-cert") {
				r.failf("the key waits since %q", reason)
			}
			e.Configure(r.config) // which has the hub say again what is held
			time.Sleep(time.Minute)
			r.offer(e, 3, contents{"web/cert": "new"})
			r.expectAfter(time.Minute, e, "current current current", newPair)
			if reads := r.reads["web"]; len(reads) != 2 || !maps.Equal(reads[1], newPair) {
				r.failf("the unit has read %q", reads)
			}
		})
	}
}

func TestKeyWaitsForACertificateThatTheNodeHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newWebRig(t)
		r.run(func(e *Engine) { r.deliver(e, 1, oldPair) })
		r.config.Targets[0].RequireApproval = new(true)
		r.run(func(e *Engine) {
			r.offer(e, 2, newPair)
			r.expectAfter(time.Hour, e, "held waiting waiting", oldPair)
		})
	})
}

func TestHeldPartnerDelaysNoOtherChange(t *testing.T) {
	inBubble(t, func(r *rig, e *Engine) {
		r.deliver(e, 1, oldPair)
		r.offerBeside(e, 2, wire.Held, nil)
		r.offer(e, 3, contents{"web/key": "new"})
		r.expectAfter(time.Minute, e, "held current waiting", contents{"web/cert": "old", "web/key": "new"})
	})
}

func TestPartnerThatLostItsSecretDelaysNothing(t *testing.T) {
	inBubble(t, func(r *rig, e *Engine) {
		r.deliver(e, 1, oldPair)
		r.offerBeside(e, 2, wire.Blocked, contents{"web/key": "new"})
		r.expectAfter(time.Minute, e, "blocked current waiting", contents{"web/cert": "old", "web/key": "new"})
	})
}
