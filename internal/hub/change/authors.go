package change

import (
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"postern/internal/hub/access"
	"postern/internal/hub/config"
)

// authors knows what those who have defined derived values may do now. A value follows its
// sources only by its author's right to read them, which may end long after it was defined.
//
// A directory of users can hang, so no transaction asks one. A change that meets a new author
// is rolled back, and made again once that author has been looked up.
type authors struct {
	rules    *config.Hub
	accounts map[string]access.Account
	// missing is the authors that the transaction has met, and that are not in accounts.
	missing map[string]bool
	// answers are kept because thousands of values may have the same author and sources.
	answers map[question]access.Answer
}

type question struct {
	author string
	verb   config.Verb
	secret string
}

var errAuthorsMissing = errors.New("the change needs authors that have not been looked up")

func newAuthors() *authors {
	return &authors{accounts: map[string]access.Account{}, missing: map[string]bool{}}
}

// withAuthors repeats a transaction until it has all the authors that it needs.
func withAuthors(transaction func(*authors) error) error {
	a := newAuthors()
	for {
		if err := transaction(a); !errors.Is(err, errAuthorsMissing) {
			return err
		}
		a.lookUpMissing()
	}
}

// follow has later answers go by these rules.
func (a *authors) follow(rules *config.Hub) {
	a.rules, a.answers = rules, map[question]access.Answer{}
}

func (a *authors) lookUpMissing() {
	missing := slices.Collect(maps.Keys(a.missing))
	found := make([]access.Account, len(missing))
	var lookups errgroup.Group
	lookups.SetLimit(16)
	for i, author := range missing {
		lookups.Go(func() error {
			found[i] = access.LookUp(a.rules, author)
			return nil
		})
	}
	_ = lookups.Wait() // none fails
	for i, author := range missing {
		a.accounts[author] = found[i]
	}
	clear(a.missing)
	clear(a.answers)
}

// may reports whether author is known to have the verb on all of the secrets.
func (a *authors) may(author string, verb config.Verb, secrets []string) bool {
	return a.ask(author, verb, secrets) == access.Yes
}

// ask says whether author has the verb on all of the secrets. It never waits.
func (a *authors) ask(author string, verb config.Verb, secrets []string) access.Answer {
	if author == "" {
		return access.Yes
	}
	if _, known := a.accounts[author]; !known {
		if access.NeedsLookup(a.rules) {
			a.missing[author] = true
			return access.Unknown
		}
		a.accounts[author] = access.LookUp(a.rules, author)
	}
	if len(secrets) == 0 {
		return access.No
	}
	overall := access.Yes
	for _, secret := range secrets {
		switch a.answer(question{author, verb, secret}) {
		case access.No:
			return access.No
		case access.Unknown:
			overall = access.Unknown
		case access.Yes:
		}
	}
	return overall
}

func (a *authors) answer(q question) access.Answer {
	answer, known := a.answers[q]
	if !known {
		answer = a.accounts[q.author].May(a.rules, q.verb, q.secret)
		a.answers[q] = answer
	}
	return answer
}
