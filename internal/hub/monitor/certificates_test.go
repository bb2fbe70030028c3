package monitor

import (
	"strings"
	"testing"
	"time"

	"postern/internal/hub/checks"
)

func TestAlertSaysWhoseCertificateAndWhetherItHasExpired(t *testing.T) {
	const day = 24 * time.Hour
	in := func(days time.Duration) time.Time { return time.Now().Add(days * day) }
	for want, trouble := range map[string]checks.Trouble{
		"has a client certificate that expires on":   {CertExpiry: in(299), ClientCertExpiry: in(2)},
		"has a client certificate that expired on":   {ClientCertExpiry: in(-2)},
		"meets a server certificate that expired on": {CertExpiry: in(-2), ClientCertExpiry: in(299)},
	} {
		if got := describeExpiring(trouble, 14*day); !strings.HasPrefix(got, want) || strings.Contains(got, ", and") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
