package apply

import (
	"fmt"
	"slices"
	"time"

	"postern/internal/wire"
)

// Targets that share a hook are partners: one run of it sees all their files, as
// a web server sees a certificate and its key. Partners change together or not at all.

// connected divides items into groups, so that any two with a key in common are in the same group.
func connected[Item any, Key comparable](items []Item, keys func(Item) []Key) (groups [][]Item) {
	leader := make([]int, len(items))
	find := func(i int) int {
		for leader[i] != i {
			i = leader[i]
		}
		return i
	}
	firstWith := map[Key]int{}
	for i, item := range items {
		leader[i] = i
		for _, key := range keys(item) {
			if first, seen := firstWith[key]; seen {
				a, b := find(first), find(i)
				leader[max(a, b)] = min(a, b)
			} else {
				firstWith[key] = i
			}
		}
	}
	groupOf := map[int]int{}
	for i, item := range items {
		if leader[i] == i {
			groupOf[i] = len(groups)
			groups = append(groups, nil)
		}
		groups[groupOf[find(i)]] = append(groups[groupOf[find(i)]], item)
	}
	return groups
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(key string) bool { return slices.Contains(b, key) })
}

// waitForPartners makes a target wait if its new values came in the same revision as values that a partner was refused.
func (e *Engine) waitForPartners() {
	involved := slices.DeleteFunc(slices.Clone(e.targets), func(t *target) bool {
		return !t.hasNewValues() && !t.blocksPartners()
	})
	awaited := map[*target]string{}
	for _, cohort := range connected(involved, (*target).cohortKeys) {
		i := slices.IndexFunc(cohort, (*target).blocksPartners)
		for _, t := range cohort {
			if i >= 0 && !t.blocksPartners() {
				awaited[t] = cohort[i].name
			}
		}
	}
	for _, t := range e.targets {
		if t.awaits != awaited[t] {
			t.awaits = awaited[t]
			e.surveyDue = time.Now() // it is no longer about to replace a withdrawn file
			e.News.Raise()
		}
	}
}

// hasNewValues is false for values that only come again, as after a restart with no cache.
func (t *target) hasNewValues() bool {
	return t.next != nil && (t.next.Push.Stamp.Hash != t.record.Stamp.Hash || t.config.Recipe != t.record.Recipe)
}

// blocksPartners reports whether t has been kept from a change that its partners' files may have to match.
// A target that the hub blocks has no new values to wait for, and may stay so for ever.
func (t *target) blocksPartners() bool {
	return t.missed != nil && !t.takenBack && (t.withheld.state != wire.Blocked || t.config.Paused)
}

func waitsForPartner(name string) string {
	return fmt.Sprintf("it shares a hook with target %s, which cannot take its part of the change yet, "+
		"so both wait", name)
}

// fail drops j from the pass, and puts its old files back.
func (p *pass) fail(j *job, f *failure) {
	j.failure = f
	p.mu.Lock()
	j.target.inPlace = nil
	p.mu.Unlock()
	if err := p.ledger.Undo(j.config.Name); err != nil {
		p.Log.Error("cannot put the old file back, and will try again", "target", j.config.Name, "error", err)
	}
}

// failTogether is fail for some jobs and all their partners.
func (p *pass) failTogether(f *failure, jobs ...*job) {
	for _, j := range jobs {
		p.fail(j, f)
	}
	for _, j := range jobs {
		p.failPartners(j)
	}
}

// failPartners undoes the new files that share a hook with a job that has
// failed. Otherwise the hook would see a new key beside an old certificate.
func (p *pass) failPartners(j *job) {
	if !j.isChange && !j.newContent {
		return
	}
	for _, other := range p.changing() {
		if other.failure == nil && other.isUndoneBy(j.failure) && overlap(j.shared, other.shared) {
			p.failTogether(j.failure.ofPartner(j.config.Name), other)
		}
	}
}

// isUndoneBy reports whether f undoes j's new files. Content that has passed the hooks
// before stays whatever they say now, since at boot their services may not be up.
func (j *job) isUndoneBy(f *failure) bool { return j.untried && (!j.first || !f.keepsFirstFiles) }
