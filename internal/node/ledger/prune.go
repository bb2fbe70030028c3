package ledger

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
)

// PruneRequest is `postern-node prune`.
type PruneRequest struct {
	// Words pick some leftovers. With none, all are picked.
	Words []PruneWord `json:"words,omitempty"`
	// Release keeps the files, and only forgets them.
	Release bool `json:"release,omitempty"`
	// Force deletes a file that something else has changed, or that Postern did not write.
	Force  bool `json:"force,omitempty"`
	DryRun bool `json:"dry_run,omitempty"`
}

// PruneWord is one argument of the command. It may name the target that wrote a file, or the file's path or folder.
type PruneWord struct {
	Target string `json:"target"`
	Path   string `json:"path"`
}

// Pruned says what became of the files, or in a dry run what would.
type Pruned struct {
	Deleted  []string `json:"deleted"`
	Released []string `json:"released"`
	// Kept is why each of the others is still there, by its path.
	Kept map[string]string `json:"kept"`
}

// pick returns the leftovers that r names, with only the files that it names.
func (r PruneRequest) pick(leftovers []Leftover) (picked []Leftover, err error) {
	used := make([]bool, len(r.Words))
	for _, l := range leftovers {
		l.Paths = slices.DeleteFunc(slices.Clone(l.Paths), func(path string) bool {
			named := false
			for i, word := range r.Words {
				if word.Target == l.Target || word.Path == path || word.Path == filepath.Dir(path) {
					named, used[i] = true, true
				}
			}
			return !named && len(r.Words) > 0
		})
		picked = append(picked, l)
	}
	if i := slices.Index(used, false); i >= 0 {
		return nil, fmt.Errorf("no leftover file has the target or the path %q: `postern-node status` lists them",
			r.Words[i].Target)
	}
	return picked, nil
}

// Prune deletes or releases some of the leftovers that the latest Survey listed.
func (l *Ledger) Prune(leftovers []Leftover, request PruneRequest) (Pruned, error) {
	result := Pruned{[]string{}, []string{}, map[string]string{}}
	picked, err := request.pick(leftovers)
	if err != nil {
		return result, err
	}
	for _, leftover := range picked {
		done := leftover.Paths
		if request.Release {
			if err := l.releaseAll(leftover, request.DryRun); err != nil {
				return result, errors.Join(err, l.save())
			}
			result.Released = append(result.Released, done...)
		} else {
			done = l.deleteFiles(leftover.record, done, request.Force, request.DryRun, result.Kept)
			result.Deleted = append(result.Deleted, done...)
		}
		if !request.DryRun {
			l.forget(leftover.record, done)
		}
	}
	return result, l.save()
}

func (l *Ledger) releaseAll(leftover Leftover, dryRun bool) error {
	if dryRun {
		return nil
	}
	for _, path := range leftover.Paths {
		if err := l.release(l.records[leftover.record], path); err != nil {
			return err
		}
	}
	return nil
}
