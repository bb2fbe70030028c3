package config

import (
	"strings"
	"testing"
)

func TestWhatRunsOnAnOlderTextIsPaused(t *testing.T) {
	const all = "node m b a"
	b, inMain := targetText("b", "b/B"), targetText("m", "m/M")
	for _, c := range []struct{ file, text, paused string }{
		{"node.toml", "approvers = ['no key']\n" + inMain, all},
		{"node.toml", inMain + "approvers = []", all},
		{"node.d/new.toml", "approvers = ['no key']", all},
		{"node.d/new.toml", targetText("n", "n/N") + "approvers = []", all},
		{"node.d/b.toml", "approvers = ['no key']\n" + b, all},
		{"node.d/checks.toml", "[[", all},
		{"node.d/rotation.toml", "[[", all},
		{"node.d/b.toml", b + "require_approval = yes", "b"},
		{"node.d/new.toml", targetText("n", "n/N") + "oops", ""},
		{"template", "{{", ""},
	} {
		folder := t.TempDir()
		good, err := Load(writeFiles(t, folder, "node.toml", inMain, "node.d/b.toml", b, "node.d/c.toml", goodConfig,
			"template", goodTemplate, "node.d/checks.toml", "allow_checks = ['127.0.0.1:5432']",
			"node.d/rotation.toml", "[[rotation]]\nname = 'r'\nadd = ['true']\nretire = ['true']"))
		must(t, err)
		must(t, good.SaveLastGood(-1))
		path := writeFiles(t, folder, c.file, c.text)
		got, err := LoadUsable(path)
		if err != nil {
			got, err = FallBack(path, err)
		}
		must(t, err)
		var paused []string
		if got.Paused {
			paused = []string{"node"}
		}
		for _, target := range got.Targets {
			if target.Paused {
				paused = append(paused, target.Name)
			}
		}
		if strings.Join(paused, " ") != c.paused {
			t.Errorf("with %q in %s, %q are paused, and not %q", c.text, c.file, paused, c.paused)
		}
	}
}

func TestABrokenTemplateOfTheMainFilePausesNothing(t *testing.T) {
	good := saved(t)
	writeBeside(t, good, "template", "{{")
	_, cause := Load(good.Path)
	got, err := FallBack(good.Path, cause)
	must(t, err)
	if got.Paused || got.Targets[0].Paused {
		t.Errorf("it is paused: %+v", got)
	}
}
