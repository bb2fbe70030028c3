package auditfile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"postern/internal/wire"
)

// maxLine is far above a row that names the most secrets that a change can have.
const maxLine = 1 << 30

// Span is rows whose chain has been checked.
type Span struct {
	After, Through uint64
	// Head is the hash of the last.
	Head wire.Digest
	// HoldsEarlier says that one of the rows has the earlier hash that was given to Verify.
	HoldsEarlier bool
}

// archive is a file whose header has been read.
type archive struct {
	Header
	path  string
	lines *bufio.Scanner
}

// Verify checks each link in some archives and between them, and looks for an earlier head.
// The paths may come in any order. Each is read once, so it may be a pipe.
func Verify(paths []string, earlier wire.Digest) (Span, error) {
	var archives []archive
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return Span{}, err
		}
		defer file.Close()
		a, err := readHeader(path, file)
		if err != nil {
			return Span{}, err
		}
		archives = append(archives, a)
	}
	slices.SortFunc(archives, func(a, b archive) int {
		return cmp.Or(cmp.Compare(a.After, b.After), cmp.Compare(a.Through, b.Through))
	})
	return verifyInOrder(archives, earlier)
}

func verifyInOrder(archives []archive, earlier wire.Digest) (Span, error) {
	first := archives[0]
	span := Span{After: first.After, Through: first.After, Head: first.Previous}
	for _, a := range archives {
		if a.After > span.Through {
			return Span{}, fmt.Errorf("the archive of rows %d to %d is missing, before %s", span.Through+1, a.After, a.path)
		}
		// A restored hub archives rows again, so one archive may repeat another. Then both
		// have the row at which the shorter ends, and must agree on it.
		joined := a.Previous == span.Head
		head, err := a.walk(func(hash wire.Digest) {
			joined = joined || hash == span.Head
			span.HoldsEarlier = span.HoldsEarlier || hash == earlier
		})
		if err != nil {
			return Span{}, fmt.Errorf("%s: %w", a.path, err)
		}
		if !joined {
			return Span{}, fmt.Errorf("%s does not go on from row %d of the other archives: one was rewritten, "+
				"is another hub's, or is from before a restore", a.path, span.Through)
		}
		span.Through, span.Head = a.Through, head
	}
	return span, nil
}

func readHeader(path string, file io.Reader) (archive, error) {
	a := archive{path: path, lines: bufio.NewScanner(file)}
	a.lines.Buffer(nil, maxLine)
	if !a.lines.Scan() && a.lines.Err() != nil {
		return a, a.lines.Err()
	}
	err := json.Unmarshal(a.lines.Bytes(), &a.Header)
	switch {
	case err == nil && a.Version > version:
		return a, fmt.Errorf("%s has format %d, and this program reads format %d: upgrade it", path, a.Version, version)
	case err != nil || a.Version != version || a.Through <= a.After:
		return a, fmt.Errorf("%s is not an archive of the audit log: if it is compressed, unpack it", path)
	}
	return a, nil
}

// walk checks each row, and returns the hash of the last.
func (a archive) walk(visit func(hash wire.Digest)) (wire.Digest, error) {
	hash := a.Previous
	var row, want []byte
	for seq := a.After + 1; seq <= a.Through; seq++ {
		if !a.lines.Scan() {
			return hash, cmp.Or(a.lines.Err(), fmt.Errorf("it is cut short: the rows after %d are missing", seq-1))
		}
		line := a.lines.Bytes()
		_, fields, _ := bytes.Cut(line, []byte(`",`)) // the end of the hash
		row = append(append(row[:0], '{'), fields...)
		hash = RowHash(hash, seq, row)
		want = AppendRow(want[:0], seq, hash[:], row)
		if !bytes.Equal(line, want[:len(want)-1]) {
			return hash, fmt.Errorf("the audit chain is broken: row %d is missing or was changed", seq)
		}
		visit(hash)
	}
	for a.lines.Scan() {
		if len(a.lines.Bytes()) > 0 {
			return hash, errors.New("it has lines after its last row")
		}
	}
	return hash, a.lines.Err()
}
