package ledger

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"postern/internal/durable"
	"postern/internal/safepath"
	"postern/internal/wire"
)

const (
	replacedFolder = "replaced"
	listsFolder    = "copies"
	listFormat     = 1
)

// The first copy of each file is kept for good. Later copies are deleted, oldest first, to make room.
const (
	maxFirstBytes   = 128 << 20
	maxLaterBytes   = 64 << 20
	maxLaterPerFile = 3
)

// copyList is the copies of one file, the oldest first.
type copyList struct {
	Version int         `json:"version"`
	Path    string      `json:"path"`
	Copies  []*fileCopy `json:"copies"`
	// Released is what the file held when `prune --release` gave it to the operator.
	Released *Origin `json:"released,omitempty"`
}

// fileCopy is content that Postern did not write, and has replaced.
type fileCopy struct {
	// Dir is empty for a copy in the state directory.
	Dir   string    `json:"dir,omitempty"`
	Name  string    `json:"name"`
	Owner int       `json:"owner"`
	Size  int64     `json:"size"`
	Made  time.Time `json:"made"`
	// Edited is set for a copy of Postern's own file after an edit, which may hold any of its values.
	Edited *Origin `json:"edited,omitempty"`
	// Quotes and Doubt are for the copy of an operator's own file.
	Quotes *Quotes `json:"quotes,omitempty"`
	Doubt  *doubt  `json:"doubt,omitempty"`
}

func (l *Ledger) inState(folder string, use func(*durable.Dir) error) error {
	dir, err := l.State.Sub(folder)
	if err != nil {
		return err
	}
	return errors.Join(use(dir), dir.Close())
}

func (l *Ledger) loadCopies() error {
	if _, err := l.State.Stat(listsFolder); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return l.inState(listsFolder, func(dir *durable.Dir) error {
		files, err := dir.Names()
		for _, file := range files {
			if list := new(copyList); strings.HasSuffix(file, ".json") {
				err = errors.Join(err, dir.ReadJSON(file, listFormat, list))
				l.copies[list.Path] = list
			}
		}
		return err
	})
}

// saveCopies replaces the list of a file's copies.
func (l *Ledger) saveCopies(path string, copies []*fileCopy) error {
	return l.saveList(&copyList{listFormat, path, copies, l.listOf(path).Released})
}

func (l *Ledger) saveList(list *copyList) error {
	file := wire.Digest(sha256.Sum256([]byte(list.Path))).String()[:32] + ".json"
	err := l.inState(listsFolder, func(dir *durable.Dir) error { return dir.WriteJSON(file, list) })
	if err == nil {
		l.copies[list.Path] = list
	}
	return err
}

func (l *Ledger) listOf(path string) *copyList { return cmp.Or(l.copies[path], new(copyList)) }

func (l *Ledger) copiesOf(path string) []*fileCopy { return slices.Clone(l.listOf(path).Copies) }

func (l *Ledger) withCopy(c *fileCopy, use func(*durable.Dir) error) error {
	if c.Dir == "" {
		return l.inState(replacedFolder, use)
	}
	return l.inDir(c.Dir, c.Owner, use)
}

// deleteCopy removes the file before its entry, so that a crash leaves no copy that is not listed.
func (l *Ledger) deleteCopy(path string, doomed *fileCopy) error {
	err := l.withCopy(doomed, func(dir *durable.Dir) error {
		return errors.Join(dir.RemoveFile(doomed.Name), dir.Sync())
	})
	if err != nil {
		return err
	}
	return l.saveCopies(path, slices.DeleteFunc(l.copiesOf(path), func(c *fileCopy) bool { return c == doomed }))
}

// setAside copies the file that c is about to replace or put back, unless Postern wrote it. A copy
// stays on its file system, so that a secret never moves from tmpfs or an encrypted disk to another.
// brought is the origin of c's new content, if the file may be an edit of that. Otherwise it is nil.
func (l *Ledger) setAside(target string, c *Change, dir *durable.Dir, brought *Origin) error {
	path := dir.Path(c.Name)
	found, err := l.Examine(dir, c.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	written, record := l.Written(target, path)
	if err != nil || record != nil && l.isOurs(found, written.Digest) || l.isNew(c, found) {
		return err
	}
	if known, err := l.isCopied(path, found); known || err != nil {
		return err
	}
	here, hereErr := dir.Stat(".")
	state, stateErr := l.State.Stat(".")
	if err := errors.Join(hereErr, stateErr, l.makeRoom(path, found.Size)); err != nil {
		return err
	}
	name := strings.ToLower(rand.Text()[:8]) + "-" + ending(c.Name)
	made := &fileCopy{Name: target + "-" + name, Owner: c.Owner, Size: found.Size, Made: time.Now()}
	if here.Dev != state.Dev || c.InMemory {
		made.Dir, made.Name = c.Dir, TemporaryPrefix+"replaced-"+name
	}
	switch released := l.listOf(path).Released; {
	case record != nil && brought != nil:
		made.Edited = new(record.Origin.union(*brought))
	case record != nil:
		made.Edited = &record.Origin
	case brought != nil:
		made.Edited = brought
	case released != nil && l.hasSignedTime(found):
		made.Edited = released
	default:
		if c.Quotes != nil && c.Quotes.in == found.Digest {
			made.Quotes = c.Quotes
		}
		origin := c.Brings
		if released != nil {
			origin = origin.union(*released)
		}
		made.Doubt = newDoubt(target, origin, made.Quotes)
	}
	if err := l.saveCopies(path, append(l.copiesOf(path), made)); err != nil {
		return err
	}
	file, _, err := safepath.OpenIn(dir, c.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	return l.withCopy(made, func(to *durable.Dir) error {
		l.Log.Warn("kept a copy of content that Postern did not write", "target", target, "copy", to.Path(made.Name))
		return to.WriteFrom(made.Name, io.LimitReader(file, found.Size))
	})
}

// isCopied reports whether there is a copy of found already.
func (l *Ledger) isCopied(path string, found Found) (known bool, err error) {
	for _, c := range l.copiesOf(path) {
		if !l.isPresent(c) {
			err = errors.Join(err, l.deleteCopy(path, c))
		} else if c.Size == found.Size {
			err = errors.Join(err, l.withCopy(c, func(dir *durable.Dir) error {
				copied, _ := l.Examine(dir, c.Name) // one that cannot be read is no copy
				known = known || copied.Digest == found.Digest
				return dir.Sync() // a crash may have come before its name was durable
			}))
		}
	}
	return known, err
}

// isPresent is false for a copy that an operator has deleted, or that a crash kept from being made.
func (l *Ledger) isPresent(c *fileCopy) (present bool) {
	err := l.withCopy(c, func(dir *durable.Dir) error {
		_, err := dir.Stat(c.Name)
		present = !errors.Is(err, fs.ErrNotExist)
		return nil
	})
	return present || err != nil
}

// makeRoom keeps the copies within their limits, for one more of the file at path.
func (l *Ledger) makeRoom(path string, size int64) error {
	if len(l.copiesOf(path)) == 0 {
		return l.checkRoomForFirst(path, size)
	}
	for own := l.copiesOf(path); len(own) > maxLaterPerFile; own = l.copiesOf(path) {
		if err := l.deleteCopy(path, own[1]); err != nil {
			return err
		}
	}
	later := map[*fileCopy]string{}
	for _, list := range l.copies {
		for _, c := range list.Copies[min(1, len(list.Copies)):] {
			later[c] = list.Path
			size += c.Size
		}
	}
	byAge := func(a, b *fileCopy) int { return a.Made.Compare(b.Made) }
	for _, c := range slices.SortedFunc(maps.Keys(later), byAge) {
		if size > maxLaterBytes && l.deleteCopy(later[c], c) == nil {
			size -= c.Size
		}
	}
	return nil
}

func (l *Ledger) checkRoomForFirst(path string, size int64) error {
	total := func(counts func(*fileCopy) bool) (total int64) {
		for _, list := range l.copies {
			if len(list.Copies) > 0 && counts(list.Copies[0]) {
				total += list.Copies[0].Size
			}
		}
		return total
	}
	if size+total(func(*fileCopy) bool { return true }) <= maxFirstBytes || size+total(l.isPresent) <= maxFirstBytes {
		return nil
	}
	return fmt.Errorf("a copy of %s would take the copies of replaced files past 128 MiB: "+
		"move it away, or delete some from %s", path, l.State.Path(replacedFolder))
}
