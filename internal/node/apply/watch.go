package apply

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/fsnotify/fsnotify"

	"postern/internal/node/ledger"
)

// watcher notices changes to the targets' files. Without inotify, checkEvery still finds them.
type watcher struct {
	engine *Engine
	notify *fsnotify.Watcher // nil without inotify
}

func startWatcher(e *Engine) *watcher {
	if e.NoInotify {
		return &watcher{engine: e}
	}
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		e.Log.Warn("cannot watch the files, so drift is found only every "+checkEvery.String(), "error", err)
		return &watcher{engine: e}
	}
	w := &watcher{e, notify}
	go w.run()
	return w
}

func (w *watcher) run() {
	for {
		select {
		case event, open := <-w.notify.Events:
			if !open {
				return
			}
			w.notice(event)
		case <-w.notify.Errors: // events were lost
			w.engine.checkSoon(func(*target) bool { return true })
		}
	}
}

func (w *watcher) notice(event fsnotify.Event) {
	if strings.HasPrefix(filepath.Base(event.Name), ledger.TemporaryPrefix) {
		return
	}
	e := w.engine
	e.checkSoon(func(t *target) bool { return event.Name == t.config.Path || concerns(event.Name, t.paths) })
	isHit := func(l ledger.Leftover) bool { return concerns(event.Name, l.Paths) }
	if event.Has(fsnotify.Remove|fsnotify.Rename) && slices.ContainsFunc(e.Leftovers(), isHit) {
		e.update(func() { e.leftoverGone = true })
		e.wake.Raise()
	}
}

// concerns reports whether path is one of the files, or the folder of one.
func concerns(path string, files []string) bool {
	return slices.ContainsFunc(files, func(file string) bool { return file == path || filepath.Dir(file) == path })
}

// follow watches the directories that the jobs' files really are in. It is
// called after each pass, since a directory may be new or may have been replaced.
func (w *watcher) follow(jobs []*job) {
	if w.notify == nil {
		return
	}
	watched := w.notify.WatchList()
	for _, j := range jobs {
		for _, dir := range j.dirs {
			if !slices.Contains(watched, dir) && w.notify.Add(dir) == nil {
				watched = append(watched, dir)
				// Whatever happened before the watch began went unseen.
				w.engine.checkSoon(func(t *target) bool { return t == j.target })
			}
		}
	}
}

// followLeftovers watches folders that no target may write in any more.
func (w *watcher) followLeftovers(leftovers []ledger.Leftover) {
	if w.notify == nil {
		return
	}
	for _, l := range leftovers {
		_ = w.notify.Add(filepath.Dir(l.Paths[0])) // without it, the next survey finds what is gone
	}
}

func (w *watcher) close() {
	if w.notify != nil {
		_ = w.notify.Close()
	}
}
