package monitor

import (
	"strings"
	"time"

	"postern/internal/hub/checks"
	"postern/internal/hub/expiry"
)

// describeExpiring says which of a check's certificates expire soon, or is empty if none does.
func describeExpiring(t checks.Trouble, within time.Duration) string {
	var found []string
	if expiry.IsSoon(t.CertStart, t.CertExpiry, within) {
		found = append(found, "meets a server certificate that "+describeExpiry(t.CertExpiry))
	}
	if expiry.IsSoon(t.ClientCertStart, t.ClientCertExpiry, within) {
		found = append(found, "has a client certificate that "+describeExpiry(t.ClientCertExpiry))
	}
	return strings.Join(found, ", and ")
}

func describeExpiry(at time.Time) string {
	date := at.Format("2006-01-02 at 15:04 MST")
	if at.Before(time.Now()) {
		return "expired on " + date
	}
	return "expires on " + date
}
