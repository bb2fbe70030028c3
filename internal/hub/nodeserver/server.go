// Package nodeserver talks to nodes, whichever side has dialled. Start at
// Process, which verifies and records a beat, and signs the reply. The fleet
// says what goes into it; this package reads and seals the values.
package nodeserver

import (
	"log/slog"
	"sync"

	"golang.org/x/sync/semaphore"

	"postern/internal/hub/approvals"
	"postern/internal/hub/checks"
	"postern/internal/hub/fleet"
	"postern/internal/hub/members"
	"postern/internal/hub/registry"
	"postern/internal/hub/steps"
	"postern/internal/hub/store"
	"postern/internal/hub/uploads"
	"postern/internal/hub/vault"
)

// Parts is what a Server works with.
type Parts struct {
	DB        *store.DB
	Vault     *vault.Vault
	Registry  *registry.Registry
	Members   *members.Members
	Fleet     *fleet.Fleet
	Approvals *approvals.Approvals
	Uploads   *uploads.Uploads
	Checks    *checks.Board
	Steps     *steps.Desk
	Log       *slog.Logger
}

// Server is safe for concurrent use.
type Server struct {
	Parts
	// GiveWay is called before work for a node that has been woken. It may wait for more urgent work.
	GiveWay  func()
	sendRoom *semaphore.Weighted
	sessions sync.Map // of *session, by wire.NodeID

	// polling guards pollers, and is taken before a session's mu.
	polling sync.Mutex
	pollers Pollers
}

// New returns a server that has heard from no node.
func New(parts Parts) *Server {
	return &Server{Parts: parts, GiveWay: func() {}, sendRoom: semaphore.NewWeighted(sendBudget)}
}

// IgnoredError is a beat that the hub does not believe or will not take.
// Any other error from Process is the hub's own trouble.
type IgnoredError = members.IgnoredError

func ignored(cause error) error { return IgnoredError{Cause: cause} }
