package pinnedtls

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"postern/internal/wire"
)

func TestACrowdIsTurnedAwayWhileHubsPass(t *testing.T) {
	var arrived, served sync.WaitGroup
	turn := make(chan struct{})
	server := &http.Server{TLSConfig: new(tls.Config)}
	Hubs{
		Protocol: "hub",
		TLS: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if hello.SupportedProtos == nil {
				return nil, nil
			}
			return new(tls.Config), nil
		},
		GiveWay: func() { arrived.Done(); <-turn },
	}.attach(server)
	greet := func(protocols ...string) error {
		_, err := server.TLSConfig.GetConfigForClient(&tls.ClientHelloInfo{Conn: new(Peer), SupportedProtos: protocols})
		return err
	}
	waitInLine := func() {
		arrived.Add(1)
		served.Go(func() {
			if err := greet(); err != nil {
				t.Error(err)
				arrived.Done()
			}
		})
	}
	for range maxWaiting {
		waitInLine()
	}
	arrived.Wait()
	if node, hub := greet(), greet("hub"); !errors.Is(node, errCrowded) || hub != nil {
		t.Errorf("with a full line, a node gets %v and a hub %v", node, hub)
	}
	close(turn)
	served.Wait()
	waitInLine()
	served.Wait()
}

func TestANodeTellsABusyHubFromOneThatIsDown(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return nil, errCrowded }}
	server.StartTLS()
	_, busy := Dial(t.Context(), server.URL, wire.Digest{}, HTTP2)
	server.Close()
	_, down := Dial(t.Context(), server.URL, wire.Digest{}, HTTP2)
	if !errors.Is(busy, ErrTurnedAway) || down == nil || errors.Is(down, ErrTurnedAway) {
		t.Errorf("a busy hub gives %v, and one that is down %v", busy, down)
	}
}

func TestAHubThatHangsUpDuringTheHandshakeIsBusy(t *testing.T) {
	for name, linger := range map[string]int{"closed": -1, "reset": 0} {
		server := httptest.NewUnstartedServer(nil)
		server.TLS = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			return nil, errors.Join(hello.Conn.(*net.TCPConn).SetLinger(linger), hello.Conn.Close(), errCrowded)
		}}
		server.StartTLS()
		if _, err := Dial(t.Context(), server.URL, wire.Digest{}, HTTP2); !errors.Is(err, ErrTurnedAway) {
			t.Errorf("a connection that is %s gives %v", name, err)
		}
		server.Close()
	}
}
