// Package sources is the node's read-only targets: files that go to the hub,
// sealed, when it pulls them or the node's own root uploads them. Start at Keeper.
package sources

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"postern/internal/backoff"
	"postern/internal/durable"
	"postern/internal/node/config"
	"postern/internal/node/identity"
	"postern/internal/safepath"
	"postern/internal/seal"
	"postern/internal/wire"
)

// lookEvery is how often the files are checked. A change is reported once no file
// has changed for that long, so that a certificate and its key are sent together.
const lookEvery = time.Second

// Keeper watches the source files, and makes their uploads. It is safe for concurrent use.
type Keeper struct {
	identity *identity.Identity
	news     backoff.Signal
	wake     backoff.Signal

	mu       sync.Mutex
	targets  []config.Target
	reported []wire.Source
	// seen has the latest stamp of each file, by path.
	seen map[string]sighting
	// offered is repeated in every beat until its receipt arrives. The receipt is sent to receipts.
	offered  *wire.Upload
	receipts chan wire.Receipt
}

// sighting says since when a file has had a stamp, and when that was last seen.
type sighting struct {
	stamp       string
	since, last time.Time
}

// New makes a keeper of those targets that are sources.
func New(id *identity.Identity, targets []config.Target, news backoff.Signal) *Keeper {
	k := &Keeper{identity: id, news: news, wake: backoff.NewSignal(), seen: map[string]sighting{}}
	k.Configure(targets)
	return k
}

// Configure replaces the targets.
func (k *Keeper) Configure(targets []config.Target) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.targets = slices.DeleteFunc(slices.Clone(targets), func(t config.Target) bool { return t.Source == "" })
	k.reported = k.look()
	k.wake.Raise()
}

// describe also notes when a file changes. It believes the file's own time only if that is after the last look,
// since a copy can keep an old one. That look may be long ago, if the process was frozen. The caller holds k.mu.
func (k *Keeper) describe(t *config.Target) wire.Source {
	source, now := wire.Source{Target: t.Name, Name: t.Source}, time.Now()
	before, isKnown := k.seen[t.Path]
	since := now
	if info, err := os.Stat(t.Path); err == nil {
		source.Stamp = fmt.Sprintf("%x-%x-%x", info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
		if info.ModTime().After(before.last) && info.ModTime().Before(now) {
			since = info.ModTime()
		}
	}
	if isKnown && before.stamp == source.Stamp {
		since = before.since
	}
	k.seen[t.Path] = sighting{source.Stamp, since, now}
	return source
}

// look describes each source file as it is now. The caller holds k.mu.
func (k *Keeper) look() (sources []wire.Source) {
	for i := range k.targets {
		sources = append(sources, k.describe(&k.targets[i]))
	}
	return sources
}

// Run watches the files until ctx ends.
func (k *Keeper) Run(ctx context.Context) error {
	var before []wire.Source
	for {
		k.mu.Lock()
		now, wait := k.look(), lookEvery
		if slices.Equal(now, before) && !slices.Equal(now, k.reported) {
			k.reported = now
			k.news.Raise()
		}
		k.mu.Unlock()
		before = now
		if now == nil {
			wait = time.Hour
		}
		if !backoff.Sleep(ctx, wait, k.wake) {
			return nil
		}
	}
}

// Report is the sources' part of a beat.
func (k *Keeper) Report() ([]wire.Source, *wire.Upload) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.reported, k.pending()
}

// pending returns the upload that is offered, unless it has expired. The caller holds k.mu.
func (k *Keeper) pending() *wire.Upload {
	if k.offered != nil && time.Now().After(k.offered.Expiry.Time()) {
		k.offered = nil
	}
	return k.offered
}

// Follow takes a verified reply's receipt and pull.
func (k *Keeper) Follow(reply *wire.Reply) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.offered != nil && reply.Receipt.ID == k.offered.ID {
		k.receipts <- reply.Receipt
		k.offered = nil
	}
	if reply.Pull.ID != "" && k.pending() == nil {
		k.offer(reply.Pull.ID, reply.Pull.Targets, true)
	}
}

// offer reads the targets for the next beat. A failure is offered too, so that the hub
// can say why. The caller holds k.mu.
func (k *Keeper) offer(id string, targets []string, pulled bool) {
	upload := &wire.Upload{ID: id, Expiry: wire.MillisOf(time.Now().Add(wire.UploadLife))}
	if err := k.read(upload, targets, pulled); err != nil {
		upload.Files, upload.Error = nil, wire.Printable(err.Error())
	}
	// The hub stores these stamps, and would pull again for as long as older ones were reported.
	k.reported = slices.Clone(k.reported)
	for _, file := range upload.Files {
		i := slices.IndexFunc(k.reported, func(s wire.Source) bool { return s.Target == file.Target })
		k.reported[i] = file.Source
	}
	k.offered, k.receipts = upload, make(chan wire.Receipt, 1)
	k.news.Raise()
}

func (k *Keeper) read(upload *wire.Upload, targets []string, pulled bool) error {
	room := wire.MaxUpload
	for _, name := range targets {
		i := slices.IndexFunc(k.targets, func(t config.Target) bool { return t.Name == name })
		if i < 0 {
			return fmt.Errorf("no target %q has a source", name)
		}
		if pulled && k.targets[i].Paused {
			return fmt.Errorf("target %q: %s", name, config.WhyPaused)
		}
		file := wire.UploadedFile{Source: k.describe(&k.targets[i])}
		file.Changed = wire.MillisOf(k.seen[k.targets[i].Path].since)
		content, err := safepath.Resolver{Disk: durable.OS{}}.ReadFile(k.targets[i].Path)
		room -= content.Len()
		if err == nil && (room < 0 || content.Len() > wire.MaxValue) {
			err = errors.New("it is too large: a file can have 1 MiB, and all files of one upload 1 MiB and 128 KiB")
		}
		if err == nil {
			file.Envelope, err = seal.Seal(k.identity.HubSealing, seal.UploadUse(k.identity.ID, upload, name), content)
		}
		content.Clear()
		if err != nil {
			return fmt.Errorf("target %q: %w", name, err)
		}
		upload.Files = append(upload.Files, file)
	}
	return nil
}

// Upload sends the targets to the hub as one revision, and waits for its receipt.
func (k *Keeper) Upload(ctx context.Context, targets []string) (wire.Receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, wire.UploadLife)
	defer cancel()
	late := errors.New("the hub did not take the upload in time: is it reachable, and unlocked?")
	k.mu.Lock()
	for k.pending() != nil {
		k.mu.Unlock()
		if !backoff.Sleep(ctx, 50*time.Millisecond, nil) {
			return wire.Receipt{}, late
		}
		k.mu.Lock()
	}
	k.offer(rand.Text(), targets, false)
	receipts, unreadable := k.receipts, k.offered.Error
	if unreadable != "" {
		k.offered = nil
	}
	k.mu.Unlock()
	if unreadable != "" {
		return wire.Receipt{}, errors.New(unreadable)
	}
	select {
	case receipt := <-receipts:
		if receipt.Error != "" {
			return receipt, errors.New("the hub refused the upload: " + wire.Printable(receipt.Error))
		}
		return receipt, nil
	case <-ctx.Done():
		return wire.Receipt{}, late
	}
}
