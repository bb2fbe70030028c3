package importer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"postern/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tree makes a directory of files. Content that starts with "-> " makes a link.
func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, link := strings.CutPrefix(content, "-> "); link {
			must(t, os.Symlink(target, path))
		} else {
			must(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	return root
}

func TestDirectoryIsReadByteForByte(t *testing.T) {
	files := map[string]string{"a": "\uFEFFx\r\n", ".htpasswd": "\x00\xff", "sub/dir/empty": ""}
	expect(t, files, tree(t, files), "", "")
}

func TestKubernetesAndCertbotLinks(t *testing.T) {
	expect(t, map[string]string{"token": "1", "tls/key": "2"}, tree(t, map[string]string{
		"..2026_01_02_03_04_05.123/token": "1", "..2026_01_02_03_04_05.123/tls/key": "2",
		"..data": "-> ..2026_01_02_03_04_05.123", "token": "-> ..data/token", "tls": "-> ..data/tls",
	}), "", "")
	certbot := tree(t, map[string]string{"archive/site/privkey3.pem": "3", "live/site/privkey.pem": "-> ../../archive/site/privkey3.pem"})
	expect(t, map[string]string{"privkey.pem": "3"}, certbot+"/live/site/", "directory", "")
	// ".." is the kernel's to resolve, after the link before it.
	linked := tree(t, map[string]string{"real/a": "4", "real/sub/b": "5", "link": "-> real/sub"})
	expect(t, map[string]string{"a": "4", "sub/b": "5"}, linked+"/link/..", "", "")
}

func TestDirectoryRefusals(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"no secrets":                       {".git/config": "x"},
		`"my file": a name is words`:       {"my file": "x"},
		`"big": a value is at most 1 MiB`:  {"big": strings.Repeat("x", wire.MaxValue+1)},
		`"a": this link leads nowhere`:     {"a": "-> b"},
		`"sub/up": this link leads back`:   {"sub/up": "-> .."},
		`"null": this is a pipe, socket o`: {"null": "-> /dev/null"},
	} {
		refuse(t, want, tree(t, files), "", "")
	}
	root := t.TempDir()
	must(t, syscall.Mkfifo(filepath.Join(root, "fifo"), 0o600))
	refuse(t, `"fifo": this is a pipe`, root, "", "")
	refuse(t, "this is a device", os.DevNull, "", "")
}

func TestAnotherUsersLinkIsNotFollowed(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can make another user's link")
	}
	const nobody = 65534
	root := tree(t, map[string]string{"private": "x", "in/link": "-> ../private"})
	must(t, os.Lchown(filepath.Join(root, "in/link"), nobody, nobody))
	refuse(t, "belongs to another user", filepath.Join(root, "in"), "", "")
	must(t, os.Chown(filepath.Join(root, "private"), nobody, nobody))
	expect(t, map[string]string{"link": "x"}, filepath.Join(root, "in"), "", "")
}

func TestProcessSubstitution(t *testing.T) {
	r, w, err := os.Pipe()
	must(t, err)
	_, err = w.WriteString("a: 1\n")
	must(t, err)
	must(t, w.Close())
	expect(t, map[string]string{"a": "1"}, fmt.Sprintf("/dev/fd/%d", r.Fd()), "", "")
	must(t, r.Close())
}
