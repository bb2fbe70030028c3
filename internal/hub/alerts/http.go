package alerts

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"time"

	"postern/internal/wire"
)

// newClient trusts ca, or the system's roots if that is empty. It follows no redirect.
func newClient(ca string) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if ca != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(ca))
	}
	return &http.Client{
		Transport: transport, Timeout: 15 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// call never puts the URL in its error, since the URL is the receiver's password.
func call(ctx context.Context, client *http.Client, method, address string, header http.Header, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return errors.New("the URL is malformed")
	}
	maps.Copy(request.Header, header)
	response, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return errors.New(wire.Printable(withURL.Err.Error()))
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered with HTTP status %d", response.StatusCode)
	}
	return nil
}

// Ping tells an outside monitor that the hub is well.
func Ping(ctx context.Context, address string) error {
	client := newClient("")
	defer client.CloseIdleConnections()
	return call(ctx, client, http.MethodGet, address, nil, nil)
}
