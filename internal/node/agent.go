// Package node is the agent, the part of a node that talks to the hub. Agent.Beat makes the node's
// signed report, and Agent.Accept takes the hub's answer, whichever side opened the connection.
// Package daemon joins it to the other packages under this one.
package node

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"postern/internal/backoff"
	"postern/internal/node/identity"
	"postern/internal/service"
	"postern/internal/wire"
)

// Files is the part of the node that keeps its targets.
type Files interface {
	Report(*wire.Beat)
	// Working is whether a target will soon have an outcome.
	Working() bool
	Offer(*wire.Reply)
	Retry(targets []string)
}

// Checks is the part of the node that runs attempts.
type Checks interface {
	Start([]wire.Attempt)
	Report() (results []wire.Result, through uint64, busy bool)
	Acknowledge(through uint64)
	Pending() bool
	MayRotate() bool
}

// Sources is the part of the node that reads files for the hub.
type Sources interface {
	Report() ([]wire.Source, *wire.Upload)
	Follow(*wire.Reply)
}

// Parts do the work that replies bring. Each raises the agent's news when its report changes.
type Parts struct {
	Files   Files
	Checks  Checks
	Sources Sources
}

// sentBeat is a beat's time, and the results that a reply to it acknowledges.
type sentBeat struct {
	at      wire.Millis
	results uint64
}

// Agent makes beats, and passes the hub's replies to its Parts. It is safe for concurrent use.
type Agent struct {
	Identity *identity.Identity
	Log      *slog.Logger
	// News is raised when the next beat would differ from the last.
	News backoff.Signal
	// Revoked is closed once the hub has revoked the node, and its identity is deleted.
	Revoked chan struct{}
	// Renewed is closed when the identity on disk has changed, and a new agent must take over.
	Renewed chan struct{}
	// Admitted, if set, gives the sources from which a listening node takes polls.
	Admitted func() []netip.Prefix

	parts    Parts
	endpoint string
	run      string
	host     wire.Host

	mu       sync.Mutex
	sequence wire.Sequence
	// unanswered is the latest beats that a reply may still answer, oldest first.
	unanswered []sentBeat
	// partial says that the last reply did not have room for everything.
	partial bool
	renewed bool
	// retried is the id of the last `postern retry` that was acted on.
	retried     string
	approvers   []string
	configFault string
	// reported is the targets in the last beat.
	reported []wire.TargetReport
	contact  Contact
}

// Contact is how the link to the hub is doing.
type Contact struct {
	LastHeard time.Time `json:"last_heard,omitzero"`
	Problem   string    `json:"problem,omitempty"`
	// With several hubs, URL is the one that a dialling node last used. If that is a standby, RelaysTo is the active hub.
	URL      string `json:"url,omitempty"`
	RelaysTo string `json:"relays_to,omitempty"`
}

const maxUnanswered = 8

// NewAgent makes an agent. endpoint is empty for a node that dials.
func NewAgent(id *identity.Identity, parts Parts, news backoff.Signal, endpoint string, log *slog.Logger) *Agent {
	hostname, _ := os.Hostname() // only for display
	return &Agent{
		Identity: id, Log: log, News: news, Revoked: make(chan struct{}), Renewed: make(chan struct{}),
		parts: parts, endpoint: endpoint, run: rand.Text(),
		host: wire.Host{Name: hostname, Platform: runtime.GOOS + "/" + runtime.GOARCH, Version: service.Version},
	}
}

// Beat returns the node's signed report. With hold, the hub may delay its answer until it has something to send.
func (a *Agent) Beat(hold bool) (wire.Claim, []byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.News.Lower()
	beat := wire.Beat{
		Run: a.run, Host: a.host, Endpoint: a.endpoint, Hold: hold, Partial: a.partial,
		Retried: a.retried, Approvers: a.approvers, ConfigFault: a.configFault,
	}
	a.parts.Files.Report(&beat)
	a.reported = beat.Targets
	results, through, checking := a.parts.Checks.Report()
	beat.Results, beat.Spent = results, a.Identity.Marks.Spent()
	beat.CheckLevel = wire.ChecksWithExtras
	beat.RotationLevel, beat.MayRotate = wire.RotatesPasswords, a.parts.Checks.MayRotate()
	beat.Sources, beat.Upload = a.parts.Sources.Report()
	beat.Name = a.Identity.Name
	beat.Hub, beat.NextKeys = a.Identity.HubKeys(), a.Identity.NextKeys()
	beat.Hubs, beat.Admits = a.reportHubs()
	beat.Busy = checking || applying(beat.Targets) && !a.partial
	body, err := json.Marshal(beat)
	at := a.sequence.Next(time.Now())
	a.unanswered = append(a.unanswered[max(0, len(a.unanswered)-maxUnanswered+1):], sentBeat{at, through})
	return wire.Sign(a.Identity.Signing, wire.BeatRoute, a.Identity.ID, at, body), body, err
}

func applying(targets []wire.TargetReport) bool {
	return slices.ContainsFunc(targets, func(t wire.TargetReport) bool { return t.State == wire.Applying })
}

// Settle waits while targets are being applied or attempts run, each for up to
// its limit, so that one beat can carry their outcome.
func (a *Agent) Settle(ctx context.Context, forFiles, forChecks time.Duration) {
	for started := time.Now(); ; {
		a.mu.Lock()
		partial := a.partial
		a.mu.Unlock()
		var limit time.Duration
		switch {
		case partial:
		case a.parts.Files.Working():
			limit = forFiles
		case a.parts.Checks.Pending():
			limit = forChecks
		}
		if left := limit - time.Since(started); left <= 0 || !backoff.Sleep(ctx, left, a.News) {
			return
		}
	}
}

// AwaitOutcome waits, for up to limit, while all there is to report is that a
// unit is still settling. It keeps a hub that polls from asking without pause.
func (a *Agent) AwaitOutcome(ctx context.Context, limit time.Duration) {
	for deadline := time.Now().Add(limit); ; {
		var now wire.Beat
		a.parts.Files.Report(&now)
		results, _, _ := a.parts.Checks.Report()
		a.mu.Lock()
		quiet := !a.partial && len(results) == 0 && applying(now.Targets) &&
			slices.EqualFunc(now.Targets, a.reported, wire.TargetReport.Equal)
		a.mu.Unlock()
		if left := time.Until(deadline); !quiet || left <= 0 || !backoff.Sleep(ctx, left, a.News) {
			return
		}
	}
}

// ErrStale is a correctly signed reply to a beat that was never sent, was answered
// before, or is older than one that was answered.
var ErrStale = errors.New("the reply answers no open beat")

// Accept verifies an answer and starts the work in it. It does not wait for that work.
func (a *Agent) Accept(body []byte) error {
	id := a.Identity
	answer, err := wire.OpenAnswer(body, id.Hub.Approval, id.ID, id.Signing.Public())
	if errors.Is(err, wire.ErrSignature) && id.FormerKey != (wire.VerifyKey{}) {
		// The hub may have revoked the node before it saw the new key.
		answer, err = wire.OpenAnswer(body, id.Hub.Approval, id.ID, id.FormerKey)
	}
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if answer.Revoked {
		return a.revoke()
	}
	reply := &answer.Reply
	answered := slices.IndexFunc(a.unanswered, func(b sentBeat) bool { return b.at == answer.Beat })
	if answered < 0 || a.renewed || reply.Run != a.run {
		return ErrStale
	}
	if err := a.followHubs(reply.Hubs); err != nil {
		return err
	}
	a.parts.Checks.Acknowledge(a.unanswered[answered].results)
	a.unanswered = a.unanswered[answered+1:]
	a.Log.Debug("reply", "pushes", len(reply.Pushes), "notes", len(reply.Notes), "attempts", len(reply.Attempts))

	// Approvers sign the node's name, so that a hub cannot pass one node off as another.
	if reply.Renewal.Renames() && len(a.approvers) > 0 {
		return errors.New("the hub gives this node a new name, which a node with approvers does not take")
	}
	if reply.Renewal != (wire.Renewal{}) {
		a.renewed, err = id.Renew(reply.Renewal)
		if a.renewed {
			close(a.Renewed)
		}
		return err
	}
	a.partial = reply.More
	a.parts.Sources.Follow(reply)
	a.parts.Files.Offer(reply)
	if reply.Retry.ID != "" && reply.Retry.ID != a.retried {
		a.retried = reply.Retry.ID
		a.parts.Files.Retry(reply.Retry.Targets)
	}
	a.parts.Checks.Start(reply.Attempts)
	return nil
}

func (a *Agent) revoke() error {
	select {
	case <-a.Revoked:
		return nil
	default:
	}
	if err := a.Identity.Delete(); err != nil {
		return err
	}
	a.unanswered = nil
	close(a.Revoked)
	return nil
}

// Reconfigure runs change between two beats. Replies to earlier beats were
// made for the old config, so they are refused.
func (a *Agent) Reconfigure(approvers []string, configFault string, change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	a.unanswered, a.approvers, a.configFault = nil, approvers, wire.Printable(configFault)
	a.News.Raise()
}

// NoteContact records how an exchange with the hub went, and reports whether that is news.
func (a *Agent) NoteContact(failure error) (changed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := a.contact
	if failure == nil {
		a.contact.LastHeard, a.contact.Problem = time.Now(), ""
	} else {
		a.contact.Problem = wire.Printable(failure.Error())
	}
	return before.Problem != a.contact.Problem || before.LastHeard.IsZero() != a.contact.LastHeard.IsZero()
}

// Contact returns what NoteContact recorded. To a node that listens, a lost hub shows only as silence.
func (a *Agent) Contact() Contact {
	a.mu.Lock()
	defer a.mu.Unlock()
	contact := a.contact
	silent := time.Since(contact.LastHeard)
	if contact.Problem == "" && !contact.LastHeard.IsZero() && silent > wire.MaxSilence {
		contact.Problem = fmt.Sprintf("the hub has been silent for %s: it is down or cut off, or polls another address",
			silent.Round(time.Second))
	}
	return contact
}
