package change_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/change"
	ht "postern/internal/test/hubtest"
)

const groupMayRead = "[[access]]\ngroup = \"70200\"\nverbs = [\"get\"]\nprefixes = [\"db\"]\n"

// directory puts a getent on the path that runs script, in the folder that it returns.
func directory(t *testing.T, script string) string {
	dir := t.TempDir()
	ht.Must(t, os.WriteFile(filepath.Join(dir, "getent"), []byte("#!/bin/sh\ncd "+dir+"\n"+script), 0o755))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return dir
}

func linkAs(h *ht.Hub, author, name, source string) error {
	recipe, err := change.LinkTo(source)
	if err != nil {
		return err
	}
	write := func(c *change.Change) error { return c.Define(name, recipe) }
	return ht.ErrOf(h.Changes.Make(change.Request{Act: audit.NewAct(author, "derive"), Author: author, Write: write}))
}

// member answers for any user, with the group of groupMayRead.
const member = `[ "$2" != passwd ] || echo "$3:*:70001:70200::/:"`

// newUser is a name for which no answer is cached.
func newUser() string { return "user-" + rand.Text() }

func TestADirectoryThatHangsDelaysNoOtherWriter(t *testing.T) {
	dir := directory(t, "[ \"$2\" != passwd ] || { echo >asked; read line <answer; }\n"+member)
	asked, answer := filepath.Join(dir, "asked"), filepath.Join(dir, "answer")
	ht.Must(t, syscall.Mkfifo(asked, 0o600), syscall.Mkfifo(answer, 0o600))
	h := ht.Open(t, groupMayRead)
	h.Store("db/PW=1")
	linked := make(chan error)
	go func() { linked <- linkAs(h, newUser(), "app/PW", "db/PW") }()
	ht.Must(t, ht.ErrOf(os.ReadFile(asked)))
	h.Store("db/PW=2")
	ht.Must(t, os.WriteFile(answer, []byte("\n"), 0o600), <-linked)
	if got := h.Value("app/PW"); got != "2" {
		t.Errorf("the link has %q", got)
	}
}

func TestValuesCatchUpTogetherWhenTheDirectoryIsBack(t *testing.T) {
	down := filepath.Join(directory(t, "[ ! -e down ] || exit 2\n"+member), "down")
	synctest.Test(t, func(t *testing.T) {
		h, author := ht.Open(t, groupMayRead), newUser()
		h.Store("db/USER=1", "db/PW=1")
		ht.Must(t, linkAs(h, author, "app/USER", "db/USER"), linkAs(h, author, "app/PW", "db/PW"), linkAs(h, "", "copy/PW", "app/PW"))
		expect := func(values string, stop api.Stop, revision uint64) {
			t.Helper()
			time.Sleep(2 * time.Minute)
			synctest.Wait()
			who, err := h.Who(ht.Root, "app/PW")
			ht.Must(t, err)
			got := h.Value("app/USER") + h.Value("app/PW") + h.Value("copy/PW")
			if got != values || who.Origin.Stopped != stop || who.Origin.Author != author || h.Fleet.Revision() != revision {
				t.Errorf("got %s with %+v at revision %d", got, who.Origin, h.Fleet.Revision())
			}
		}
		ht.Must(t, os.WriteFile(down, nil, 0o600))
		expect("111", "", 4)
		h.Store("db/USER=2", "db/PW=2")
		expect("111", api.AuthorUnknown, 5)
		ht.Must(t, os.Remove(down))
		expect("222", "", 6)
	})
}
