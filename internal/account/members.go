package account

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// MembersOf returns the users that a group lists, and those in /etc/passwd whose primary group it is.
// A directory cannot be asked for the users with a primary group, and some list no members at all.
func MembersOf(group string) ([]string, error) {
	gid, err := FindGroup(group)
	if err != nil {
		return nil, err
	}
	number := strconv.Itoa(gid)
	entries := entriesWith("/etc/group", 2, number)
	if entries == nil {
		entry, _ := system.ask(query{"group", group}) // a number needs no entry
		entries = append(entries, entry)
	}
	var members []string
	for _, entry := range entries {
		listed := strings.FieldsFunc(fieldOf(entry, 3), func(r rune) bool { return r == ',' || r == ' ' })
		members = append(members, listed...)
	}
	for _, entry := range entriesWith("/etc/passwd", 3, number) {
		members = append(members, fieldOf(entry, 0))
	}
	slices.Sort(members)
	return slices.Compact(members), nil
}

// entriesWith returns the lines of a file that have value in a field.
func entriesWith(path string, field int, value string) (entries []string) {
	text, _ := os.ReadFile(path) // a machine may have all its accounts in a directory
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); !strings.HasPrefix(line, "#") && fieldOf(line, field) == value {
			entries = append(entries, line)
		}
	}
	return entries
}
