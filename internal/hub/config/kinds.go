package config

// AlertClass is who should care about an alert.
type AlertClass string

// The classes.
const (
	Outage     AlertClass = "outage"     // a service is down, or refuses its credential
	Monitoring AlertClass = "monitoring" // something cannot be seen, which is never an outage
	Attention  AlertClass = "attention"  // the operator has something to do
)

var alertClasses = []AlertClass{Outage, Monitoring, Attention}

// AlertKind is what an alert is about. docs/checks.md says when each fires.
type AlertKind string

// AlertKinds is every kind.
var AlertKinds = []AlertKind{
	"check", "unmeasured", "certificate", "expiring", "stopped",
	"locked", "backup", "file", "webhook", "rollout", "paused", "rotation", "overdue", "unretired",
	"majority", "member", "standby", "mismatch",
	"silent", "cloned", "config", "upload", "apply", "blocked", "drift", "held",
}
