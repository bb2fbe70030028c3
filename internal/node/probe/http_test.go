package probe

import (
	"net"
	"strings"
	"testing"
	"testing/iotest"

	"postern/internal/wire"
)

func TestRequestGoesNowhereElse(t *testing.T) {
	elsewhere := "http://" + mock(t, func(conn net.Conn) {
		t.Error("the probe followed a redirect or used a proxy")
		_ = conn.Close()
	})
	t.Setenv("HTTP_PROXY", elsewhere)
	p := rule(wire.HTTP, saying(t, "HTTP/1.1 307 Moved\r\nLocation: "+elsewhere+"\r\n\r\n"))
	p.URL = "http://service.test/" // Go never proxies localhost
	expect(t, Run(t.Context(), p, login("", "token"), allowing(t, "localhost")), wire.Down, "redirects")
	p.ExpectStatus = []int{307}
	expect(t, Run(t.Context(), p, login("", "token"), allowing(t, "localhost")), wire.Up, "")
}

func TestBodyIsReadNoFurtherThanNeeded(t *testing.T) {
	// The mock never ends the body.
	p := rule(wire.HTTP, saying(t, "HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\n\r\n"+strings.Repeat("x", maxBody-5)+"ready"))
	expect(t, try(t, p, Credential{}), wire.Up, "")
	p.ExpectBody = "ready"
	expect(t, try(t, p, Credential{}), wire.Up, "")
}

func TestTextIsFoundAcrossReads(t *testing.T) {
	if err := seek(iotest.OneByteReader(strings.NewReader("rereaready")), []byte("ready")); err != nil {
		t.Error(err)
	}
}
