package tomlfile

import (
	"fmt"
	"reflect"
	"sort"

	"github.com/BurntSushi/toml"
)

// File knows in which file of a config, and on which line, each key was written.
type File struct {
	parts []*part
	// setIn has the file that set each key, by its dotted name. Keys in lists are not among them.
	setIn map[string]*part
	// runs has, for each list of tables, the files that added to it.
	runs map[string][]run
}

// part is one file, parsed.
type part struct {
	path  string
	lines lineIndex
}

// run is the tables that one file added to a list, from the index first on.
type run struct {
	*part
	first int
}

func (p *part) at(err error, path ...any) error {
	return &Error{Path: p.path, Line: p.lines.find(path), Err: err}
}

// At puts PATH:LINE before err. The path holds keys and indexes from zero, as
// in At(err, "target", 2, "format"), and indexes count through all files. A key that was
// not written gets the line of what encloses it, or the main file. A nil err stays nil.
func (f *File) At(err error, path ...any) error {
	if err == nil {
		return nil
	}
	p, path := f.locate(path)
	return p.at(err, path...)
}

// Place is the PATH:LINE that At would give.
func (f *File) Place(path ...any) string {
	p, path := f.locate(path)
	return place(p.path, p.lines.find(path))
}

// PathOf is the file that At would name.
func (f *File) PathOf(path ...any) string {
	p, _ := f.locate(path)
	return p.path
}

// locate returns the file that has path, and the path as that file counts.
func (f *File) locate(path []any) (*part, []any) {
	if len(path) > 1 {
		runs := f.runs[dotted(path[:1])]
		if i, isItem := path[1].(int); isItem && len(runs) > 0 {
			r := runs[sort.Search(len(runs), func(k int) bool { return runs[k].first > i })-1]
			return r.part, append([]any{path[0], i - r.first}, path[2:]...)
		}
	}
	for size := len(path); size > 0; size-- {
		if firstFile := f.setIn[dotted(path[:size])]; firstFile != nil {
			return firstFile, path
		}
	}
	return f.parts[0], path
}

// merge assigns a key that stands outside any list, where files may meet.
func (d decoder) merge(to reflect.Value, from any, path []any) error {
	key, firstFile := dotted(path), d.file.setIn[dotted(path)]
	switch {
	case len(path) == 1 && to.Kind() == reflect.Slice && isTable(to.Type().Elem()):
		more := reflect.New(to.Type()).Elem()
		if err := d.assign(more, from, path); err != nil {
			return err
		}
		d.file.runs[key] = append(d.file.runs[key], run{d.part, to.Len()})
		to.Set(reflect.AppendSlice(to, more))
		return nil
	case firstFile == nil:
		d.file.setIn[key] = d.part
	case !isTable(to.Type()):
		earlier := place(firstFile.path, firstFile.lines.find(path))
		return d.at(fmt.Errorf("%.70q is also set at %s: keep one of the two", key, earlier), path...)
	}
	return d.assign(to, from, path)
}

// isTable reports whether a type is written as a table of keys.
func isTable(t reflect.Type) bool {
	custom := reflect.PointerTo(t).Implements(reflect.TypeFor[toml.Unmarshaler]())
	return !custom && (t.Kind() == reflect.Struct && len(fieldsOf(t)) > 0 || t.Kind() == reflect.Map)
}

// inList reports whether path leads through an item of a list.
func inList(path []any) bool {
	for _, step := range path {
		if _, isItem := step.(int); isItem {
			return true
		}
	}
	return false
}
