package apply

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"postern/internal/names"
	"postern/internal/node/config"
	"postern/internal/node/ledger"
	"postern/internal/wire"
)

// withdraw is the hub, which withdraws only what a node says that it keeps.
func (r *rig) withdraw(e *Engine, name string) {
	r.t.Helper()
	time.Sleep(time.Second)
	var beat wire.Beat
	e.Report(&beat)
	if !slices.ContainsFunc(slices.Collect(maps.Keys(beat.Keeps)), func(s names.Selector) bool { return s.Matches(name) }) {
		r.failf("the hub would not withdraw %s from a node that keeps %v", name, beat.Keeps)
	}
	e.Offer(&wire.Reply{Withdrawals: []wire.Withdrawal{{Selector: names.Selector(name)}}})
	time.Sleep(time.Second)
}

// expectCopies checks the copies' contents, and how many of them are listed as leftovers.
func (r *rig) expectCopies(e *Engine, wantListed int, want ...string) {
	r.t.Helper()
	synctest.Wait()
	listed := 0
	for _, leftover := range e.Leftovers() {
		if filepath.Base(filepath.Dir(leftover.Path)) == "replaced" {
			listed++
		}
	}
	if got := slices.Collect(maps.Values(r.read("state/replaced"))); !slices.Equal(got, want) || listed != wantListed {
		r.failf("the copies are %q with %d listed, and not %q with %d", got, listed, want, wantListed)
	}
}

func (r *rig) prune(e *Engine, request ledger.PruneRequest) {
	_, err := e.Prune(r.t.Context(), request)
	r.must(err)
}

// Promise 11.
func TestCopyThatMayHoldAWithdrawnValueIsListed(t *testing.T) {
	const envTarget = "[[target]]\nname = 'env'\npath = 'ROOT/web/env'\nsecrets = ['app/*']\nformat = 'sh'\n"
	const own, blanked = "A=the-value B=an-older-version C=pin D=set-later", "A=********* B=an-older-version C=pin D=set-later"
	for _, name := range []string{"app/B", "app/C", "app/D"} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, envTarget)
			r.writeByHand("web/env", own)
			r.run(func(e *Engine) {
				r.deliver(e, 1, contents{"app/A": "the-value", "app/B": "the-version", "app/C": "pin"})
				r.withdraw(e, "app/A")
				r.withdraw(e, "app/A")
				r.expectCopies(e, 0, blanked)
				r.withdraw(e, name)
			})
			r.run(func(e *Engine) {
				r.prune(e, ledger.PruneRequest{})
				r.expectCopies(e, 1, blanked)
				r.prune(e, ledger.PruneRequest{Force: true})
				r.expectCopies(e, 0)
			})
		})
	}
}

// Promise 11.
func TestCopyOfAReleasedFileIsWithdrawnToo(t *testing.T) {
	for _, edit := range []string{"", "released, and the operator's own lines"} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, fileTarget("web/file", ""))
			r.run(func(e *Engine) {
				r.deliver(e, 1, contents{"web/file": "released"})
				e.Configure(new(config.Node))
				r.prune(e, ledger.PruneRequest{Release: true})
			})
			if edit != "" {
				r.writeByHand("web/file", edit)
			}
			r.config = newRig(t, "[[target]]\nname = 'next'\npath = '"+r.root+"/web/file'\nsecrets = ['app/other']").config
			r.run(func(e *Engine) {
				r.deliver(e, 2, contents{"app/other": "other"})
				r.withdraw(e, "web/file")
				if edit == "" {
					r.expectCopies(e, 0)
				} else {
					r.expectCopies(e, 1, edit)
				}
			})
		})
	}
}

func TestReplacedFileKeepsItsSecurityLabel(t *testing.T) {
	const attribute, label = "security.selinux", "system_u:object_r:cert_t:s0\x00"
	r := newRig(t, fileTarget("web/file", ""))
	path := filepath.Join(r.root, "web/file")
	r.writeByHand("web/file", "by hand")
	if err := unix.Setxattr(path, attribute, []byte(label), 0); err != nil {
		t.Skipf("this user cannot label a file here: %v", err)
	}
	r.run(func(e *Engine) {
		for revision, value := range []string{"first", "second"} {
			r.deliver(e, uint64(revision+1), contents{"web/file": value})
			got := make([]byte, len(label))
			_, err := unix.Getxattr(path, attribute, got)
			if string(got) != label || r.read("web")["web/file"] != value {
				r.failf("the files are %q, with the label %q: %v", r.read("web"), got, err)
			}
		}
	})
}
