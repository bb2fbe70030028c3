package relay

import (
	"context"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"postern/internal/wire"
)

const (
	// sourceHeader has the node's address, for the active hub's log.
	sourceHeader = "Postern-Source"
	dialTime     = 5 * time.Second
	// redialGap keeps thousands of waiting requests from each dialling a hub that has died.
	redialGap = 100 * time.Millisecond
	// lanes is how many connections share a standby's nodes. For each frame that
	// it writes, net/http looks at every open request of the connection.
	lanes = 16
)

// linkSettings are for both ends of the connections on which a standby holds the beats of its nodes.
func linkSettings() *http.HTTP2Config {
	return &http.HTTP2Config{
		MaxConcurrentStreams:          1 << 20,
		MaxReceiveBufferPerConnection: 4<<20 - 1,
		MaxReceiveBufferPerStream:     128 << 10,
		SendPingTimeout:               10 * time.Second,
		PingTimeout:                   10 * time.Second,
	}
}

// upstream is the way to one active hub, for one term.
type upstream struct {
	transport *http.Transport
	// term ends with the hub's, and takes the requests on it along. A hub that has gone silent would not.
	term context.Context
	end  context.CancelFunc

	mu    sync.Mutex
	lanes [lanes]lane
}

// lane is one connection, which is dialled when a node first needs it.
type lane struct {
	conn *http.ClientConn
	// dialling is closed when the present attempt ends, and nil between attempts.
	dialling chan struct{}
}

func newUpstream(cluster Cluster, member string) *upstream {
	u := &upstream{transport: transportTo(cluster, member)}
	u.term, u.end = context.WithCancel(context.Background())
	u.transport.HTTP2, u.transport.Protocols = linkSettings(), new(http.Protocols)
	u.transport.Protocols.SetUnencryptedHTTP2(true)
	return u
}

func transportTo(cluster Cluster, member string) *http.Transport {
	return &http.Transport{DisableCompression: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := cluster.Dial(ctx, member)
		if err != nil {
			return nil, err
		}
		return plainConn{conn}, nil
	}}
}

func (u *upstream) close() {
	if u == nil {
		return
	}
	u.end()
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, l := range u.lanes {
		if l.conn != nil {
			go l.conn.Close() // a write to a silent hub may hold it up
		}
	}
}

// connection is always the same for one source, which keeps a node's beats in order.
// It returns nil and dials, if there is none. retry is then closed when it is worth asking again.
func (u *upstream) connection(source string) (conn *http.ClientConn, retry <-chan struct{}) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.term.Err() != nil {
		return nil, nil
	}
	l := &u.lanes[crc32.ChecksumIEEE([]byte(source))%lanes]
	if l.conn != nil && l.conn.Err() == nil {
		return l.conn, nil
	}
	if l.dialling == nil {
		l.dialling = make(chan struct{})
		go u.dial(l)
	}
	return nil, l.dialling
}

func (u *upstream) dial(l *lane) {
	ctx, cancel := context.WithTimeout(u.term, dialTime)
	defer cancel()
	conn, err := u.transport.NewClientConn(ctx, "http", "hub:80")
	if err != nil {
		time.Sleep(redialGap)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if err == nil && u.term.Err() != nil {
		_ = conn.Close()
	}
	close(l.dialling)
	l.conn, l.dialling = conn, nil
}

// Forward passes a node's request to the active hub, and the answer back. If there is no way there
// yet, it leaves the request alone and returns false. Ask again after retry, or with the next View.
// After an error nothing has been written.
func (v *View) Forward(w http.ResponseWriter, r *http.Request) (sent bool, retry <-chan struct{}, err error) {
	if v.upstream == nil {
		return false, nil, nil
	}
	conn, retry := v.upstream.connection(r.RemoteAddr)
	if conn == nil {
		return false, retry, nil
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(v.upstream.term, cancel)()
	request, err := http.NewRequestWithContext(ctx, r.Method, "http://hub"+r.RequestURI, r.Body)
	if err != nil {
		return true, nil, err
	}
	if claim, err := wire.ParseClaim(r.Header); err == nil {
		claim.SetHeaders(request.Header)
	}
	request.Header.Set(sourceHeader, r.RemoteAddr+" through "+v.Self)
	request.ContentLength = r.ContentLength
	response, err := conn.RoundTrip(request)
	if err != nil {
		return true, nil, err
	}
	defer response.Body.Close()
	passBack(w, response)
	return true, nil, nil
}

// passBack keeps the active hub's Date, since it is that clock which judges a beat.
func passBack(w http.ResponseWriter, response *http.Response) {
	for _, name := range []string{"Date", "Content-Type", wire.ActiveHeader} {
		if value := response.Header.Get(name); value != "" {
			w.Header().Set(name, value)
		}
	}
	if response.Header.Get(wire.ActiveHeader) != "" {
		w.Header().Set(wire.RelayedHeader, "1")
	}
	if response.ContentLength > 0 {
		w.Header().Set("Content-Length", strconv.FormatInt(response.ContentLength, 10))
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(10*time.Second + wire.TransferTime(response.ContentLength)))
	}
	w.WriteHeader(response.StatusCode)
	if response.ContentLength > 0 {
		_, _ = io.Copy(w, response.Body) // the node notices a short body, and asks again
	}
}
