package ledger

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"postern/internal/durable"
	"postern/internal/safepath"
)

// View is a read-only view of a ledger, for another process, whoever owns the
// files. What cannot be read is left out: the node itself reports that.
type View struct {
	journal journal
	records map[string]*Record
	copies  []*fileCopy
}

// Peek reads the ledger in a state directory.
func Peek(stateDir string) View {
	g, _ := peek(stateDir, false)
	return g
}

// peek fails if it cannot read the journal, without which the records may be out of date.
func peek(stateDir string, withValues bool) (View, error) {
	g := View{records: map[string]*Record{}}
	eachFile(filepath.Join(stateDir, recordsFolder), func(file string, data []byte) {
		name, isRecord := strings.CutSuffix(file, ".json")
		if r := new(Record); isRecord && json.Unmarshal(data, r) == nil {
			if !withValues {
				r.Values = nil
			}
			g.records[name] = r
		}
	})
	eachFile(filepath.Join(stateDir, listsFolder), func(_ string, data []byte) {
		var list copyList
		_ = json.Unmarshal(data, &list)
		g.copies = append(g.copies, list.Copies...)
	})
	path := filepath.Join(stateDir, journalFile)
	data, err := safepath.Resolver{Disk: durable.OS{}}.ReadFile(path)
	if err == nil {
		err = durable.DecodeJSON(path, durable.SlotRecord(data.Expose()), journalFormat, &g.journal)
	}
	maps.Copy(g.records, g.journal.Records)
	maps.DeleteFunc(g.records, func(_ string, r *Record) bool { return r == nil })
	return g, err
}

func eachFile(path string, visit func(name string, data []byte)) {
	dir, err := safepath.Resolver{Disk: durable.OS{}}.Dir(path)
	if err != nil {
		return
	}
	defer dir.Close()
	names, _ := dir.Names()
	for _, name := range names {
		if data, _, err := safepath.ReadIn(dir, name); err == nil {
			visit(name, data.Expose())
		}
	}
}

// Folders lists where the node has files or copies that it may yet have to delete.
func (g View) Folders() []string {
	folders := map[string]bool{}
	for _, r := range g.records {
		for path := range r.Files {
			folders[filepath.Dir(path)] = true
		}
	}
	for _, c := range slices.Concat(append(slices.Collect(maps.Values(g.journal.Open)), g.journal.Done)...) {
		if c != nil {
			folders[c.Dir] = true
		}
	}
	for _, c := range g.copies {
		if c != nil && c.Dir != "" && (c.Edited != nil || c.Quotes != nil || c.Doubt != nil) {
			folders[c.Dir] = true
		}
	}
	return slices.Sorted(maps.Keys(folders))
}

// Files lists all that the node has written and that is still there.
func (g View) Files() (paths []string) {
	for _, r := range g.records {
		for path := range r.Files {
			if _, err := os.Lstat(path); err == nil {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return paths
}
