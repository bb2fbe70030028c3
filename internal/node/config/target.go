package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"postern/internal/durable"
	"postern/internal/names"
	"postern/internal/render"
	"postern/internal/safepath"
	"postern/internal/tomlfile"
	"postern/internal/wire"
)

// Target is one [[target]]. After Load, the node's defaults are filled in.
type Target struct {
	Name            string             `toml:"name"`
	Path            string             `toml:"path"`
	Source          string             `toml:"source"`
	Secrets         []names.Selector   `toml:"secrets"`
	Format          render.Format      `toml:"format"`
	Template        string             `toml:"template"`
	TemplateFile    string             `toml:"template_file"`
	Owner           string             `toml:"owner"`
	Group           string             `toml:"group"`
	Mode            FileMode           `toml:"mode"`
	Validate        []string           `toml:"validate"`
	Reload          []string           `toml:"reload"`
	ReloadUnits     []string           `toml:"reload_units"`
	RestartUnits    []string           `toml:"restart_units"`
	HookTimeout     tomlfile.Duration  `toml:"hook_timeout"`
	Settle          *tomlfile.Duration `toml:"settle"`
	OnDrift         DriftPolicy        `toml:"on_drift"`
	OnRemove        RemovePolicy       `toml:"on_remove"`
	RequireApproval *bool              `toml:"require_approval"`
	Observe         bool               `toml:"observe"`
	Cache           *bool              `toml:"cache"`

	// File is the config file or the drop-in that has the target.
	File      string           `toml:"-"`
	Approvers []ssh.PublicKey  `toml:"-"`
	Renderer  *render.Renderer `toml:"-"`
	// NodeName is what {node} stands for in Template. It is empty if Template has no {node}.
	NodeName string `toml:"-"`
	// Recipe is a digest of every key that decides which files are made from the values.
	Recipe wire.Digest `toml:"-"`
	// Paused says that its text is older than the one on disk. It then takes no change, and is not pulled.
	Paused bool `toml:"-"`

	written          written
	templateIsCopied bool
}

// DriftPolicy is what happens to a file that something else has changed.
type DriftPolicy string

// The policies.
const (
	Report DriftPolicy = "report"
	Repair DriftPolicy = "repair"
)

// RemovePolicy is what happens to a file whose target or secret has been taken away.
type RemovePolicy string

// The policies.
const (
	Keep   RemovePolicy = "keep"
	Delete RemovePolicy = "delete"
)

// StagedFile stands for the staged copy's path in a validate command.
const StagedFile = "{file}"

// FileMode is permission bits, written "0640" or 0o640. Zero is not set.
type FileMode fs.FileMode

// UnmarshalTOML refuses 440 and its like, which TOML reads as decimal.
func (m *FileMode) UnmarshalTOML(value any) error {
	bits, isNumber := value.(int64)
	if text, isText := value.(string); isText {
		bits, _ = strconv.ParseInt(strings.TrimPrefix(text, "0o"), 8, 32)
	}
	if bits <= 0 || bits > 0o777 || isNumber && slices.Contains([]int64{400, 404, 440, 444, 500}, bits) {
		return errors.New(`write the mode as octal in quotes, such as "0640"`)
	}
	*m = FileMode(bits)
	return nil
}

// Dir is the directory that holds the target's files.
func (t *Target) Dir() string {
	if t.Format == render.Directory {
		return t.Path
	}
	return filepath.Dir(t.Path)
}

func (c *Node) compileTargets(file *tomlfile.File) error {
	var problems []error
	var reports []wire.TargetReport
	for i := range c.Targets {
		t := &c.Targets[i]
		key, err := c.compile(t)
		if err == nil {
			key, err = c.checkApart(t, c.Targets[:i])
		}
		if err != nil {
			problems = append(problems, file.At(fmt.Errorf("target %q: %w", t.Name, err), "target", i, key))
			continue
		}
		if t.Renderer != nil {
			reports = append(reports, wire.TargetReport{Name: t.Name, Selectors: t.Secrets})
		}
	}
	if problems == nil {
		problems = c.checkOwnFiles(file)
	}
	return errors.Join(append(problems, file.At(wire.CheckTargets(reports)))...)
}

var unitName = regexp.MustCompile(`^[A-Za-z0-9:_.\\@][A-Za-z0-9:_.\\@-]*\.[a-z]+$`)

// compile checks a target and fills in what follows from it. It returns the key at fault.
func (c *Node) compile(t *Target) (key string, err error) {
	// It would not make a pull wait, and would remove the need for approval from every other target.
	if t.Source != "" && t.RequireApproval != nil && *t.RequireApproval {
		return "require_approval", errors.New("approvals guard only what is written, " +
			"so a target with source takes no require_approval")
	}
	if t.Source != "" && t.OnRemove == Delete {
		return "on_remove", errors.New("a target with source is only read, so it is never deleted")
	}
	t.Settle = cmp.Or(t.Settle, &c.Settle)
	t.OnRemove = cmp.Or(t.OnRemove, c.OnRemove)
	t.HookTimeout = cmp.Or(t.HookTimeout, c.HookTimeout)
	t.OnDrift = cmp.Or(t.OnDrift, Report)
	t.Cache = cmp.Or(t.Cache, &c.Cache)
	t.RequireApproval = cmp.Or(t.RequireApproval, c.RequireApproval)
	t.Approvers = c.ApproverKeys
	for _, check := range []struct {
		key string
		err error
	}{
		{"name", names.CheckShort(t.Name)},
		{"path", tomlfile.ResolvePath(c.Path, &t.Path)},
		{"template_file", c.readTemplate(t)},
		{"validate", checkCommand(t.Validate, true)},
		{"reload", checkCommand(t.Reload, false)},
		{"reload_units", checkUnits(t.ReloadUnits)},
		{"restart_units", checkUnits(t.RestartUnits)},
		{"hook_timeout", checkTimeout(t.HookTimeout)},
		{"settle", checkSettle(*t.Settle)},
		{"on_remove", checkChoice("it", t.OnRemove, Keep, Delete)},
	} {
		if check.err != nil {
			return check.key, fmt.Errorf("%s: %w", check.key, check.err)
		}
	}
	if t.Source == "" && t.OnDrift != Report && t.OnDrift != Repair {
		return "on_drift", fmt.Errorf(`on_drift is "report" or "repair", not %q`, t.OnDrift)
	}
	t.written = written{t.Secrets, t.Source}
	return t.bindUnnamed()
}

func (t *Target) checkSource() error {
	setsContent := len(t.Secrets) > 0 || t.Format != "" || t.Template != ""
	setsAccess := t.Owner != "" || t.Group != "" || t.Mode != 0
	setsHooks := len(t.Validate)+len(t.Reload)+len(t.ReloadUnits)+len(t.RestartUnits) > 0
	if setsContent || setsAccess || setsHooks {
		return errors.New("a target with source is only read, so it takes only name and path")
	}
	return names.CheckSecret(t.Source)
}

func (c *Node) readTemplate(t *Target) error {
	if t.TemplateFile == "" {
		return nil
	}
	if t.Template != "" {
		return errors.New("set template or template_file, not both")
	}
	if err := tomlfile.ResolvePath(c.Path, &t.TemplateFile); err != nil || c.outline {
		return err
	}
	if t.templateIsCopied {
		t.Template = string(c.source.Templates[t.Name])
		return nil
	}
	text, err := safepath.Resolver{Disk: durable.OS{}}.ReadFile(t.TemplateFile)
	if err != nil {
		return err
	}
	t.Template, _, err = transform.String(unicode.BOMOverride(transform.Nop), string(text.Expose()))
	if err == nil && t.Template == "" { // it would look like a target without a template
		err = fmt.Errorf("%s is empty", t.TemplateFile)
	}
	if err != nil {
		return templateFileError{err, t.TemplateFile}
	}
	c.source.Templates[t.Name] = []byte(t.Template)
	return nil
}

func checkCommand(argv []string, mayStage bool) error {
	switch {
	case argv == nil:
		return nil
	case len(argv) == 0 || argv[0] == "":
		return errors.New("the command is empty")
	case strings.Contains(argv[0], " ") && !strings.Contains(strings.Fields(argv[0] + " .")[0], "/"):
		return errors.New(`no shell splits the command: list each word, such as ["nginx", "-t"]`)
	case !mayStage && slices.ContainsFunc(argv, func(word string) bool { return strings.Contains(word, StagedFile) }):
		return errors.New("{file} stands only in validate: write the target's path")
	}
	return nil
}

// checkUnits adds ".service" as systemctl would.
func checkUnits(units []string) error {
	suffixes := []string{
		".service", ".socket", ".target", ".mount", ".path", ".timer",
		".automount", ".swap", ".slice", ".scope", ".device",
	}
	for i, unit := range units {
		if !slices.Contains(suffixes, filepath.Ext(unit)) {
			units[i] += ".service"
		}
		if !unitName.MatchString(units[i]) {
			return fmt.Errorf("%q is not the name of a systemd unit", unit)
		}
	}
	return nil
}

// checkApart refuses a target that clashes with an earlier one, or that lies in the state directory.
func (c *Node) checkApart(t *Target, earlier []Target) (key string, err error) {
	if names.Under(t.Path, c.StateDir) || t.Path == "/" {
		return "path", fmt.Errorf("%s cannot be written: choose a path outside state_dir", t.Path)
	}
	for i := range earlier {
		other := &earlier[i]
		switch {
		case other.Name == t.Name:
			return "name", fmt.Errorf("an earlier target has this name%s", other.elsewhere(t))
		case other.Path == t.Path,
			other.Format == render.Directory && other.Path == t.Dir(),
			t.Format == render.Directory && t.Path == other.Dir():
			return "path", fmt.Errorf("target %q may write the same file%s", other.Name, other.elsewhere(t))
		}
	}
	return "", nil
}

// elsewhere names t's file, if other is in a different one.
func (t *Target) elsewhere(other *Target) string {
	if t.File == other.File {
		return ""
	}
	return ", in " + t.File
}
