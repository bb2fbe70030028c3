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
	// loudRetry is for those where each try reloads a service.
	loudRetry = backoff.Policy{First: time.Minute, Most: time.Hour}
)

// failure is why a job failed. Targets that fail by one hook share one.
type failure struct {
	// reason is for the log and the hub, and holds no value.
	reason string
	// output is a hook's, which may. It stays in this process's memory.
	output string
	policy backoff.Policy
	// sparesFirstFiles says that it is no fault of the values, or that it may be for want of those very files.
	sparesFirstFiles bool
	// lacksApproval says that nothing is wrong: the target, or a partner, only waits for an approval.
	lacksApproval bool

	// Engine.mu guards it.
	retryAt time.Time
}

func failureOf(err error) *failure {
	return &failure{reason: wire.Printable(err.Error()), policy: quietRetry}
}

// reloadFailure is failureOf a service.
func reloadFailure(err error) *failure {
	f := failureOf(err)
	f.policy, f.sparesFirstFiles = loudRetry, true
	return f
}

// ofPartner is the failure of a target that goes back with the named one. It
// leaves out the cause, which may name a secret that its own readers may not see.
func (f *failure) ofPartner(name string) *failure {
	if f.lacksApproval {
		return &failure{reason: waitsForPartner(name), lacksApproval: true}
	}
	reason := fmt.Sprintf("it shares a hook with target %s, which has failed, so neither changes", name)
	return &failure{reason: reason, policy: f.policy, sparesFirstFiles: f.sparesFirstFiles}
}
