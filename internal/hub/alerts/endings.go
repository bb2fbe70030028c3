package alerts

import (
	"cmp"
	"strings"

	"postern/internal/hub/config"
)

// endings is what a resolved notice says, with * for the subject. An alert also ends when
// its subject is removed, so none of these claims that the subject is well.
var endings = map[config.AlertKind]string{
	"check":       "check * no longer fails",
	"unmeasured":  "check * is no longer unmeasured",
	"certificate": "check * no longer meets or has a certificate that will soon expire",
	"expiring":    "there is no more warning of the expiry of *",
	"stopped":     "no * are stopped any more",
	"locked":      "the hub delivers and checks again",
	"backup":      "backup_command no longer fails",
	"file":        "the hub no longer lacks the *",
	"webhook":     "the webhook * has missed no alert for a day, or was removed",
	"rollout":     "the rollout of * is no longer halted",
	"paused":      "the rollout of * is no longer paused",
	"majority":    "hub * no longer lacks a majority",
	"member":      "hub * is no longer away or behind",
	"standby":     "hub * is no longer a locked standby",
	"mismatch":    "the configs of the * no longer differ",
	"rotation":    "rotation * no longer has a failed turn",
	"overdue":     "rotation * is no longer held up",
	"unretired":   "rotation * no longer waits to take a password off the server",
	"silent":      "node * is no longer silent",
	"cloned":      "node * is no longer cloned",
	"config":      "node * no longer runs on its last good config",
	"upload":      "no followed file of * fails any more",
	"apply":       "target * no longer fails",
	"blocked":     "target * is no longer blocked",
	"drift":       "target * is no longer drifted",
	"held":        "target * is no longer held",
}

func (c Condition) ending() string {
	return strings.Replace(cmp.Or(endings[c.Kind], "the alert about * has ended"), "*", c.Subject, 1)
}
