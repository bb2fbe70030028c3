package apply

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"postern/internal/node/config"
	"postern/internal/wire"
)

func TestPausedTargetKeepsItsFileAndTakesNoChange(t *testing.T) {
	for _, cache := range []string{"cache = true", "cache = false"} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, fileTarget("web/file", cache))
			old, mended := contents{"web/file": "old"}, *r.config
			mended.Targets = slices.Clone(r.config.Targets)
			r.run(func(e *Engine) { r.deliver(e, 1, old) })
			r.must(os.Remove(filepath.Join(r.root, "web/file")))
			r.config.Targets[0].Paused = true
			r.run(func(e *Engine) {
				r.offer(e, 1, old)
				r.expectAfter(time.Minute, e, "current", old)
				r.offer(e, 2, contents{"web/file": "new"})
				r.expectAfter(time.Minute, e, "blocked", old)
				r.expectTarget(e, wire.Blocked, stampOf(1), config.WhyPaused)
				r.offer(e, 1, contents{"web/file": "other values under the old stamp"})
				r.expectAfter(time.Minute, e, "current", old)
				r.retract(e)
				r.expectAfter(time.Minute, e, "blocked", old)

				r.offer(e, 2, contents{"web/file": "new"})
				e.Configure(&mended)
				r.offer(e, 2, contents{"web/file": "new"})
				r.expectAfter(time.Minute, e, "current", contents{"web/file": "new"})
			})
		})
	}
}
