package node

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"postern/internal/wire"
)

func TestSilenceIsNotContact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := new(Agent)
		expect := func(after time.Duration, want string) {
			t.Helper()
			time.Sleep(after)
			if got := a.Contact().Problem; (got == "") != (want == "") || !strings.Contains(got, want) {
				t.Errorf("the problem is %q, not %q", got, want)
			}
		}
		a.NoteContact(nil)
		expect(2*wire.PollEvery, "")
		expect(time.Minute, "the hub has been silent for 2m0s")
		a.NoteContact(errors.New("a known cause"))
		expect(0, "a known cause")
		a.NoteContact(nil)
		expect(0, "")
	})
}
