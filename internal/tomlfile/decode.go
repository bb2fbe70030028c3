package tomlfile

import (
	"cmp"
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"postern/internal/names"
)

// decoder assigns the parsed values of one file to fields.
type decoder struct {
	*part
	file *File
	root reflect.Type
}

func (d decoder) assign(to reflect.Value, from any, path []any) error {
	switch custom := to.Addr().Interface().(type) {
	case toml.Unmarshaler:
		return d.wrap(custom.UnmarshalTOML(from), path)
	case encoding.TextUnmarshaler:
		text, ok := from.(string)
		if !ok {
			return d.mismatch("text in quotes", from, path)
		}
		return d.wrap(custom.UnmarshalText([]byte(text)), path)
	}
	switch to.Kind() {
	case reflect.Pointer:
		if to.IsNil() {
			to.Set(reflect.New(to.Type().Elem()))
		}
		return d.assign(to.Elem(), from, path)
	case reflect.Struct, reflect.Map:
		return d.table(to, from, path)
	case reflect.Slice:
		return d.list(to, from, path)
	default:
		return d.scalar(to, from, path)
	}
}

func (d decoder) scalar(to reflect.Value, from any, path []any) error {
	value := reflect.ValueOf(from)
	want, ok := "", false
	switch {
	case to.Kind() == reflect.Interface:
		ok = true
	case to.Kind() == reflect.String:
		want, ok = "text in quotes", value.Kind() == reflect.String
	case to.Kind() == reflect.Bool:
		want, ok = "true or false", value.Kind() == reflect.Bool
	case to.CanFloat():
		want, ok = "a number", value.CanFloat() || value.CanInt()
	case to.CanInt() || to.CanUint():
		want, ok = "a whole number", value.CanInt()
		n, _ := from.(int64)
		if to.CanInt() && to.OverflowInt(n) || to.CanUint() && (n < 0 || to.OverflowUint(uint64(n))) {
			return d.at(fmt.Errorf("%s is out of range", subject(path)), path...)
		}
	default:
		panic("tomlfile: cannot decode into " + to.Type().String())
	}
	if !ok {
		return d.mismatch(want, from, path)
	}
	to.Set(value.Convert(to.Type()))
	return nil
}

func (d decoder) list(to reflect.Value, from any, path []any) error {
	items := reflect.ValueOf(from)
	if items.Kind() != reflect.Slice {
		if items.Kind() == reflect.Map && to.Type().Elem().Kind() != reflect.String {
			return d.at(fmt.Errorf("%s can be repeated, so it takes double brackets: [[%s]]", subject(path), dotted(path)),
				path...)
		}
		return d.mismatch("a list in [brackets]", from, path)
	}
	to.Set(reflect.MakeSlice(to.Type(), items.Len(), items.Len()))
	for i := range items.Len() {
		if err := d.assign(to.Index(i), items.Index(i).Interface(), child(path, i)); err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) table(to reflect.Value, from any, path []any) error {
	table, ok := from.(map[string]any)
	if !ok {
		return d.mismatch("a table", from, path)
	}
	// In the file's order, so that the same fault is reported on every run.
	lines := make(map[string]int, len(table))
	for key := range table {
		lines[key] = d.lines.find(child(path, key))
	}
	keys := slices.SortedFunc(maps.Keys(table), func(a, b string) int {
		return cmp.Or(lines[a]-lines[b], cmp.Compare(a, b))
	})
	var fields map[string][]int
	if to.Kind() == reflect.Struct {
		fields = fieldsOf(to.Type())
	}
	for _, key := range keys {
		if err := d.entry(to, fields, key, table[key], child(path, key)); err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) entry(to reflect.Value, fields map[string][]int, key string, from any, path []any) error {
	assign := d.merge
	if inList(path) {
		assign = d.assign
	}
	if to.Kind() == reflect.Map {
		if to.IsNil() {
			to.Set(reflect.MakeMap(to.Type()))
		}
		value := reflect.New(to.Type().Elem()).Elem()
		err := assign(value, from, path)
		to.SetMapIndex(reflect.ValueOf(key).Convert(to.Type().Key()), value)
		return err
	}
	if index, ok := fields[key]; ok {
		return assign(to.FieldByIndex(index), from, path)
	}
	valid := slices.Sorted(maps.Keys(fields))
	hint := "the keys here are " + strings.Join(valid, ", ")
	if _, misplaced := fieldsOf(d.root)[key]; misplaced {
		hint = "it belongs at the top of the file, above the first table"
	} else if nearest, ok := names.Nearest(key, valid); ok {
		hint = fmt.Sprintf("did you mean %q?", nearest)
	}
	return d.at(fmt.Errorf("unknown key %.70q; %s", key, hint), path...)
}

// fieldsOf maps each key of a struct, and of those that it embeds, to its field.
func fieldsOf(t reflect.Type) map[string][]int {
	fields := map[string][]int{}
	for _, field := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(field.Tag.Get("toml"), ","); key != "" && key != "-" {
			fields[key] = field.Index
		}
	}
	return fields
}

func (d decoder) wrap(err error, path []any) error {
	if err == nil {
		return nil
	}
	return d.at(fmt.Errorf("%s: %w", subject(path), err), path...)
}

func (d decoder) mismatch(want string, from any, path []any) error {
	got := "a date or time"
	switch from.(type) {
	case string:
		got = "text in quotes"
	case int64:
		got = "a number"
	case float64:
		got = "a decimal number"
	case bool:
		got = "true or false"
	case []any:
		got = "a list"
	case []map[string]any:
		got = "a list of tables"
	case map[string]any:
		got = "a table"
	}
	return d.at(fmt.Errorf("%s must be %s, not %s", subject(path), want, got), path...)
}

// subject names what is at path, for the start of a sentence.
func subject(path []any) string {
	last := len(path) - 1
	if i, ok := path[last].(int); ok {
		return fmt.Sprintf("item %d of %s", i+1, subject(path[:last]))
	}
	return fmt.Sprintf("%.70q", path[last])
}

func dotted(path []any) string {
	var key toml.Key
	for _, step := range path {
		if name, ok := step.(string); ok {
			key = append(key, name)
		}
	}
	return key.String()
}

// Keys lists the keys that a struct takes.
func Keys(table any) []string { return slices.Sorted(maps.Keys(fieldsOf(reflect.TypeOf(table)))) }
