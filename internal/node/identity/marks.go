package identity

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"postern/internal/durable"
	"postern/internal/wire"
)

// Marks are the node's replay marks. They are on disk, so a replay is refused after a restart too.
type Marks struct {
	mu   sync.Mutex
	slot *durable.Slot
	last marks
	// request is the time of the hub's last request. last.Request is never before it.
	request wire.ReplayMark
}

// MarkLead is how far ahead of a request's time the mark is written, so that one sync covers
// several requests in quick succession. After a start, requests up to that mark are refused.
const MarkLead = 100 * time.Millisecond

const marksFormat = 1

type marks struct {
	Version int `json:"version"`
	// Request is no earlier than any request that was accepted.
	Request wire.ReplayMark `json:"request"`
	// Attempts is the latest expiry of any check attempt that was accepted.
	Attempts wire.Millis `json:"attempts,omitempty"`
}

// CreateMarks starts the marks of a new identity.
func CreateMarks(dir *durable.Dir) error {
	record, err := json.Marshal(marks{Version: marksFormat})
	if err != nil {
		return err
	}
	slot, err := dir.CreateSlot(marksFile, record)
	return errors.Join(err, slot.Close())
}

// OpenMarks reads the marks in an identity's folder.
func OpenMarks(dir *durable.Dir) (*Marks, error) {
	slot, record, err := dir.OpenSlot(marksFile)
	if err != nil {
		return nil, err
	}
	m := &Marks{slot: slot}
	err = durable.DecodeJSON(dir.Path(marksFile), record, marksFormat, &m.last)
	m.request = m.last.Request
	return m, err
}

// ErrUnwritable is a mark that could not be made durable.
var ErrUnwritable = errors.New("cannot write the replay mark")

func (m *Marks) save(next marks) error {
	record, err := json.Marshal(next)
	if err == nil {
		err = m.slot.Write(record)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnwritable, err)
	}
	m.last = next
	return nil
}

func admit(mark wire.ReplayMark, at wire.Millis) error {
	err := mark.Admit(at, time.Now())
	if errors.Is(err, wire.ErrFutureMark) {
		err = fmt.Errorf("%w: run `postern-node reset-mark`", err)
	}
	return err
}

// AdmitRequest returns the error with which AdvanceRequest would refuse the time. It changes nothing.
func (m *Marks) AdmitRequest(at wire.Millis) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return admit(m.request, at)
}

// AdvanceRequest moves the mark to a request's time, durably.
func (m *Marks) AdvanceRequest(at wire.Millis) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := admit(m.request, at); err != nil {
		return err
	}
	if wire.ReplayMark(at) > m.last.Request {
		next := m.last
		next.Request = wire.ReplayMark(wire.MillisOf(at.Time().Add(MarkLead)))
		if err := m.save(next); err != nil {
			return err
		}
	}
	m.request = wire.ReplayMark(at)
	return nil
}

// Spent returns the mark for check attempts. An attempt that expires no later may already have run.
func (m *Marks) Spent() wire.Millis {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.last.Attempts
}

// SpendAttempts moves the mark for check attempts forward to expiry, durably, and returns the previous mark.
func (m *Marks) SpendAttempts(expiry wire.Millis) (before wire.Millis, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := m.last
	before, next.Attempts = next.Attempts, max(next.Attempts, expiry)
	return before, m.save(next)
}

// Reset moves the mark for requests back to the present, if a wrong clock left it in the future.
func (m *Marks) Reset() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := m.last
	next.Request = min(m.request, wire.ReplayMark(wire.MillisOf(time.Now())))
	if err := m.save(next); err != nil {
		return err
	}
	m.request = next.Request
	return nil
}
