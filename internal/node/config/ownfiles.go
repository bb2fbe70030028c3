package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"postern/internal/names"
	"postern/internal/render"
	"postern/internal/safepath"
	"postern/internal/tomlfile"
)

// OwnFiles lists the files that decide what the node writes and runs: the
// config, its drop-ins and their folder, its last good copy and the template files. The paths are absolute,
// may lead through links, and need not exist.
func (c *Node) OwnFiles() []string {
	own := []string{c.absolutePath, LastGoodPath(c.absolutePath), LastGoodPath(c.absolutePath) + unfinishedSuffix}
	own = append(own, c.DropInFolder())
	for _, name := range slices.Sorted(maps.Keys(c.source.DropIns)) {
		own = append(own, filepath.Join(c.DropInFolder(), name))
	}
	for _, t := range c.Targets {
		if t.TemplateFile != "" && !slices.Contains(own, t.TemplateFile) {
			own = append(own, t.TemplateFile)
		}
	}
	return own
}

// DropInFolder is the absolute path of node.d/, in which any new file could become part of the config.
func (c *Node) DropInFolder() string { return tomlfile.DropInFolder(c.absolutePath) }

// checkOwnFiles refuses a target that would let the hub write any of OwnFiles, or a new drop-in.
func (c *Node) checkOwnFiles(file *tomlfile.File) (problems []error) {
	own, dropIns := c.OwnFiles(), safepath.Real(c.DropInFolder())
	for i, t := range c.Targets {
		reached := ""
		if k := slices.IndexFunc(own, t.mayWrite); k >= 0 {
			reached = own[k]
		} else if t.Source == "" && safepath.Real(t.Dir()) == dropIns {
			reached = "in " + c.DropInFolder()
		}
		if reached != "" {
			err := fmt.Errorf("target %q would let the hub write %s: choose another path", t.Name, reached)
			problems = append(problems, file.At(err, "target", i, "path"))
		}
	}
	return problems
}

func (t *Target) mayWrite(path string) bool {
	if t.Format != render.Directory {
		return t.Source == "" && t.Path == path
	}
	return t.Path == filepath.Dir(path) && slices.ContainsFunc(t.Secrets, func(s names.Selector) bool {
		name, wildcard := s.Split()
		return wildcard || names.Key(name) == filepath.Base(path)
	})
}
