package e2e

import (
	"encoding/json"
	"fmt"
)

// tomlList is words as a TOML array.
func tomlList(words ...string) string {
	list, _ := json.Marshal(words) // strings always encode
	return string(list)
}

// formatTarget is a [[target]] whose path is its name.
func formatTarget(name, format string, selectors ...string) string {
	return fmt.Sprintf("[[target]]\nname = %q\npath = %[1]q\nformat = %q\nsecrets = %s\n", name, format, tomlList(selectors...))
}
