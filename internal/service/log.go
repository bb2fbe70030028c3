// Package service is what hub and node do as daemons: log, take their sockets
// from systemd, tell it how they are, and follow its signals.
package service

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/journal"
)

// NewLogger logs to stderr. When that is the journal, lines carry a priority
// in place of a time and a level.
func NewLogger(level slog.Leveler) *slog.Logger {
	if toJournal, _ := journal.StderrIsJournalStream(); !toJournal {
		return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	}
	out := new(journalWriter)
	return slog.New(journalHandler{slog.NewTextHandler(out, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
			if groups == nil && (a.Key == slog.TimeKey || a.Key == slog.LevelKey) {
				return slog.Attr{}
			}
			return a
		},
	}), out})
}

type journalWriter struct {
	sync.Mutex
	priority journal.Priority
}

func (p *journalWriter) Write(line []byte) (int, error) {
	_, err := fmt.Fprintf(os.Stderr, "<%d>%s", p.priority, line)
	return len(line), err
}

var priorities = map[slog.Level]journal.Priority{
	slog.LevelDebug: journal.PriDebug,
	slog.LevelInfo:  journal.PriInfo,
	slog.LevelWarn:  journal.PriWarning,
	slog.LevelError: journal.PriErr,
}

type journalHandler struct {
	slog.Handler
	out *journalWriter
}

func (h journalHandler) Handle(ctx context.Context, record slog.Record) error {
	h.out.Lock()
	defer h.out.Unlock()
	h.out.priority = priorities[record.Level]
	return h.Handler.Handle(ctx, record)
}

func (h journalHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return journalHandler{h.Handler.WithAttrs(attrs), h.out}
}

// RateLimitedLog logs warnings that a stranger can cause, so few that they cannot
// flood the log. The next one that is logged counts those that were dropped.
type RateLimitedLog struct {
	Log *slog.Logger

	mu              sync.Mutex
	window          time.Time
	logged, dropped int
}

// Warn logs at most 30 lines a minute.
func (s *RateLimitedLog) Warn(message string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.window) > time.Minute {
		s.window, s.logged = time.Now(), 0
	}
	s.logged++
	if s.logged > 30 {
		s.dropped++
		return
	}
	if s.dropped > 0 {
		args, s.dropped = append(args, "earlier_unlogged", s.dropped), 0
	}
	s.Log.Warn(message, args...)
}
