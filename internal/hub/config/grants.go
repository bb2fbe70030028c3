package config

import (
	"errors"
	"fmt"
	"strings"

	"postern/internal/names"
	"postern/internal/tomlfile"
)

// Grant is one [[grant]]: what some nodes may receive, beside their own grants.
type Grant struct {
	To       []string         `toml:"to"`
	Prefixes names.NodeGrants `toml:"prefixes"`
	// Place is its FILE:LINE.
	Place string `toml:"-"`
}

func (c *Hub) checkGrants(file *tomlfile.File) error {
	const most = 20
	var problems []error
	for i := range c.Grants {
		g := &c.Grants[i]
		g.Place = file.Place("grant", i)
		key, err := "prefixes", normaliseNodePrefixes(g.Prefixes)
		if toErr := CheckNodeWords(g.To); toErr != nil {
			key, err = "to", fmt.Errorf("to: %w", toErr)
		}
		if err != nil && len(problems) < most {
			problems = append(problems, file.At(err, "grant", i, key))
		}
	}
	return errors.Join(problems...)
}

// normaliseNodePrefixes is normalisePrefixes for those that may have {node} in them.
func normaliseNodePrefixes(prefixes names.NodeGrants) error {
	const example = "_NODE_"
	filled := prefixes.For(example)
	for i, prefix := range filled {
		if strings.ContainsAny(prefix, "{}") {
			return errors.New("prefixes: only " + names.NodePlaceholder + " is allowed in braces")
		}
		prefixes[i] = strings.TrimSuffix(prefixes[i], "/")
	}
	if err := normalisePrefixes(filled); err != nil {
		return errors.New(strings.ReplaceAll(err.Error(), example, names.NodePlaceholder))
	}
	return nil
}
