package apply

import (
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

	// Engine.mu guards these.
	retryAt time.Time
	tasks   []*task
}

func failureOf(err error) *failure {
	return &failure{reason: wire.Printable(err.Error()), policy: quietRetry}
}

// release makes every change that still waits on f due now.
func (f *failure) release() {
	for _, k := range f.tasks {
		if k.failure == f {
			*k = task{due: time.Now()}
		}
	}
}
