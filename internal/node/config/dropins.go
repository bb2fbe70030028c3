package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"postern/internal/names"
	"postern/internal/tomlfile"
)

// BrokenDropIn is a file in node.d/ that is not in force as it is written.
type BrokenDropIn struct {
	Path string
	Err  error
	// LeftOut says that it has no last good text, which would be used in its place.
	LeftOut bool
}

// Outcome says what the node does about the drop-in.
func (b BrokenDropIn) Outcome() string {
	if b.LeftOut {
		return b.Path + " is left out"
	}
	return b.Path + " is used as it last worked"
}

// DropInReason names each broken drop-in, and is empty if there is none.
func (c *Node) DropInReason() Reason {
	if c.refused != "" {
		return c.refused
	}
	var reasons []string
	for _, b := range c.Broken {
		outcome := strings.TrimPrefix(b.Outcome(), filepath.Dir(b.Path)+"/")
		reason := reasonFor(b.Path, b.Err)
		reasons = append(reasons, fmt.Sprintf("%s (%s, and the other files are in force)", reason, outcome))
	}
	return Reason(strings.Join(reasons, "; "))
}

// Refusing is for a reload that failed as a whole. If a drop-in is the cause, it returns a copy of
// the running config c whose DropInReason names that drop-in. Otherwise it returns nil.
func (c *Node) Refusing(cause error) *Node {
	fault, ok := errors.AsType[*tomlfile.Error](cause)
	if !ok || fault.Path == c.Path {
		return nil
	}
	noted := *c
	noted.refused = Reason(fault.Summary() + " (the last reload changed nothing)")
	return &noted
}

// DropInError returns the full errors of the broken drop-ins. They may quote the files, so they must stay on the node.
func (c *Node) DropInError() (err error) {
	for _, b := range c.Broken {
		err = errors.Join(err, fmt.Errorf("%w\n%s, and the other files are in force", b.Err, b.Outcome()))
	}
	if kept := c.keptTargets(); err != nil && kept != nil {
		err = fmt.Errorf("%w\nuntil that is corrected, these targets go on as they last worked: %s",
			err, strings.Join(kept, ", "))
	}
	return err
}

// DropIns counts the drop-ins that are in force.
func (c *Node) DropIns() int { return len(c.source.DropIns) - len(c.keptTargets()) }

// Incomplete reports whether a broken drop-in may have targets that c lacks.
// The files of such targets must not be treated as leftovers.
func (c *Node) Incomplete() bool { return c.source.Incomplete }

// draft is the files from which a config is to be built.
type draft struct {
	main    tomlfile.Source
	dropIns []tomlfile.Source
	outline bool
	// lastGood is empty if there is none.
	lastGood source
	// fromCopy has the files whose text and templates are those of lastGood.
	fromCopy map[string]bool
}

func readDraft(path string) (d draft, err error) {
	d.main, err = tomlfile.Read(path)
	if err == nil {
		d.dropIns, err = tomlfile.ReadDropIns(path)
	}
	return d, err
}

// buildUsable builds the config. It replaces or leaves out each drop-in that has an error.
func (d draft) buildUsable(lastGood func() source) (*Node, error) {
	c, fault := d.build()
	if fault == nil || d.dropIns == nil {
		return c, fault
	}
	d.lastGood, d.fromCopy = lastGood(), map[string]bool{}
	onDisk := slices.Clone(d.dropIns)
	var broken []BrokenDropIn
	for {
		// When two files clash, the later one gets the error. So put those that have worked before first.
		slices.SortStableFunc(d.dropIns, func(a, b tomlfile.Source) int {
			return cmp.Compare(d.novelty(a), d.novelty(b))
		})
		_, err := d.build()
		if err == nil {
			break
		}
		more := d.setAsideBroken(tomlfile.ByFile(err))
		if more == nil {
			return nil, withBroken(err, broken)
		}
		broken = append(broken, more...)
	}
	slices.SortFunc(d.dropIns, func(a, b tomlfile.Source) int { return cmp.Compare(a.Path, b.Path) })
	c, err := d.build()
	if err != nil {
		return nil, fault
	}
	c = d.keepingVanished(c)
	c.Broken, c.source.Incomplete = broken, true
	c.pauseEditedDropIns(onDisk, d)
	return c, nil
}

// withBroken adds the errors of the broken drop-ins to err, which stops the whole config. status names
// the first error. That is err, unless err is about a drop-in's old text: then it is the new text's error.
func withBroken(err error, broken []BrokenDropIn) error {
	faults := tomlfile.ByFile(err)
	for _, b := range broken {
		if faults[b.Path] != nil {
			err = errors.Join(b.Err, err)
		} else {
			err = errors.Join(err, b.Err)
		}
	}
	return err
}

// novelty is 0 for a drop-in that is as it last worked, 1 for an edited one, and 2 for a new one.
func (d *draft) novelty(dropIn tomlfile.Source) int {
	switch old, known := d.lastGood.DropIns[filepath.Base(dropIn.Path)]; {
	case !known:
		return 2
	case !bytes.Equal(old, dropIn.Data):
		return 1
	}
	return 0
}

// setAsideBroken gives each drop-in that has a fault its last good text, or leaves it out where that is safe.
func (d *draft) setAsideBroken(faults map[string]error) (broken []BrokenDropIn) {
	var rest []tomlfile.Source
	for _, dropIn := range d.dropIns {
		fault := faults[dropIn.Path]
		old, known := d.lastGood.DropIns[filepath.Base(dropIn.Path)]
		switch {
		case fault == nil, d.fromCopy[dropIn.Path], !known && mayHoldSettings(dropIn):
			rest = append(rest, dropIn)
		case known:
			d.fromCopy[dropIn.Path] = true
			rest = append(rest, tomlfile.Source{Path: dropIn.Path, Data: old})
			broken = append(broken, BrokenDropIn{Path: dropIn.Path, Err: fault})
		default:
			broken = append(broken, BrokenDropIn{Path: dropIn.Path, Err: fault, LeftOut: true})
		}
	}
	d.dropIns = rest
	return broken
}

var (
	firstTarget = regexp.MustCompile(`\[\s*target`)
	comment     = regexp.MustCompile(`#.*`)
	word        = regexp.MustCompile(`\w+`)
	vpsTable    = regexp.MustCompile(`\[\s*vps`)
	// strayGuard finds a key that limits the hub, even below a [[target]], where it does not belong.
	strayGuard = regexp.MustCompile(`(?m)^\s*(approvers|allow_checks|allow_rotations)\s*=`)
)

// mayHoldSettings reports whether a broken drop-in seems to have a key for the whole node, such as
// approvers or [vps]. To run the other targets without that key might be less safe than not to run them.
func mayHoldSettings(dropIn tomlfile.Source) bool {
	text := comment.ReplaceAllString(strings.ReplaceAll(string(dropIn.Data), "\x00", ""), "") // it may be UTF-16
	keys := slices.DeleteFunc(tomlfile.Keys(Node{}), func(key string) bool {
		return key == "target" || key == "rotation"
	})
	for line := range strings.Lines(firstTarget.Split(text, 2)[0]) {
		key, _, assigns := strings.Cut(line, "=")
		first := word.FindString(key)
		if _, near := names.Nearest(first, keys); slices.Contains(keys, first) || near && assigns {
			return true
		}
	}
	return errors.Is(dropIn.Err, fs.ErrPermission) || vpsTable.MatchString(text) || strayGuard.MatchString(text)
}
