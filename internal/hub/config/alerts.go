package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"postern/internal/names"
	"postern/internal/tomlfile"
)

// Alerting is the keys that say when the hub speaks up, and to whom.
type Alerting struct {
	Webhooks []Webhook `toml:"webhook"`
	// AlertAfter is how many failures in a row make an alert, unless a check says otherwise.
	AlertAfter       int               `toml:"alert_after"`
	AlertSilentAfter tomlfile.Duration `toml:"alert_silent_after"`
	AlertLockedAfter tomlfile.Duration `toml:"alert_locked_after"`
	AlertMemberAfter tomlfile.Duration `toml:"alert_member_after"`
	AlertCertWithin  tomlfile.Duration `toml:"alert_cert_within"`

	// HeartbeatURL is also where LoadFiles puts the content of the next two.
	HeartbeatURL           string            `toml:"heartbeat_url"`
	HeartbeatURLFile       string            `toml:"heartbeat_url_file"`
	HeartbeatURLCredential string            `toml:"heartbeat_url_credential"`
	HeartbeatEvery         tomlfile.Duration `toml:"heartbeat_every"`
}

var defaultAlerting = Alerting{
	AlertAfter:       3,
	AlertSilentAfter: tomlfile.Duration(2 * time.Minute),
	AlertLockedAfter: tomlfile.Duration(2 * time.Minute),
	AlertMemberAfter: tomlfile.Duration(5 * time.Minute),
	AlertCertWithin:  tomlfile.Duration(14 * 24 * time.Hour),
	HeartbeatEvery:   tomlfile.Duration(time.Minute),
}

// WebhookFormat is what a receiver expects.
type WebhookFormat string

// The formats.
const (
	JSON  WebhookFormat = "json"
	Slack WebhookFormat = "slack"
	Ntfy  WebhookFormat = "ntfy"
)

// Webhook is one [[webhook]]. Its URL is a secret that a locked hub needs, so
// it stands neither here nor in the vault.
type Webhook struct {
	Name          string        `toml:"name"`
	Format        WebhookFormat `toml:"format"`
	URLFile       string        `toml:"url_file"`
	URLCredential string        `toml:"url_credential"`
	CAFile        string        `toml:"ca_file"`
	// Classes and Kinds choose the alerts that it gets. See Wants.
	Classes []AlertClass `toml:"classes"`
	Kinds   []AlertKind  `toml:"kinds"`

	// URL and CA are the files' content, after LoadFiles.
	URL string `toml:"-"`
	CA  string `toml:"-"`
	// Fault is why one of the files could not be used. Nothing is sent then.
	Fault error `toml:"-"`
}

// Wants reports whether w lists an alert's class or its kind, or lists nothing.
func (w *Webhook) Wants(class AlertClass, kind AlertKind) bool {
	return len(w.Classes)+len(w.Kinds) == 0 || slices.Contains(w.Classes, class) || slices.Contains(w.Kinds, kind)
}

func checkWebURL(text string) error {
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return errors.New("it must be one http:// or https:// URL")
	}
	return nil
}

func (c *Hub) checkAlerting(file *tomlfile.File) error {
	var problems []error
	if c.HeartbeatURL != "" {
		problems = append(problems, file.At(checkWebURL(c.HeartbeatURL), "heartbeat_url"))
	}
	key, err := c.checkHeartbeatSource()
	problems = append(problems, file.At(err, key))
	if time.Duration(c.HeartbeatEvery) < minEvery {
		problems = append(problems, file.At(fmt.Errorf("heartbeat_every must be at least %s", minEvery), "heartbeat_every"))
	}
	for i := range c.Webhooks {
		w := &c.Webhooks[i]
		w.Format = cmp.Or(w.Format, JSON)
		w.Name = cmp.Or(w.Name, string(w.Format))
		problems = append(problems,
			file.At(c.checkWebhook(w, c.Webhooks[:i]), "webhook", i),
			file.At(checkChoice("classes", w.Classes, alertClasses), "webhook", i, "classes"),
			file.At(checkChoice("kinds", w.Kinds, AlertKinds), "webhook", i, "kinds"))
	}
	return errors.Join(problems...)
}

func (c *Hub) checkHeartbeatSource() (key string, err error) {
	const credential, file = "heartbeat_url_credential", "heartbeat_url_file"
	errTwo := errors.New("set only one of heartbeat_url, " + file + " and " + credential)
	switch {
	case c.HeartbeatURLFile != "" && (c.HeartbeatURL != "" || c.HeartbeatURLCredential != ""):
		return file, errTwo
	case c.HeartbeatURLCredential != "" && c.HeartbeatURL != "":
		return credential, errTwo
	case c.HeartbeatURLCredential != "" && names.CheckShort(c.HeartbeatURLCredential) != nil:
		return credential, errors.New(credential + " is the name of a systemd credential, not the URL")
	case checkWebURL(c.HeartbeatURLFile) == nil:
		return file, errors.New(file + " is the path of a file that holds the URL")
	}
	return file, c.resolveOptional(&c.HeartbeatURLFile)
}

// checkChoice refuses a typing error, which would silence alerts.
func checkChoice[Word ~string](key string, chosen, known []Word) error {
	if chosen != nil && len(chosen) == 0 {
		return fmt.Errorf("%s is empty: list some of %s, or leave it out", key, known)
	}
	for _, word := range chosen {
		if !slices.Contains(known, word) {
			return fmt.Errorf("%s has %q, which is none of %s", key, word, known)
		}
	}
	return nil
}

func (c *Hub) checkWebhook(w *Webhook, earlier []Webhook) error {
	switch {
	case !slices.Contains([]WebhookFormat{JSON, Slack, Ntfy}, w.Format):
		return fmt.Errorf(`a webhook's format is "json", "slack" or "ntfy", not %q`, w.Format)
	case (w.URLFile == "") == (w.URLCredential == ""):
		return errors.New("a webhook needs either url_file or url_credential")
	case w.URLCredential != "" && names.CheckShort(w.URLCredential) != nil:
		return errors.New("url_credential is the name of a systemd credential, not the URL")
	case checkWebURL(w.URLFile) == nil: // or status would show it, as a file that is missing
		return errors.New("url_file is the path of a file that holds the URL")
	case slices.ContainsFunc(earlier, func(other Webhook) bool { return other.Name == w.Name }):
		return fmt.Errorf("two webhooks are named %q: give each a name of its own", w.Name)
	}
	return errors.Join(names.CheckShort(w.Name), c.resolveOptional(&w.URLFile), c.resolveOptional(&w.CAFile))
}
