package sim

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"postern/internal/api"
)

// TestModelOfLineage walks over templates, links, copies, moves and purges, among rollouts and restarts. TestModel
// knows a secret by its value, which these commands carry from name to name, so here each file has the whole vault.
func TestModelOfLineage(t *testing.T) {
	for seed := range uint64(cmp.Or(*steps, defaultSteps) / walkLength / 10) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			Run(t, lineageConfig, func(world *World) {
				l := beginLineage(world, seed)
				for range walkLength {
					l.step()
				}
			})
		})
	}
}

var (
	lineageConfig  = staged(reverting) + fmt.Sprintf("soak = '%s'\n", soak) + staged(halting) + fmt.Sprintf("soak = '%s'\non_failure = 'halt'\n", soak)
	lineageFolders = []string{reverting, halting, "common"}
	lineageKeys    = []string{"A", "B", "C"}
)

type lineage struct {
	*walk
	// recipes has the sources that a name has been seen with, by NAME=VALUE. A value of its own has none.
	recipes map[string][][]string
	// shared is the values that two names have had as their own at once.
	shared map[string]bool
}

// snapshot is the vault in force.
type snapshot struct {
	values  map[string]string
	sources map[string][]string
}

func beginLineage(world *World, seed uint64) *lineage {
	l := &lineage{&walk{World: world, seed: seed, random: rand.New(rand.NewPCG(seed, 1))}, map[string][][]string{}, map[string]bool{}}
	template := ""
	for _, folder := range lineageFolders {
		world.Force(folder + "/ANCHOR@0")
		template += fmt.Sprintf(`{{ range $k, $v := secrets "%s/*" }}%[1]s/{{ $k }}={{ $v }} {{ end }}`, folder)
	}
	world.AddNodes(3, TargetAs("template", "all", "all", "app/*", "pay/*", "common/*")+"template = '"+template+"'")
	l.take()
	return l
}

func (l *lineage) name() string {
	return pick(l.walk, lineageFolders) + "/" + pick(l.walk, lineageKeys)
}

// nameIn prefers one that is set.
func (l *lineage) nameIn(s snapshot) (name string) {
	for i := 0; i < 5 && s.values[name] == ""; i++ {
		name = l.name()
	}
	return name
}

func join(values map[string]string, sources []string) string {
	var parts []string
	for _, source := range sources {
		parts = append(parts, values[source])
	}
	return strings.Join(parts, "+")
}

// take reads the vault, in which each derived value must be what its sources make.
func (l *lineage) take() snapshot {
	listed, listErr := l.Hub.List(Root, "")
	exported, exportErr := l.Hub.Export(Root, "")
	l.Must(listErr, exportErr)
	s, owners := snapshot{map[string]string{}, map[string][]string{}}, map[string]int{}
	for _, v := range listed {
		s.values[v.Name], s.sources[v.Name] = string(exported[v.Name].Expose()), v.Origin.OrZero().Sources
	}
	for name, value := range s.values {
		if sources := s.sources[name]; sources != nil {
			l.require(value == join(s.values, sources), "%s is %q, and its sources %v make %q", name, value, sources, join(s.values, sources))
		} else if owners[value]++; owners[value] > 1 {
			l.shared[value] = true
		}
		l.recipes[name+"="+value] = append(l.recipes[name+"="+value], s.sources[name])
	}
	return s
}

func (l *lineage) step() {
	before := l.take()
	text, check, edited, err := l.command(before)
	l.note("%s: revision %d, takes over %v: %v", text, edited.Revision, edited.TakenOver, err)
	l.require(err == nil || api.CodeOf(err) != "", "the error has no code")
	// What a rollout brings along is no part of what the command itself promises.
	if after := l.take(); err == nil && check != nil && edited.TakenOver == nil {
		check(after)
	}
	l.Rest()
	for _, n := range l.Nodes {
		l.checkFile(n)
	}
}

// checkFile is that no file has a derived value with other sources than it was made from.
func (l *lineage) checkFile(n *Node) {
	text, _ := os.ReadFile(n.Path("all"))
	values := map[string]string{}
	for _, word := range strings.Fields(string(text)) {
		name, value, _ := strings.Cut(word, "=")
		values[name] = value
	}
	l.require(len(values) >= len(lineageFolders), "%s has only %q", n.Name, text)
	for name, value := range values {
		fits := func(sources []string) bool { return sources == nil || join(values, sources) == value }
		l.require(slices.ContainsFunc(l.recipes[name+"="+value], fits), "%s has %s apart from its sources: %s", n.Name, name, text)
	}
}

// command gives a random one. check is what must hold if it has succeeded.
func (l *lineage) command(before snapshot) (text string, check func(after snapshot), e api.Edited, err error) {
	ctx, care := l.T.Context(), api.Care{NoRollout: l.chance(15)}
	name, source := l.name(), l.nameIn(before)
	switch roll := l.random.IntN(100); {
	case roll < 30:
		l.serial++
		value := fmt.Sprint("v", l.serial, "@", l.serial)
		if l.chance(15) && !care.NoRollout {
			value += Slow
		}
		request := api.SetRequest{Values: api.Values{name: Plain(value)}, Unlink: l.chance(20), Care: care}
		e, err = l.Hub.Set(ctx, Root, request)
		return fmt.Sprint("set ", name, " ", value, care), func(after snapshot) {
			l.require(after.values[name] == value && after.sources[name] == nil, "it is not stored")
			l.require(before.sources[name] == nil || request.Unlink, "a derived value is replaced unasked")
		}, e, err
	case roll < 48:
		request, sources := api.DeriveRequest{Name: name, Link: source, Overwrite: true, Care: care}, []string{source}
		if other := l.nameIn(before); other != source && len(before.values[source]+before.values[other]) < 100 {
			sources = append(sources, other)
			request.Link, request.Template = "", Plain(fmt.Sprintf("{{ secret %q }}+{{ %q | secret }}", source, other))
		}
		e, err = l.Hub.Derive(ctx, Root, request)
		return fmt.Sprint("derive ", name, sources, care), func(after snapshot) {
			l.require(slices.Equal(after.sources[name], sources), "it follows %v", after.sources[name])
		}, e, err
	case roll < 54:
		e, err = l.Hub.Copy(ctx, Root, api.CopyRequest{From: source, To: name, Overwrite: true, Care: care})
		return fmt.Sprint("cp ", source, " ", name, care), func(after snapshot) {
			l.require(slices.Equal(after.sources[name], before.sources[source]), "the copy follows %v", after.sources[name])
			l.require(after.values[name] == after.values[source], "the copy is %q", after.values[name])
		}, e, err
	case roll < 62:
		e, err = l.Hub.Move(ctx, Root, api.CopyRequest{From: source, To: name, Force: true, Care: care})
		return fmt.Sprint("mv ", source, " ", name, care), func(after snapshot) {
			want := maps.Clone(before.values)
			want[name] = want[source]
			delete(want, source)
			l.require(maps.Equal(after.values, want), "the vault has %v, and not %v", after.values, want)
		}, e, err
	case roll < 70:
		request := api.RemoveRequest{Names: []string{source}, Force: true, Purge: l.chance(50)}
		e, err = l.Hub.Remove(Root, request)
		return fmt.Sprintf("rm %+v", request), func(after snapshot) {
			l.require(after.values[source] == "", "it is still set")
			if value := before.values[source]; request.Purge && value != "" && before.sources[source] == nil {
				l.checkGone(value, e.Remains, before, after)
			}
		}, e, err
	case roll < 75:
		request := api.RollbackRequest{Ref: api.Ref{Name: name, Version: uint64(l.random.IntN(4))}, Care: care}
		if l.chance(50) {
			request = api.RollbackRequest{Revision: max(1, l.Status().Revision-uint64(l.random.IntN(2))), Care: care}
		}
		if request.Revision == 0 || request.Revision > uint64(len(lineageFolders)) { // the anchors stay
			e, err = l.Hub.Rollback(ctx, Root, request)
		}
		return fmt.Sprintf("rollback %+v", request), nil, e, err
	case roll < 86:
		open := slices.DeleteFunc(l.Rollouts(), func(r api.Rollout) bool { return !r.Open() })
		if len(open) == 0 {
			return "nothing", nil, e, nil
		}
		which := fmt.Sprint(pick(l.walk, open).Revision)
		if l.chance(25) {
			return "resume " + which, nil, e, Err(l.Hub.ResumeRollout(Root, which))
		}
		e, err = l.Hub.AbortRollout(Root, which)
		return "abort " + which, nil, e, err
	case roll < 88:
		l.RestartHub()
		return "the hub restarts", nil, e, nil
	}
	l.Pass(pick(l.walk, []time.Duration{soak, 4 * soak, 10 * soak}))
	return "time passes", nil, e, nil
}

// checkGone is that only the names in remains have a purged value, and that no other value of its own has gone with it.
// They may have it only if it was copied.
func (l *lineage) checkGone(value string, remains []string, before, after snapshot) {
	for name, was := range before.values {
		l.require(was == value || before.sources[name] != nil || after.values[name] == was, "%s has gone too", name)
	}
	for _, folder := range lineageFolders {
		for _, key := range lineageKeys {
			history, _ := l.Hub.History(Root, folder+"/"+key) // it may never have been set
			for _, v := range history {
				kept, _ := l.Hub.Get(Root, api.Ref{Name: v.Name, Version: v.Number}) // a removal has no value
				has := slices.Contains(strings.Split(string(kept.Expose()), "+"), value)
				l.require(!has || l.shared[value] && slices.Contains(remains, v.Name), "version %d of %s still has %s", v.Number, v.Name, value)
			}
		}
	}
}
