package durable

import (
	"io"
	"os"
	"path/filepath"
	"testing"
)

// A rename also fails onto a file that is a mount point, as a container's .env often is.
func TestAFailedRenameLeavesNoCopyOfTheContent(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "app.env")
	err := Replace(path, func(w io.Writer) error {
		if _, err := io.WriteString(w, "PASSWORD=plum\n"); err != nil {
			return err
		}
		return os.Mkdir(path, 0o700) // a file cannot replace this
	})
	if err == nil {
		t.Error("Replace succeeded")
	}
	entries, err := os.ReadDir(folder)
	if err != nil || len(entries) != 1 {
		t.Errorf("the folder has %v (%v), want only app.env", entries, err)
	}
}
