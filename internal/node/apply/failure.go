package apply

import (
	"fmt"
	"time"

	"postern/internal/backoff"
	"postern/internal/wire"
)

var (
	// quietRetry is for failures that no service noticed, such as a user that does not exist yet.
	quietRetry = backoff.Policy{First: 2 * time.Second, Most: 5 * time.Minute}
	// loudRetry is for failures where each try reloads a service.
	loudRetry = backoff.Policy{First: time.Minute, Most: time.Hour}
)

// failure is why a job failed. Targets that fail in the same run of a hook share one failure.
type failure struct {
	// reason is for the log and the hub, and contains no value.
	reason string
	// output is what a hook printed. It may contain a value, so it stays in this process's memory.
	output string
	policy backoff.Policy
	// keepsFirstFiles says that a target's first files stay in place. The values are
	// not at fault, or the service may have failed only because it lacked those files.
	keepsFirstFiles bool
	// lacksApproval says that nothing is wrong: the target, or a partner, only waits for an approval.
	lacksApproval bool

	// Engine.mu guards it.
	retryAt time.Time
}

func failureOf(err error) *failure {
	return &failure{reason: wire.Printable(err.Error()), policy: quietRetry}
}

// reloadFailure is failureOf for a service that failed to reload.
func reloadFailure(err error) *failure {
	f := failureOf(err)
	f.policy, f.keepsFirstFiles = loudRetry, true
	return f
}

// ofPartner returns the failure of a target that is undone together with the named one. It leaves
// out the cause, which may name a secret that those who can see this target may not see.
func (f *failure) ofPartner(name string) *failure {
	if f.lacksApproval {
		return &failure{reason: waitsForPartner(name), lacksApproval: true}
	}
	reason := fmt.Sprintf("it shares a hook with target %s, which has failed, so neither changes", name)
	return &failure{reason: reason, policy: f.policy, keepsFirstFiles: f.keepsFirstFiles}
}
