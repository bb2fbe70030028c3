package apply

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"postern/internal/names"
	"postern/internal/node/config"
	"postern/internal/node/ledger"
	"postern/internal/safepath"
)

// reserved is the files that a name from a wildcard must not replace, whatever links lead
// to them. Otherwise whoever may set a secret could change what the node writes or runs.
type reserved struct {
	state string
	// own has the node's config and templates. targets has the targets' names, by the real path of their file or folder.
	own     map[string]bool
	targets map[string][]string
	// words are those of all commands that the node runs.
	words []commandWord
}

// commandWord is a word in the command of a hook or a rotation that may name a file.
type commandWord struct {
	// owner says whose command it is, for a message.
	owner string
	// path is real if the word is absolute. Otherwise it is only a file's name, since a script may change its folder.
	path string
	// runs says that the word is in the position of a program or a script.
	runs bool
}

var (
	// runsNext matches programs that run their first operand.
	runsNext = regexp.MustCompile(`^(\.|source|exec|env|sudo|doas|nice|nohup|setsid|flock|timeout|` +
		`(ba|da|a|k|z|fi)?sh|(python|perl|ruby|php|lua|node|tclsh)[0-9.]*|g?awk|make)$`)
	// notOperand is options, settings of variables and numbers, as in `timeout 5 env A=1 sh -e script`.
	notOperand  = regexp.MustCompile(`^([-+].*|\w+=.*|[0-9.]+[smhd]?)$`)
	shellTokens = regexp.MustCompile("[;&|(`\n]|[^;&|()`<>\"'\\s]+")
)

func (p *pass) reserve() *reserved {
	cfg := p.nodeConfig()
	r := &reserved{state: safepath.Real(cfg.StateDir), own: map[string]bool{}, targets: map[string][]string{}}
	for _, path := range cfg.OwnFiles() {
		r.own[safepath.Real(path)] = true
	}
	for _, t := range cfg.Targets {
		real := safepath.Real(t.Path)
		r.targets[real] = append(r.targets[real], t.Name)
		r.addCommand("a hook of target "+t.Name, t.Validate)
		r.addCommand("a hook of target "+t.Name, t.Reload)
	}
	for _, rotation := range cfg.Rotations {
		r.addCommand("rotation "+rotation.Name, rotation.Add)
		r.addCommand("rotation "+rotation.Name, rotation.Retire)
	}
	return r
}

func (r *reserved) addCommand(owner string, argv []string) {
	runs := true
	for _, word := range argv {
		if filepath.IsAbs(word) {
			r.addWord(owner, word, runs) // whole, since a path may have spaces
		}
		for _, token := range shellTokens.FindAllString(word, -1) {
			switch {
			case strings.ContainsAny(token, ";&|(`\n"):
				runs = true
			case notOperand.MatchString(token):
				_, value, _ := strings.Cut(token, "=")
				r.addWord(owner, value, false)
			default:
				r.addWord(owner, token, runs)
				runs = runs && runsNext.MatchString(filepath.Base(token))
			}
		}
	}
}

func (r *reserved) addWord(owner, word string, runs bool) {
	switch {
	case word == "":
	case filepath.IsAbs(word):
		r.words = append(r.words, commandWord{owner, safepath.Real(word), runs})
	case runs && !strings.Contains(word, "/"):
		for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
			r.words = append(r.words, commandWord{owner, safepath.Real(filepath.Join(folder, word)), true})
		}
		// `sh script` looks in the working directory, where `nginx` names no file.
		r.words = append(r.words, commandWord{owner, word, strings.Contains(word, ".")})
	default:
		r.words = append(r.words, commandWord{owner, filepath.Base(word), runs})
	}
}

// checkUnreserved is for a file that is about to be written under a name from a wildcard.
func (p *pass) checkUnreserved(c *config.Target, at place) error {
	if p.reserved == nil {
		p.reserved = p.reserve()
	}
	r, path := p.reserved, at.Path(at.name)
	refuse := func(format string, args ...any) error {
		return fmt.Errorf("%s would replace %s, which is %s: a name from a wildcard may not",
			at.secret, path, fmt.Sprintf(format, args...))
	}
	isTemporary := strings.HasPrefix(at.name, ledger.TemporaryPrefix)
	if isTemporary || r.own[path] || r.own[filepath.Dir(path)] || names.Under(path, r.state) {
		return refuse("one of the node's own files")
	}
	for _, other := range slices.Concat(r.targets[path], r.targets[at.Path("")]) {
		if other != c.Name {
			return refuse("target %s's", other)
		}
	}
	for _, word := range r.words {
		if (word.path == path || word.path == at.name) && (word.runs || isProgram(at)) {
			return refuse("run by %s", word.owner)
		}
	}
	return nil
}

// isProgram tells a hook's program from a file that it only reads, such as the certificate that it checks.
func isProgram(at place) bool {
	file, info, err := safepath.OpenIn(at.Dir, at.name)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 2)
	_, err = io.ReadFull(file, start)
	return info.Mode()&0o111 != 0 || err == nil && string(start) == "#!"
}
