package pinnedtls

import (
	"crypto/tls"
	"errors"
	"net/http"
	"sync/atomic"
)

// Hubs takes the connections that other hubs open to the node port.
type Hubs struct {
	// Protocol is the ALPN name that tells them from nodes.
	Protocol string
	// TLS answers a client that offers it, and gives nil for any other.
	TLS func(*tls.ClientHelloInfo) (*tls.Config, error)
	// Serve returns when it is done with the connection, which is a stranger's until its Peer is trusted.
	Serve func(*tls.Conn)
	// GiveWay is called before the handshake of any other client. It may block, to let the hubs go first.
	GiveWay func()
}

// maxWaiting limits the clients that wait in GiveWay. It is well under a Guard's limit, or in a crowd the Guard
// would drop each client before its turn came. The rest are refused: left in the kernel's queue, they would delay
// the connections of the other hubs.
const maxWaiting = 256

var errCrowded = errors.New("too many are connecting at once, so this one must try again")

func (h Hubs) attach(server *http.Server) {
	if h.Protocol == "" {
		return
	}
	var waiting atomic.Int32
	server.TLSConfig.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		config, err := h.TLS(hello)
		if config != nil || err != nil || h.GiveWay == nil {
			return config, err
		}
		defer waiting.Add(-1)
		if waiting.Add(1) > maxWaiting {
			return nil, errCrowded
		}
		hello.Conn.(*Peer).answered.Store(true)
		h.GiveWay()
		return nil, nil
	}
	server.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
		h.Protocol: func(_ *http.Server, conn *tls.Conn, _ http.Handler) { h.Serve(conn) },
	}
}
