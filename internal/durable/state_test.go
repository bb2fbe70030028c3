package durable_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern/internal/durable"
)

func openState(t testing.TB) *durable.Dir {
	t.Helper()
	dir, err := durable.OpenState(durable.OS{}, filepath.Join(t.TempDir(), "new", "state"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dir.Close() })
	return dir
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestLooseStateIsRefusedWithTheMend(t *testing.T) {
	dir := openState(t)
	must(t, dir.WriteFile("key", []byte("k")))
	_, err := dir.ReadFile("key")
	must(t, err, os.Chmod(dir.Path("key"), 0o640), os.Chmod(dir.Path(""), 0o701))
	_, err = dir.ReadFile("key")
	expectError(t, err, "chmod 600 "+dir.Path("key"))
	_, err = durable.OpenState(durable.OS{}, dir.Path(""))
	expectError(t, err, "chmod 700 "+dir.Path(""))
}

func TestLinksInStateAreNotFollowed(t *testing.T) {
	dir, outside := openState(t), filepath.Join(t.TempDir(), "outside")
	must(t, os.WriteFile(outside, []byte("theirs"), 0o600), os.Symlink(outside, dir.Path("key")), os.Symlink(outside, dir.Path(".key.new")))
	if _, err := dir.ReadFile("key"); err == nil {
		t.Error("read through a link")
	}
	must(t, dir.WriteFile("key", []byte("ours")))
	if content, _ := os.ReadFile(outside); string(content) != "theirs" {
		t.Error("wrote through a link")
	}
}

func TestOneProcessHoldsTheState(t *testing.T) {
	first := openState(t)
	second, err := durable.OpenState(durable.OS{}, first.Path(""))
	must(t, err, first.Lock())
	if err := second.Lock(); !errors.Is(err, durable.ErrInUse) {
		t.Errorf("the second lock gave %v", err)
	}
	must(t, first.Close(), second.Lock(), second.Close())
}

func TestStoredJSONNeedsItsVersion(t *testing.T) {
	var into struct{ N int }
	if must(t, durable.DecodeJSON("f", []byte(`{"version":2,"n":7}`), 2, &into)); into.N != 7 {
		t.Errorf("read %d", into.N)
	}
	for _, damaged := range []string{``, `null`, `{}`, `{"version":2`, `{"version":2,"n":"7"}`} {
		if err := durable.DecodeJSON("f", []byte(damaged), 2, &into); !errors.Is(err, durable.ErrDamaged) {
			t.Errorf("%q gave %v", damaged, err)
		}
	}
	expectError(t, durable.DecodeJSON("f", []byte(`{"version":3}`), 2, &into), "upgrade")
}

// modeWatcher notes a file's mode at the moment of its first byte.
type modeWatcher struct {
	durable.OS
	mode fs.FileMode
}

func (w *modeWatcher) WriteAt(file *os.File, data []byte, offset int64) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	w.mode = info.Mode()
	return w.OS.WriteAt(file, data, offset)
}

func TestNewFileIsPrivateFromItsFirstByte(t *testing.T) {
	watcher := new(modeWatcher)
	dir, err := durable.OpenState(watcher, openState(t).Path(""))
	must(t, err)
	defer dir.Close()
	must(t, dir.Create("file", []byte("secret"), durable.Access{UID: -1, GID: -1, Mode: 0o644}))
	if stat, _ := dir.Stat("file"); watcher.mode != 0o600 || stat.Mode&0o777 != 0o644 {
		t.Errorf("written as %o, and left as %o", watcher.mode, stat.Mode)
	}
}
