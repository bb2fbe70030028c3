package config

import (
	"maps"
	"path/filepath"
	"slices"

	"postern/internal/tomlfile"
)

// keepingVanished returns c, which was built from d, plus the targets of the last good config that c lacks.
// They may have moved into a broken drop-in, and otherwise their files would go stale unnoticed.
// Each becomes a drop-in of its own, so that one which clashes with a present target can be dropped alone.
func (d draft) keepingVanished(c *Node) *Node {
	for kept := d.vanishedFrom(c); len(kept) > 0; {
		wider := d
		wider.dropIns = slices.Concat(d.dropIns, kept)
		built, err := wider.build()
		if err == nil {
			return built
		}
		faults, before := tomlfile.ByFile(err), len(kept)
		kept = slices.DeleteFunc(kept, func(s tomlfile.Source) bool { return faults[s.Path] != nil })
		if len(kept) == before {
			break
		}
	}
	return c
}

// vanishedFrom makes a drop-in of each last good target that c lacks.
func (d draft) vanishedFrom(c *Node) (kept []tomlfile.Source) {
	texts := map[string][]byte{}
	for _, text := range append(slices.Collect(maps.Values(d.lastGood.DropIns)), d.lastGood.Config) {
		targets, _ := tomlfile.Split(tomlfile.Source{Data: text}, "target") // it has been parsed before
		maps.Copy(texts, targets)
	}
	for _, t := range c.Targets {
		delete(texts, t.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		path := filepath.Join(tomlfile.DropInFolder(d.main.Path), name+keptEnding)
		kept = append(kept, tomlfile.Source{Path: path, Data: texts[name]})
		d.fromCopy[path] = true
	}
	return kept
}

// keptEnding ends the names of those drop-ins. No drop-in on disk can have it.
const keptEnding = " (as it last worked)"

// keptTargets names the targets that only the last good config has.
func (c *Node) keptTargets() (names []string) {
	for _, t := range c.Targets {
		if t.File != c.Path && !tomlfile.IsDropIn(filepath.Base(t.File)) {
			names = append(names, t.Name)
		}
	}
	return names
}
