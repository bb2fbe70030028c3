package fleet

import (
	"slices"

	"postern/internal/hub/staging"
	"postern/internal/names"
	"postern/internal/wire"
)

// formerFile is the last that a revoked node has written for a target. A node that takes its name may run on the same disk.
type formerFile struct {
	written wire.Stamp
	by      *node
}

func momentOf(stamp wire.Stamp) wire.Moment {
	return wire.Moment{Epoch: stamp.Epoch, Revision: stamp.Revision}
}

// noteFormerFiles takes the last report of a node that is revoked.
func (f *Fleet) noteFormerFiles(n *node, report *Report) {
	for _, t := range report.Targets {
		key := [2]string{n.Name, t.Name}
		if momentOf(t.Written).Compare(momentOf(f.formerFiles[key].written)) > 0 {
			f.formerFiles[key] = formerFile{t.Written, n}
		}
	}
}

// sinceBackup returns the stamp of a file that t may have got after the backup from which the hub was restored.
func (f *Fleet) sinceBackup(n *node, t *target) (written wire.Stamp, found bool) {
	epoch := f.vault.Epoch()
	if t.Written != (wire.Stamp{}) {
		return t.Written, t.sinceBackup && t.Written.Epoch != epoch
	}
	former, found := f.formerFiles[[2]string{n.Name, t.Name}]
	// An epoch is the time of its restore. Of a node that was not heard after that, the backup tells too little.
	return former.written, found && former.written.Epoch != epoch && (f.vault.Lacks(former.written) || uint64(wire.MillisOf(former.by.link.LastSeen)) < epoch)
}

// isAhead reports whether t's file may be newer than all that a restored hub would send it.
func (f *Fleet) isAhead(n *node, t *target, view outlook) bool {
	written, found := f.sinceBackup(n, t)
	if !found {
		return false
	}
	// A rollout in the backup may have gone on to reach this target.
	return written != t.Written || f.vault.Lacks(written) || slices.ContainsFunc(view.stages, func(s *staging.Stage) bool {
		return s.Open && !s.Released[n.ID] && s.Touches(t.File) && written.Revision >= s.Revision
	})
}

// HasNewerFile reports whether some target that selects any of the secrets still has a file from after the backup.
func (f *Fleet) HasNewerFile(secrets []string) bool {
	selectors := map[names.Selector]bool{}
	for _, name := range secrets {
		both := names.SelectorsOf(name)
		selectors[both[0]], selectors[both[1]] = true, true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for selector := range selectors {
		w := f.watches[selector]
		if w == nil {
			continue
		}
		isNewer := func(t *target) bool {
			return t.sinceBackup && f.vault.Lacks(t.Written) && slices.Contains(t.Selectors, selector)
		}
		for n := range w.nodes {
			if slices.ContainsFunc(n.targets, isNewer) {
				return true
			}
		}
	}
	return false
}

// shouldCompare reports whether the note of o should ask t how its file differs. A list that is withheld
// from a target which needs no approval is so only because the file may be newer than the backup. Any
// other target is not asked, since from a digest it could guess a value that was never approved.
func (n *node) shouldCompare(t *target, o offer) bool {
	return o.list != nil && !n.guards(t) && t.Holds == nil && t.Written != wire.Stamp{}
}

// awaitsRepair returns a rollout that began after the restore, and has yet to reach a target that is ahead.
// It may bring back what the backup lacked, so the older values are not even put up for approval.
func (f *Fleet) awaitsRepair(n *node, t *target, view outlook) *staging.Stage {
	written, _ := f.sinceBackup(n, t)
	for _, s := range view.stages {
		isNew := f.vault.Lacks(wire.Stamp{Epoch: written.Epoch, Revision: s.Revision})
		if isNew && s.Open && !s.Halted && s != view.through && !s.Released[n.ID] && f.alters(n, t, s) {
			return s
		}
	}
	return nil
}
