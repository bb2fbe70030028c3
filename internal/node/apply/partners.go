package apply

import (
	"fmt"
	"slices"
	"time"

	"postern/internal/wire"
)

// Targets that share a hook are partners: one run of it sees all their files, as
// a web server sees a certificate and its key. Partners change together or not at all.

// connected sorts items into groups, so that any two with a key in common are in the same one.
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
			groupOf[i], groups = len(groups), append(groups, nil)
		}
		groups[groupOf[find(i)]] = append(groups[groupOf[find(i)]], item)
	}
	return groups
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(key string) bool { return slices.Contains(b, key) })
}

// holdBackPartners marks the targets whose new values came together with those that a partner may not have yet.
func (e *Engine) holdBackPartners() {
	involved := slices.DeleteFunc(slices.Clone(e.targets), func(t *target) bool { return !t.hasNews() && !t.holdsUpPartners() })
	awaited := map[*target]string{}
	for _, cohort := range connected(involved, (*target).cohortKeys) {
		i := slices.IndexFunc(cohort, (*target).holdsUpPartners)
		for _, t := range cohort {
			if i >= 0 && !t.holdsUpPartners() {
				awaited[t] = cohort[i].name
			}
		}
	}
	for _, t := range e.targets {
		if t.awaits != awaited[t] {
			t.awaits, e.surveyDue = awaited[t], time.Now() // it is no longer about to replace a withdrawn file
			e.News.Raise()
		}
	}
}

// hasNews is false for values that only come again, as after a restart with no cache.
func (t *target) hasNews() bool {
	return t.next != nil && (t.next.Push.Stamp.Hash != t.record.Stamp.Hash || t.config.Recipe != t.record.Recipe)
}

// holdsUpPartners reports whether t has been kept from a change that its partners' files may have to match.
// A target that the hub blocks has no new values to wait for, and may stay so for ever.
func (t *target) holdsUpPartners() bool {
	return t.missed != nil && !t.takenBack && (t.withheld.state != wire.Blocked || t.config.Paused)
}

func waitsForPartner(name string) string {
	return fmt.Sprintf("it shares a hook with target %s, which cannot take its part of the change yet, so both wait", name)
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

// failPartners takes back the new files that share a hook with a job that has
// failed, or the hook would see a new key beside an old certificate.
func (p *pass) failPartners(j *job) {
	if !j.isChange && !j.newContent {
		return
	}
	for _, other := range p.changing() {
		if other.failure == nil && other.goesBackOn(j.failure) && overlap(j.shared, other.shared) {
			p.failTogether(j.failure.ofPartner(j.config.Name), other)
		}
	}
}

// goesBackOn reports whether f takes j's new files back. Content that has passed
// before stays whatever the hooks say now: at boot their services may not be up.
func (j *job) goesBackOn(f *failure) bool { return j.untried && (!j.first || !f.sparesFirstFiles) }
