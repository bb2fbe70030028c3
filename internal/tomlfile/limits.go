package tomlfile

import "errors"

// What a file may hold. For every key the parser spells out the names of all
// the tables around it, once for each of them, so its cost grows with the
// square of the depth, and with a long name times the keys below it.
const (
	maxSize   = 16 << 20
	maxLines  = 1_000_000 // the parser splits the text into lines to report a fault
	maxDepth  = 8         // keys and lists inside each other
	maxKeys   = 250_000
	maxItems  = 250_000 // in all lists
	maxTables = 50_000
	maxNames  = 16 << 20 // bytes in the full names of all keys and items
	maxBare   = 256      // bytes in a number or a date
)

var (
	errSize   = errors.New("the file is larger than 16 MiB")
	errLines  = errors.New("the file has more than 1,000,000 lines")
	errDepth  = errors.New("keys, tables and lists are nested more than 8 deep")
	errKeys   = errors.New("the file has more than 250,000 keys")
	errItems  = errors.New("the file has more than 250,000 list items")
	errTables = errors.New("the file has more than 50,000 tables")
	errNames  = errors.New("the keys, each with the names of its tables, are longer than 16 MiB together")

	errDropInsSize = errors.New("the drop-ins are larger than 16 MiB together")
)

// tally is how much of each limit a file has used.
type tally struct{ keys, items, tables, names int }

func (t *tally) addKey(at position) error {
	t.keys++
	return t.addName(at)
}

func (t *tally) addItem(at position) error {
	t.items++
	return t.addName(at)
}

func (t *tally) addName(at position) error {
	t.names += at.nameSize
	switch {
	case at.depth > maxDepth:
		return errDepth
	case t.keys > maxKeys:
		return errKeys
	case t.items > maxItems:
		return errItems
	case t.names > maxNames:
		return errNames
	default:
		return nil
	}
}

func (t *tally) addTable() error {
	t.tables++
	if t.tables > maxTables {
		return errTables
	}
	return nil
}
