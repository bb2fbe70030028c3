package probe

import (
	"bufio"
	"bytes"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"postern/internal/wire"
)

var errNoHTTP1 = unmeasured("the server wants another protocol than HTTP/1.1, which is all that checks speak")

// settingsFrame is how an HTTP/2 server begins, after three bytes of length.
var settingsFrame = []byte{4, 0, 0, 0, 0, 0}

// http writes one HTTP/1.1 request to the connection. With no http.Client,
// there is nothing that could follow a redirect, use a proxy or retry.
func (a *attempt) http() error {
	stream, err := a.stream()
	if err != nil {
		return err
	}
	request := a.httpRequest()
	if err := request.Write(stream); err != nil {
		return err
	}
	reader := bufio.NewReader(stream)
	start, _ := reader.Peek(len(settingsFrame) + 3)
	a.unanswered = len(start) == 0 && a.credential.Len() > 0
	if bytes.HasSuffix(start, settingsFrame) {
		return errNoHTTP1
	}
	response, err := http.ReadResponse(reader, request)
	for err == nil && response.StatusCode < http.StatusOK { // such as 103 Early Hints
		response, err = http.ReadResponse(reader, request)
	}
	if err != nil {
		return err
	}
	// Closing the body would read it to its end. The connection is closed instead.

	if err := a.checkStatus(response); err != nil || a.ExpectBody == "" {
		return err
	}
	a.conn.budget.Add(2 * maxBody) // with room for chunks and TLS records
	return findText(response, a.ExpectBody)
}

func (a *attempt) httpAuth() wire.HTTPAuth {
	switch {
	case a.Auth != "":
		return a.Auth
	case a.credential.User.Len() > 0:
		return wire.AuthBasic
	default:
		return wire.AuthBearer
	}
}

func (a *attempt) httpRequest() *http.Request {
	request := &http.Request{
		Method: http.MethodGet,
		URL:    a.endpoint.url,
		Header: http.Header{"User-Agent": {"postern"}, "Accept": {"*/*"}},
		Close:  true,
	}
	for name, value := range a.Headers {
		request.Header.Set(name, value)
	}
	for name, value := range a.credential.Headers {
		request.Header.Set(name, string(value.Expose()))
	}
	request.Host = request.Header.Get("Host")
	switch auth, password := a.httpAuth(), string(a.credential.Password.Expose()); {
	case auth == wire.AuthBasic && a.credential.User.Len()+len(password) > 0:
		request.SetBasicAuth(string(a.credential.User.Expose()), password)
	case auth == wire.AuthBearer && password != "":
		request.Header.Set("Authorization", "Bearer "+password)
	case auth == wire.AuthHeader && password != "":
		request.Header.Set(a.Header, password)
	}
	return request
}

func (a *attempt) checkStatus(response *http.Response) error {
	status := response.StatusCode
	code := "status " + strconv.Itoa(status)
	refused := rejected("the server refused the credential or the permission").withCode(code)
	switch {
	case slices.Contains(a.ExpectStatus, status), len(a.ExpectStatus) == 0 && status/100 == 2:
		return nil
	case status == http.StatusUnauthorized && a.credential.Len() == 0:
		return errNoPassword.withCode(code)
	case status == http.StatusUnauthorized:
		return refused.againstAccount()
	case status == http.StatusForbidden:
		return refused
	case status == http.StatusBadRequest && a.clientAsked.Load(): // nginx refuses a certificate after the handshake
		return a.clientRefused().withCode(code)
	case status == http.StatusTooManyRequests:
		a.penalty, a.retryAfter = wire.PenaltyHost, parseRetryAfter(response.Header.Get("Retry-After"))
		return unmeasured("the server wants fewer requests").withCode(code)
	case status == http.StatusUpgradeRequired, status == http.StatusHTTPVersionNotSupported:
		return errNoHTTP1.withCode(code)
	case status/100 == 3:
		return down("the server redirects, which checks do not follow: change url or expect_status").withCode(code)
	default:
		return down("unexpected answer").withCode(code)
	}
}

// parseRetryAfter gives the header's seconds or date as seconds from now.
func parseRetryAfter(text string) uint32 {
	if date, err := http.ParseTime(text); err == nil {
		return uint32(min(max(0, time.Until(date).Seconds()), math.MaxUint32))
	}
	seconds, _ := strconv.ParseUint(text, 10, 32)
	return uint32(seconds)
}
