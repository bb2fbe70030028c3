package rotationtest

import (
	"context"
	"sync"
	"testing"
	"time"

	"postern/internal/test/testserver"
)

// Tally is how the clients' logins went.
type Tally struct {
	Logins int
	// Failures are all that did not succeed.
	Failures []Failure
}

// Failure is one failed login.
type Failure struct {
	Err error
	// Took is from the reading of the file to the failure.
	Took time.Duration
	// Replaced says that the file had another login by then.
	Replaced bool
}

// StartClients has one client for each file read it and log in, again and again with gap
// in between, until stop is called or the test ends.
func StartClients(t testing.TB, db *testserver.Rotatable, files []string, gap time.Duration) (stop func() Tally) {
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	var mu sync.Mutex
	var tally Tally
	for _, file := range files {
		clients.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(gap) {
				began := time.Now()
				login, err := ReadLogin(file)
				if err == nil {
					err = db.LogIn(login.User, login.Password)
				}
				took := time.Since(began)
				now, _ := ReadLogin(file)
				mu.Lock()
				tally.Logins++
				if err != nil {
					tally.Failures = append(tally.Failures, Failure{err, took, now != login})
				}
				mu.Unlock()
			}
		})
	}
	t.Cleanup(clients.Wait)
	return func() Tally {
		cancel()
		clients.Wait()
		return tally
	}
}
