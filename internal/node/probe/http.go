package probe

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"

	"postern/internal/wire"
)

// maxBody is how far into a body the expected text is sought.
const maxBody = 1 << 20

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
	response, err := http.ReadResponse(reader, request)
	for err == nil && response.StatusCode < http.StatusOK { // such as 103 Early Hints
		response, err = http.ReadResponse(reader, request)
	}
	if err != nil {
		return err
	}
	// Closing the body would read it to its end. The connection is closed instead.

	if err := a.checkStatus(response.StatusCode); err != nil || a.ExpectBody == "" {
		return err
	}
	a.conn.budget.Add(2 * maxBody) // with room for chunks and TLS records
	return seek(io.LimitReader(response.Body, maxBody), []byte(a.ExpectBody))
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
	switch auth, password := a.httpAuth(), string(a.credential.Password.Expose()); {
	case auth == wire.AuthBasic && !a.credential.empty():
		request.SetBasicAuth(string(a.credential.User.Expose()), password)
	case auth == wire.AuthBearer && password != "":
		request.Header.Set("Authorization", "Bearer "+password)
	case auth == wire.AuthHeader && password != "":
		request.Header.Set(a.Header, password)
	}
	return request
}

func (a *attempt) checkStatus(status int) error {
	code := "status " + strconv.Itoa(status)
	switch {
	case slices.Contains(a.ExpectStatus, status), len(a.ExpectStatus) == 0 && status/100 == 2:
		return nil
	case status == http.StatusUnauthorized && a.credential.empty():
		return errNoPassword.withCode(code)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return rejected("the server refused the credential or the permission").withCode(code)
	case status/100 == 3:
		return down("the server redirects, which checks do not follow: change url or expect_status").withCode(code)
	default:
		return down("unexpected answer").withCode(code)
	}
}

// seek reads until it has seen text, keeping only enough to match across reads.
func seek(body io.Reader, text []byte) error {
	window := make([]byte, len(text)+4096)
	for kept := 0; ; {
		n, err := body.Read(window[kept:])
		seen := window[:kept+n]
		switch {
		case bytes.Contains(seen, text):
			return nil
		case errors.Is(err, io.EOF):
			return down("the body lacks the expected text")
		case err != nil:
			return err
		}
		kept = copy(window, seen[max(0, len(seen)-len(text)):])
	}
}
