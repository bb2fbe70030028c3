package exporter

import (
	"path/filepath"
	"strings"
	"testing"

	"postern/internal/secret"
)

func TestOnlyNamesBecomePaths(t *testing.T) {
	for _, name := range []string{"app//etc/passwd", "app/../x", "app/a\"b"} {
		if _, err := Relative(secret.Set{name: {}}, "app"); err == nil {
			t.Errorf("took %q", name)
		}
	}
}

func TestHintOnlyForADirectoryThatExists(t *testing.T) {
	dir := t.TempDir()
	for to, hinted := range map[string]bool{dir: true, filepath.Join(dir, "no/parent"): false} {
		if err := WriteDirectory(secret.Set{"a": {}}, to); err == nil || strings.Contains(err.Error(), "does not exist yet") != hinted {
			t.Errorf("%s: got %v", to, err)
		}
	}
}
