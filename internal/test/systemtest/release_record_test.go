//go:build system && soak

package systemtest

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// question is a script whose output an upgrade must keep.
type question struct {
	on     *machine
	script string
}

// record has the answers to some questions at one time.
type record map[question]string

func ask(questions []question) record {
	answers := record{}
	for _, q := range questions {
		answers[q] = q.on.sh(q.script)
	}
	return answers
}

// filesAndReloads changes when a file is written again, even with the same bytes, and when a hook runs or a unit is touched.
const filesAndReloads = `
	find /srv/files /run/app /var/lib/postern-node/replaced /var/lib/postern-vps -type f -printf '%p %i %T@ %u:%g %m ' -exec sh -c 'sha256sum <"$0"' {} \; 2>/dev/null | sort || true
	sort /var/log/reloads 2>/dev/null | uniq -c || true
	systemctl show -p InvocationID app
	pgrep nginx
	sha256sum /etc/postern/node.toml`

var hubListings = []string{
	"status --all", "ls", "node ls", "node show dialler", "node show listener", "node show pool-worker", "node show revoked",
	"who app/PASSWORD", "who app/staged/KEY", "who app/halted/KEY", "who app/TOKEN", "rollout status", "approve",
	"checks", "checks show login", "checks show database", "export app/env", "set app/PASSWORD --generate --dry-run",
}

// aboutSecrets asks for the history of each secret, and for the value of each version.
func (f *releasedFleet) aboutSecrets() (questions []question) {
	for name := range strings.FieldsSeq(f.hub.sh(`postern ls --json | sed -n 's/.*"name": "\(.*\)".*/\1/p'; echo app/REMOVED`)) {
		questions = append(questions, question{f.hub, "postern history " + name + " --json"},
			question{f.hub, "for version in 1 2 3 4; do postern get " + name + " --version $version 2>/dev/null | sha256sum || true; done"})
	}
	return questions
}

func (f *releasedFleet) questions() []question {
	questions := f.aboutSecrets()
	for _, listing := range hubListings {
		questions = append(questions, question{f.hub, "postern " + listing + " --json"})
	}
	questions = append(questions,
		question{f.hub, "runuser -u ci -- postern ls --json"},
		question{f.hub, "postern audit --json"},
		question{f.hub, `curl -s localhost:7642/metrics | grep ^postern_ | grep -v -e ^postern_build_info -e ^postern_delivery | sed -E '/_seconds/s/ [^ ]*$//'`})
	for _, m := range []*machine{f.dialler, f.listener} {
		questions = append(questions, question{m, "postern-node status --json"})
	}
	for _, m := range []*machine{f.dialler, f.listener, f.worker, f.revoked} {
		questions = append(questions, question{m, filesAndReloads})
	}
	return questions
}

// actions change something each time, so only the fields of their results can be compared.
func (f *releasedFleet) actions() (questions []question) {
	for _, command := range []string{
		"set app/PUSHED --generate --wait", "set scratch/KEY --generate", "import scratch in.yaml", "rollback app/PUSHED",
		"set scratch/GONE --generate >/dev/null; postern rm scratch/GONE", "set app/TOKEN --verify <<<proven",
		"invite spare", "node label dialler zone=a", "node grant dialler extra", "node approval dialler off", "node poll listener",
		"node rotate dialler", "pull listener/cert", "retry dialler/failing", "checks run login",
		"checks mute port --for 100h", "audit verify", "backup $(mktemp -u)", "check-config", "reload", "version",
	} {
		questions = append(questions, question{f.hub, "postern " + command + " --json"})
	}
	return questions
}

// expectKept asks again, and fails for all that an answer has lost. It waits for nodes that have yet to report.
func (f *releasedFleet) expectKept(before record, step string, excused *regexp.Regexp) {
	f.t.Helper()
	deadline := time.Now().Add(patience / 4)
	for _, q := range slices.SortedFunc(maps.Keys(before), func(a, b question) int { return strings.Compare(a.script, b.script) }) {
		losses := lostFrom(q, before[q], excused)
		for losses != nil && time.Now().Before(deadline) {
			time.Sleep(time.Second)
			losses = lostFrom(q, before[q], excused)
		}
		if losses != nil {
			f.t.Errorf("after %s, %s$ %s\n%s", step, q.on.name, q.script, strings.Join(losses, "\n"))
		}
	}
}

// lostFrom compares JSON field by field. Other answers must keep their lines, and those about files may gain none.
func lostFrom(q question, before string, excused *regexp.Regexp) (losses []string) {
	now, err := q.on.try(q.script)
	var was, is any
	switch {
	case err != nil:
		return []string{fmt.Sprintf("%v: %s", err, now)}
	case json.Unmarshal([]byte(before), &was) == nil && json.Unmarshal([]byte(now), &is) == nil:
		losses = lostFields("", was, is)
	default:
		losses = missingLines("lost: ", before, now)
		if q.script == filesAndReloads {
			losses = append(losses, missingLines("new: ", now, before)...)
		}
	}
	losses = slices.DeleteFunc(losses, func(loss string) bool { return excused.MatchString(q.script + ": " + loss) })
	if len(losses) == 0 {
		return nil
	}
	return losses
}

func missingLines(label, of, in string) (missing []string) {
	lines := strings.Split(in, "\n")
	for line := range strings.SplitSeq(of, "\n") {
		if !slices.Contains(lines, line) {
			missing = append(missing, label+line)
		}
	}
	return missing
}

// lostFields lists what was has, and is lacks or has otherwise. A list may grow, and change its order.
func lostFields(path string, was, is any) (losses []string) {
	switch was := was.(type) {
	case map[string]any:
		fields, _ := is.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(was)) {
			if field, found := fields[name]; found {
				losses = append(losses, lostFields(path+"."+name, was[name], field)...)
			} else {
				losses = append(losses, fmt.Sprintf("%s.%s is gone, and was %.200v", path, name, was[name]))
			}
		}
	case []any:
		items, _ := is.([]any)
		for _, item := range was {
			losses = append(losses, lostItem(path, item, items)...)
		}
	default:
		if was != nil && was != is {
			losses = append(losses, fmt.Sprintf("%s was %v, and is %v", path, was, is))
		}
	}
	return losses
}

// lostItem compares an item with the most similar of those that have its label.
func lostItem(path string, item any, items []any) []string {
	path = fmt.Sprintf("%s[%s]", path, labelOf(item))
	var fewest []string
	found := false
	for _, other := range items {
		if labelOf(other) != labelOf(item) {
			continue
		}
		if losses := lostFields(path, item, other); !found || len(losses) < len(fewest) {
			fewest, found = losses, true
		}
	}
	if !found {
		return []string{fmt.Sprintf("%s is gone, and was %.300v", path, item)}
	}
	return fewest
}

func labelOf(item any) string {
	fields, isObject := item.(map[string]any)
	if !isObject {
		return fmt.Sprint(item)
	}
	var parts []string
	for _, name := range []string{"seq", "prefix", "node", "target", "name", "kind"} {
		if value, found := fields[name]; found {
			parts = append(parts, fmt.Sprint(value))
		}
	}
	return strings.Join(parts, "/")
}
