package pinnedtls

import (
	"crypto/tls"
	"net/http"
)

// Hubs takes the connections that other hubs open to the node port.
type Hubs struct {
	// Protocol is the ALPN name that tells them from nodes.
	Protocol string
	// TLS answers a client that offers it, and gives nil for any other.
	TLS func(*tls.ClientHelloInfo) (*tls.Config, error)
	// Serve returns when it is done with the connection, which is a stranger's until its Peer is trusted.
	Serve func(*tls.Conn)
	// GiveWay is called before the handshake of any other client, which it may hold back.
	GiveWay func()
}

func (h Hubs) attach(server *http.Server) {
	if h.Protocol == "" {
		return
	}
	server.TLSConfig.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		config, err := h.TLS(hello)
		if config == nil && h.GiveWay != nil {
			h.GiveWay()
		}
		return config, err
	}
	server.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
		h.Protocol: func(_ *http.Server, conn *tls.Conn, _ http.Handler) { h.Serve(conn) },
	}
}
