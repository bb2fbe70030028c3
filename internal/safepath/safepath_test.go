package safepath

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"postern/internal/durable"
)

const stranger = 4242

// layout makes files in the working directory, from lines of a verb and its words.
func layout(t *testing.T, lines string) {
	modes := map[string]fs.FileMode{"private": 0o755, "open": 0o777, "sticky": 0o777 | fs.ModeSticky, "group": 0o775}
	for line := range strings.SplitSeq(lines, ";") {
		var err error
		switch w := strings.Fields(line); w[0] {
		case "link":
			err = os.Symlink(w[2], w[1])
		case "hardlink":
			err = os.Link(w[2], w[1])
		case "file":
			err = os.WriteFile(w[1], nil, 0o600)
		case "give", "share":
			if os.Geteuid() != 0 {
				t.Skip("only root can give a file away")
			}
			err = os.Lchown(w[1], map[string]int{"give": stranger}[w[0]], stranger)
		default:
			err = errors.Join(os.Mkdir(w[1], 0o700), os.Chmod(w[1], modes[w[0]]))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func workDir(t *testing.T) string {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err = errors.Join(err, os.Chmod(root, 0o755)); err != nil {
		t.Fatal(err)
	}
	t.Chdir(root)
	return root
}

func TestWhichLinksAreFollowed(t *testing.T) {
	const planted, squatted = "could have planted", "anyone can write"
	for name, c := range map[string]struct {
		layout, path string
		owner        int
		// want is the real path, or part of an error.
		want string
	}{
		"certbot":                     {"private live; private archive; link live/key ../archive/key1", "live/key", 0, "/archive/key1"},
		"linked directory":            {"private real; link d real", "d/f", 0, "/real/f"},
		"own link, sticky directory":  {"sticky d; link d/f ../real", "d/f", 0, "/real"},
		"plain file, open directory":  {"open d; file d/f", "d/f", 0, "/d/f"},
		"link in an open directory":   {"open d; link d/f ../real", "d/f", 0, planted},
		"linked directory, open":      {"open d; private real; link d/sub ../real", "d/sub/f", 0, planted},
		"movable private directory":   {"open d; private d/sub; link d/sub/f ../../real", "d/sub/f", 0, planted},
		"own link to a planted one":   {"open d; link d/f ../real; link f d/f", "f", 0, planted},
		"second name of an own link":  {"sticky d; link own real; hardlink d/f own", "d/f", 0, planted},
		"loop":                        {"link a b; link b a", "a", 0, "too many levels"},
		"file as a directory":         {"file d", "d/f", 0, "not a directory"},
		"stranger's link":             {"link f real; give f", "f", 0, planted},
		"stranger's directory":        {"private d; link d/f ../real; give d", "d/f", 0, planted},
		"the owner's link":            {"private d; link d/f ../real; give d; give d/f", "d/f", stranger, planted},
		"another group can write":     {"group d; link d/f ../real; share d", "d/f", 0, planted},
		"stranger's file, sticky":     {"sticky d; file d/f; give d/f", "d/f", 0, squatted},
		"stranger's folder, sticky":   {"sticky d; private d/sub; give d/sub", "d/sub/f", 0, squatted},
		"the owner's file, sticky":    {"sticky d; file d/f; give d/f", "d/f", stranger, "/d/f"},
		"file in the owner's own one": {"private d; give d", "d/f", stranger, "/d/f"},
	} {
		t.Run(name, func(t *testing.T) {
			root := workDir(t)
			layout(t, c.layout)
			dir, file, err := Resolver{Disk: durable.OS{}, Owner: c.owner}.File(root + "/" + c.path)
			if err != nil {
				if !strings.Contains(err.Error(), c.want) || c.want[0] == '/' {
					t.Fatal(err)
				}
				return
			}
			defer dir.Close()
			if got := dir.Path(file); got != root+c.want {
				t.Errorf("it resolves to %s", got)
			}
		})
	}
}

func TestMissingDirectoriesAreMadeOnlyOnRequest(t *testing.T) {
	path := workDir(t) + "/a/b/file"
	if _, _, err := (Resolver{Disk: durable.OS{}}).File(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("without Create: %v", err)
	}
	defer syscall.Umask(syscall.Umask(0o077))
	dir, _, err := Resolver{Disk: durable.OS{}, Create: true}.File(path)
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	if stat, _ := dir.Stat("."); stat.Mode&0o777 != 0o755 {
		t.Errorf("the mode is %o", stat.Mode)
	}
}

func TestOnlyRegularFilesAreRead(t *testing.T) {
	root := workDir(t)
	layout(t, "private directory; file huge")
	if err := errors.Join(syscall.Mkfifo("fifo", 0o600), os.Truncate("huge", maxFile+1)); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"directory": "not a regular file", "fifo": "not a regular file", "huge": "larger than 64 MiB"} {
		if _, err := (Resolver{Disk: durable.OS{}}).ReadFile(root + "/" + name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
