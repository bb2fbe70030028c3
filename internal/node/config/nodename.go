package config

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"postern/internal/names"
	"postern/internal/render"
)

// unnamed stands for {node} until the node's name is known.
const unnamed = "NODE"

// hardestName is as long as a node's name can be, and is not valid as a variable's name. A target that works
// with it works with any name, so neither enrolment nor renaming can break a config.
var hardestName = "n-" + strings.Repeat("n", 61)

// written has the keys of a target that may contain {node}, before the node's name is filled in.
type written struct {
	secrets []names.Selector
	source  string
}

// ForNode returns a copy of c with the node's name for each {node}. Load leaves a
// placeholder there, since only an enrolled node has a name.
func (c *Node) ForNode(name string) (*Node, error) {
	named := *c
	named.Targets = slices.Clone(c.Targets)
	for i := range named.Targets {
		t := &named.Targets[i]
		if !t.usesNodeName() || c.outline {
			continue
		}
		if _, err := t.bind(cmp.Or(name, unnamed)); err != nil {
			return nil, fmt.Errorf("target %q: %w", t.Name, err)
		}
	}
	return &named, nil
}

func (t *Target) usesNodeName() bool {
	return strings.Contains(fmt.Sprint(t.written.secrets, t.written.source), names.NodePlaceholder) ||
		strings.Contains(t.Template, names.NodePlaceholder)
}

// bindUnnamed checks what a target selects. It returns the key at fault.
func (t *Target) bindUnnamed() (key string, err error) {
	if !t.usesNodeName() {
		return t.bind(unnamed)
	}
	namesFile := func(s names.Selector) bool { return strings.Contains(names.Key(string(s)), names.NodePlaceholder) }
	if t.Format == render.Directory && slices.ContainsFunc(t.written.secrets, namesFile) {
		return "secrets", errors.New("the hub gives the node its name, so {node} cannot name a file in a directory: " +
			"use it for a folder, as in hosts/{node}/*")
	}
	if key, err := t.bind(hardestName); err != nil {
		return key, renamedError{err}
	}
	return t.bind(unnamed)
}

// renamedError shows {node} in place of hardestName, as the config has it.
type renamedError struct{ error }

func (e renamedError) Error() string {
	return strings.ReplaceAll(e.error.Error(), hardestName, names.NodePlaceholder)
}
func (e renamedError) Unwrap() error { return e.error }

// bind fills in all that depends on the node's name. It returns the key at fault.
func (t *Target) bind(node string) (key string, err error) {
	if t.written.source != "" {
		t.Source = names.ForNode(t.written.source, node)
		return "source", t.checkSource()
	}
	t.Secrets = nil
	for _, selector := range t.written.secrets {
		selector = names.ForNode(selector, node)
		if err := selector.Check(); err != nil {
			return "secrets", err
		}
		t.Secrets = append(t.Secrets, selector)
	}
	if t.TemplateFile != "" && t.Template == "" { // an outline
		return "", nil
	}
	if t.Renderer, err = render.NewForNode(node, t.Format, t.Secrets, t.Template); err != nil {
		if t.TemplateFile != "" {
			err = templateFileError{err, t.TemplateFile}
		}
		return "format", err
	}
	t.Format, t.Secrets = t.Renderer.Format(), t.Renderer.Selectors()
	recipe := fmt.Appendf(nil, "%q %q %q %q %q %q %o %t %t",
		t.Path, t.Secrets, t.Format, t.Template, t.Owner, t.Group, t.Mode, t.Observe, *t.Cache)
	if strings.Contains(t.Template, names.NodePlaceholder) {
		t.NodeName = node
		recipe = append(recipe, node...)
	}
	t.Recipe = sha256.Sum256(recipe)
	return "", nil
}
