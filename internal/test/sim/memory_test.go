package sim

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// memorySearch follows every pointer from a value, through the project's own types, so that no new map is forgotten.
type memorySearch struct {
	traces []string
	seen   map[visit]bool
	places []string
}

type visit struct {
	address uintptr
	of      reflect.Type
}

// findInMemory returns the paths to the strings that hold any of the traces. The world must be at rest.
func findInMemory(root any, traces []string) []string {
	if underRaceDetector { // the search takes no locks, and the run without the detector makes it
		return nil
	}
	s := memorySearch{traces: traces, seen: map[visit]bool{}}
	s.walk("hub", reflect.ValueOf(root))
	slices.Sort(s.places)
	return slices.Compact(s.places)
}

func (s *memorySearch) walk(path string, v reflect.Value) {
	switch v.Kind() { //nolint:exhaustive // the other kinds hold no text
	case reflect.String:
		if slices.ContainsFunc(s.traces, func(trace string) bool { return strings.Contains(v.String(), trace) }) {
			s.places = append(s.places, path)
		}
	case reflect.Pointer:
		if at := (visit{v.Pointer(), v.Type()}); !s.seen[at] {
			s.seen[at] = true
			s.walk(path, v.Elem())
		}
	case reflect.Interface:
		s.walk(path, v.Elem())
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			s.walk(path, v.Index(i))
		}
	case reflect.Map:
		for entry := v.MapRange(); entry.Next(); {
			s.walk(path, entry.Key())
			s.walk(path, entry.Value())
		}
	case reflect.Struct:
		s.walkStruct(path, v)
	}
}

func (s *memorySearch) walkStruct(path string, v reflect.Value) {
	switch of := v.Type(); {
	case of == reflect.TypeFor[sync.Map]():
		(*sync.Map)(v.Addr().UnsafePointer()).Range(func(key, value any) bool {
			s.walk(path, reflect.ValueOf([]any{key, value}))
			return true
		})
	case of.PkgPath() == "sync/atomic" && strings.HasPrefix(of.Name(), "Pointer["):
		s.walk(path, reflect.NewAt(of, v.Addr().UnsafePointer()).MethodByName("Load").Call(nil)[0])
	case of.PkgPath() == "" || strings.HasPrefix(of.PkgPath(), "postern/"):
		for i := range v.NumField() {
			s.walk(path+"."+of.Field(i).Name, v.Field(i))
		}
	}
}

var underRaceDetector bool
