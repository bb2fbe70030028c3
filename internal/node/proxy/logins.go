package proxy

import (
	"crypto/sha256"
	"errors"
	"net/url"
	"strings"
	"sync"
	"time"

	"postern/internal/backoff"
)

var retryLogin = backoff.Policy{First: 2 * time.Minute, Most: 30 * time.Minute}

// logins spaces out the tries of a password that was refused. A node reconnects
// every few seconds, which would lock the account in the proxy's directory.
type logins struct {
	mu       sync.Mutex
	last     [sha256.Size]byte
	refusals int
	// accepted says that the proxy accepted this login the last time that it checked it.
	accepted bool
	err      error
	next     time.Time
}

// try calls connect, unless this login was refused a short while ago. Then it repeats that refusal.
func (l *logins) try(login *url.Userinfo, connect func() error) error {
	if login == nil {
		return connect()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if digest := sha256.Sum256([]byte(login.String())); digest != l.last {
		l.last, l.refusals, l.accepted = digest, 0, false
	}
	if l.refusals > 0 && time.Now().Before(l.next) {
		return l.err
	}
	var err error
	// A login that is known to work needs no lock, so a hub that does not answer delays no connection to another.
	if l.accepted {
		l.mu.Unlock()
		err = connect()
		l.mu.Lock()
	} else {
		err = connect()
	}
	if err == nil {
		l.refusals, l.accepted = 0, true
	} else if refusesLogin(err) {
		l.accepted = false
		l.refusals++
		l.err, l.next = err, time.Now().Add(retryLogin.After(l.refusals))
	}
	return err
}

func refusesLogin(err error) bool {
	status, _ := errors.AsType[refusal](err)
	// net/http's SOCKS client has no type for this.
	return status.isAboutLogin() || strings.HasSuffix(err.Error(), "username/password authentication failed")
}
