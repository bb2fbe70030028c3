// Package render turns a target's values into the bytes of its files. Start at
// [New]. Errors from rendering travel to the hub and into logs, so they name
// secrets and positions, and never hold any part of a value.
package render

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"postern/internal/envfile"
	"postern/internal/names"
	"postern/internal/secret"
)

// Format is the shape of a target.
type Format string

// The formats.
const (
	Raw       Format = "raw"       // one value, byte for byte
	Directory Format = "directory" // one raw file for each key
	Systemd          = Format(envfile.Systemd)
	Shell            = Format(envfile.Shell)
	Compose          = Format(envfile.Compose)
	Docker           = Format(envfile.Docker)
	JSON      Format = "json"     // one object of strings
	Template  Format = "template" // text/template
)

var formats = []string{
	string(Raw), string(Directory), string(Systemd), string(Shell),
	string(Compose), string(Docker), string(JSON), string(Template),
}

func (f Format) isEnv() bool { return f == Systemd || f == Shell || f == Compose || f == Docker }

// Renderer renders one target. It is safe for concurrent use.
type Renderer struct {
	format    Format
	selectors []names.Selector
	template  *compiled
}

// New checks all that can be checked without values. An empty format means
// [Template] if there is a template, and [Raw] for one exact name.
func New(format Format, selectors []names.Selector, template string) (*Renderer, error) {
	return NewForNode(names.NodePlaceholder, format, selectors, template)
}

// NewForNode is New with a node's name for each {node} in the quoted strings of the template's actions.
func NewForNode(node string, format Format, selectors []names.Selector, template string) (*Renderer, error) {
	r := &Renderer{format: format}
	last := map[names.Selector]int{}
	for i, s := range selectors {
		last[s] = i
	}
	for i, s := range selectors {
		if err := s.Check(); err != nil {
			return nil, err
		}
		if name, wildcard := s.Split(); !wildcard && format.isEnv() {
			if err := envfile.CheckKey(names.Key(name)); err != nil {
				return nil, fmt.Errorf("secret %s in format %s: %w", name, format, err)
			}
		}
		// A later selector wins, so of two equal ones the later counts.
		if last[s] == i {
			r.selectors = append(r.selectors, s)
		}
	}
	if err := r.chooseFormat(template != ""); err != nil {
		return nil, err
	}
	if r.format != Template {
		return r, nil
	}
	var err error
	if r.template, err = compileFor(node, template); err != nil {
		return nil, err
	}
	for _, s := range r.template.literals {
		if _, listed := last[s]; !listed {
			last[s] = len(r.selectors)
			r.selectors = append(r.selectors, s)
		}
	}
	if len(r.selectors) == 0 {
		return nil, errors.New(`the template uses no secret: write {{ secret "app/NAME" }} in it, or list them in secrets`)
	}
	return r, nil
}

func (r *Renderer) chooseFormat(hasTemplate bool) error {
	oneName := len(r.selectors) == 1 && !strings.HasSuffix(string(r.selectors[0]), "*")
	if r.format == "" && hasTemplate {
		r.format = Template
	} else if r.format == "" && oneName {
		r.format = Raw
	}
	list := strings.Join(formats, ", ")
	switch {
	case r.format != "" && !slices.Contains(formats, string(r.format)):
		if nearest, ok := names.Nearest(string(r.format), formats); ok {
			return fmt.Errorf("unknown format %.70q; did you mean %q?", r.format, nearest)
		}
		return fmt.Errorf("unknown format %.70q; the formats are %s", r.format, list)
	case r.format == Template && !hasTemplate:
		return errors.New(`format "template" needs a template or a template_file that is not empty`)
	case r.format != Template && hasTemplate:
		return fmt.Errorf(`format %q takes no template; remove it, or use format "template"`, r.format)
	case r.format != Template && len(r.selectors) == 0:
		return errors.New(`no secrets are selected; add some, such as secrets = ["app/*"]`)
	case r.format == "":
		return fmt.Errorf("several secrets need a format: one of %s", strings.TrimPrefix(list, "raw, "))
	case r.format == Raw && !oneName:
		return errors.New(`format "raw" takes exactly one secret and no "*"; "directory" writes a file for each of several`)
	}
	return nil
}

// Format is the format given to [New], or the one that it chose.
func (r *Renderer) Format() Format { return r.format }

// Selectors are those given to [New], then those that the template spells out,
// each once.
func (r *Renderer) Selectors() []names.Selector { return slices.Clone(r.selectors) }

// Render takes values by full name, ignoring those not selected, and returns
// fresh copies for the caller to clear: by file name for [Directory], and
// otherwise one under "".
func (r *Renderer) Render(values secret.Set) (secret.Set, error) {
	byName, byKey, err := r.choose(values)
	if err != nil {
		return nil, err
	}
	var file secret.Value
	switch r.format {
	case Directory:
		for key, value := range byKey {
			byKey[key] = secret.New(bytes.Clone(value.Expose()))
		}
		return byKey, nil
	case Raw:
		file = secret.New(bytes.Clone(byName[string(r.selectors[0])].Expose()))
	case JSON:
		file, err = encodeJSON(byKey)
	case Template:
		file, err = r.template.execute(byName, r.selectors)
	default:
		file, err = envfile.Encode(envfile.Dialect(r.format), byKey)
	}
	if err != nil {
		return nil, err
	}
	return secret.Set{"": file}, nil
}

// choose picks the selected values, without copying them.
func (r *Renderer) choose(values secret.Set) (byName, byKey secret.Set, err error) {
	matches := map[names.Selector][]string{}
	for name := range values {
		// Names come from the hub, and a key may become a file's name.
		if names.CheckSecret(name) == nil {
			for _, s := range names.SelectorsOf(name) {
				matches[s] = append(matches[s], name)
			}
		}
	}
	byName, byKey = secret.Set{}, secret.Set{}
	for _, s := range r.selectors {
		if name, wildcard := s.Split(); !wildcard && len(matches[s]) == 0 {
			return nil, nil, fmt.Errorf("secret %s is missing", name)
		}
		for _, name := range matches[s] {
			byName[name], byKey[names.Key(name)] = values[name], values[name]
		}
	}
	if len(byName) == 0 && r.format != Directory { // a folder whose secrets are all removed has no files
		var tried []string
		for _, s := range r.selectors {
			tried = append(tried, string(s))
		}
		return nil, nil, fmt.Errorf("no secret matches %s", strings.Join(tried, " or "))
	}
	return byName, byKey, nil
}
