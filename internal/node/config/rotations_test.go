package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern/internal/node/config"
)

func TestRotationsAreAllowedOnlyByTheirOwnKeys(t *testing.T) {
	const pair = "[[rotation]]\nname = 'mail'\nadd = ['a']\nretire = ['r']\n"
	for text, want := range map[string]string{
		`allow_checks = ["localhost"]`:           "none",
		`allow_rotations = ["localhost"]`:        "some",
		pair:                                     "some",
		`allow_rotations = ["db:0"]`:             `allow_rotations: "db:0": the port`,
		pair + pair:                              "an earlier rotation has this name",
		"[[rotation]]\nname = 'a'\nadd = ['a']":  "retire: the command is empty",
		strings.Replace(pair, "'a'", "'a b'", 1): "add: no shell splits",
		strings.Replace(pair, "mail", "a/b", 1):  `rotation "a/b": name`,
	} {
		path := filepath.Join(t.TempDir(), "node.toml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		got := "none"
		if c, err := config.Load(path); err != nil {
			got = err.Error()
		} else if c.MayRotate.Any() {
			got = "some"
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s\ngives %q, not %q", text, got, want)
		}
	}
}
