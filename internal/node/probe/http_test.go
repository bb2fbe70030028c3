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
	if err := search(iotest.OneByteReader(strings.NewReader("rereaready")), []byte("ready")); err != nil {
		t.Error(err)
	}
}

func TestServerThatWillNotAnswerSoIsUnmeasured(t *testing.T) {
	for answer, reason := range map[string]string{
		"HTTP/1.1 505 No\r\n\r\n":              "HTTP/1.1",
		"\x00\x00\x00\x04\x00\x00\x00\x00\x00": "HTTP/1.1",
		"SSH-2.0-OpenSSH_10.0\r\n":             "is SSH",
	} {
		expect(t, try(t, rule(wire.HTTP, saying(t, answer)), Credential{}), wire.Unmeasured, reason)
	}
	got := try(t, rule(wire.HTTP, saying(t, "HTTP/1.1 429 Slow\r\nRetry-After: 120\r\n\r\n")), Credential{})
	if got.Verdict != wire.Unmeasured || got.Penalty != wire.PenaltyHost || got.RetryAfter != 120 {
		t.Errorf("429 is %+v", got)
	}
}
