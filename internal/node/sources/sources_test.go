package sources

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"postern/internal/backoff"
	"postern/internal/node/config"
)

func TestAChangeDuringAFreezeKeepsItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "cert")
		k := New(nil, []config.Target{{Name: "cert", Path: path, Source: "site/cert"}}, backoff.NewSignal())
		start := time.Now()
		// Each look is an hour after the one before.
		for _, c := range []struct{ modified, want time.Duration }{
			{time.Minute, time.Minute},
			{2 * time.Minute, 2 * time.Hour}, // a copy that has kept an old time
			{9 * time.Hour, 3 * time.Hour},
		} {
			err := errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, time.Time{}, start.Add(c.modified)))
			if err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Hour)
			k.look()
			if got := k.seen[path].since.Sub(start); got != c.want {
				t.Errorf("a file from %s counts as changed at %s, not %s", c.modified, got, c.want)
			}
		}
	})
}
