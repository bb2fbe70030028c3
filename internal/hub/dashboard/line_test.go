package dashboard

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"postern/internal/api"
	"postern/internal/localapi"
)

func TestFailedLoginsAreSpacedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logins, denied := 0, localapi.ErrLogin
		l := newLine(localapi.NewClient(func(context.Context) (net.Conn, error) {
			logins++
			return nil, denied
		}))
		for range 300 {
			if _, err := ask(t.Context(), l, api.State, localapi.None{}); !errors.Is(err, denied) {
				t.Fatalf("the call ended with %v", err)
			}
			time.Sleep(time.Second)
		}
		if logins < 15 || logins > 36 {
			t.Errorf("%d logins in five minutes", logins)
		}
	})
}

func TestAHubThatIsBackIsNoticedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dials := 0
		l := newLine(localapi.NewClient(func(context.Context) (net.Conn, error) {
			dials++
			return nil, errors.New("no hub answers")
		}))
		for range 60 {
			_, _ = ask(t.Context(), l, api.State, localapi.None{})
			time.Sleep(time.Second)
		}
		if dials != 60 {
			t.Errorf("%d dials in a minute", dials)
		}
	})
}
