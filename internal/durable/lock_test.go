package durable

import (
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestLockOutwaitsOnlyAHolderThatIsLeaving(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	synctest.Test(t, func(t *testing.T) {
		holder, holderErr := OpenState(OS{}, path)
		next, nextErr := OpenState(OS{}, path)
		if err := errors.Join(holderErr, nextErr); err != nil {
			t.Fatal(err)
		}
		defer next.Close()
		if err := errors.Join(holder.Lock(), next.Lock()); !errors.Is(err, ErrInUse) {
			t.Fatalf("a second lock gave %v", err)
		}
		time.AfterFunc(100*time.Millisecond, func() { _ = holder.Close() })
		if err := next.Lock(); err != nil {
			t.Error(err)
		}
	})
}
