package api

import (
	"maps"
	"slices"
	"time"

	"postern/internal/localapi"
	"postern/internal/wire"
)

// The calls on health checks.
const (
	ListChecks localapi.Call[none, []CheckSummary]    = "checks"
	ShowCheck  localapi.Call[string, CheckDetail]     = "checks/show"
	RunCheck   localapi.Stream[string, []CheckResult] = "checks/run"
	Mute       localapi.Call[MuteRequest, none]       = "checks/mute"
)

// MuteRequest stops the alerts of some checks, or of AllChecks, for a time. If For is zero, it unmutes them.
type MuteRequest struct {
	Checks []string      `json:"checks"`
	For    time.Duration `json:"for_ns"`
}

// AllChecks stands for every check in a MuteRequest.
const AllChecks = "*"

// CheckRule is one revision of a check. It names its secrets and never holds them.
type CheckRule struct {
	Name       string        `json:"name"`
	Revision   uint64        `json:"revision"`
	Probe      wire.Probe    `json:"probe"`
	User       string        `json:"user,omitempty"`
	UserSecret string        `json:"user_secret,omitempty"`
	Secret     string        `json:"secret,omitempty"`
	Every      time.Duration `json:"every_ns"`
	From       []string      `json:"from"`
	Each       bool          `json:"each,omitempty"`
	AlertAfter int           `json:"alert_after"`
	// SecretHeaders names the secret of each header.
	SecretHeaders    map[string]string `json:"secret_headers,omitempty"`
	ClientCertSecret string            `json:"client_cert_secret,omitempty"`
	ClientKeySecret  string            `json:"client_key_secret,omitempty"`
	RetryRefused     time.Duration     `json:"retry_refused_ns,omitempty"`
}

// Secrets lists the names in the vault that r logs in with, each once.
func (r *CheckRule) Secrets() []string {
	all := []string{r.UserSecret, r.Secret, r.ClientCertSecret, r.ClientKeySecret}
	if len(r.SecretHeaders) > 0 {
		all = append(all, slices.Sorted(maps.Values(r.SecretHeaders))...)
	}
	secrets := all[:0]
	for _, name := range all {
		if name != "" && !slices.Contains(secrets, name) {
			secrets = append(secrets, name)
		}
	}
	return secrets
}

// CheckResult is what a check found, and where.
type CheckResult struct {
	Verdict    wire.Verdict `json:"result"`
	Reason     string       `json:"reason,omitempty"`
	Node       string       `json:"node,omitempty"`
	Time       time.Time    `json:"time,omitzero"`
	LatencyUS  int64        `json:"latency_us,omitempty"`
	CertExpiry time.Time    `json:"cert_expiry,omitzero"`
	CertStart  time.Time    `json:"cert_start,omitzero"`
	// ClientCertExpiry and ClientCertStart are the dates of the check's own certificate, not the server's.
	ClientCertExpiry time.Time `json:"client_cert_expiry,omitzero"`
	ClientCertStart  time.Time `json:"client_cert_start,omitzero"`
}

// CheckSample is a result in brief.
type CheckSample struct {
	Time      wire.Millis  `json:"time_ms"`
	Verdict   wire.Verdict `json:"result"`
	LatencyUS int64        `json:"latency_us,omitempty"`
}

// CheckTally counts the verdicts of one hour or day. It leaves out Unmeasured, which never lowers uptime.
type CheckTally struct {
	Start wire.Millis `json:"start_ms"`
	Up    uint32      `json:"up"`
	Total uint32      `json:"total"`
}

// CheckHistory is what is stored of a series, oldest first.
type CheckHistory struct {
	Samples []CheckSample `json:"samples"`
	// Changes are the results whose verdict differed from the one before.
	Changes []CheckResult `json:"changes"`
	Hours   []CheckTally  `json:"hours"`
	Days    []CheckTally  `json:"days"`
}

// CheckSummary is a check's present state, or with each = true its state on one node.
type CheckSummary struct {
	Name string         `json:"name"`
	Kind wire.ProbeKind `json:"kind"`
	Each bool           `json:"each,omitempty"`
	CheckResult
	// Since is when the result last changed.
	Since      time.Time `json:"since,omitzero"`
	Uptime24h  *float64  `json:"uptime_24h"`
	Uptime30d  *float64  `json:"uptime_30d"`
	MutedUntil time.Time `json:"muted_until,omitzero"`
	// Secrets are the names that it logs in with.
	Secrets []string `json:"secrets"`
}

// CheckDetail is a check's rule and history.
type CheckDetail struct {
	Rule   *CheckRule    `json:"rule"`
	Series []CheckSeries `json:"series"`
}

// CheckSeries is a CheckSummary with its history.
type CheckSeries struct {
	CheckSummary
	CheckHistory
	// Service is the address that the check connects to, and Every is its interval. Only an Overview has them.
	Service string        `json:"service,omitempty"`
	Every   time.Duration `json:"every_ns,omitempty"`
}
