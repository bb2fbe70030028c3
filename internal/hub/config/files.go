package config

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"postern/internal/tomlfile"
)

func (c *Hub) resolveOptional(path *string) error {
	if *path == "" {
		return nil
	}
	return tomlfile.ResolvePath(c.Path, path)
}

// NamedFiles lists every file that LoadFiles or an unattended unlock reads.
func (c *Hub) NamedFiles() []string {
	paths := c.SecretFiles()
	for _, name := range c.Credentials() {
		paths = append(paths, filepath.Join(credentialStore, name))
	}
	for i := range c.Checks {
		paths = append(paths, c.Checks[i].CAFile)
	}
	for i := range c.Webhooks {
		paths = append(paths, c.Webhooks[i].CAFile)
	}
	return sortedSet(paths)
}

// FileFault is a file that the config names, and that cannot be used.
type FileFault struct {
	// Key is where the config names it, and Loss what the hub does without it.
	Key, Loss string
	Err       error
}

func (f FileFault) Error() string { return fmt.Sprintf("%s: %v; %s", f.Key, f.Err, f.Loss) }
func (f FileFault) Unwrap() error { return f.Err }

// LoadFiles reads the files that the config names. Load does not, since a config is
// also checked where they are not. A file that cannot be used stops only what needs
// it, and is listed in Unusable.
func (c *Hub) LoadFiles() {
	c.LoadFilesWith(ReadText)
	c.Unusable = append(c.Unusable, c.BackupProgramFaults()...)
	c.digests = new(sync.OnceValue(c.digest))
}

// Loaded reports whether LoadFiles has been called.
func (c *Hub) Loaded() bool { return c.digests != nil }

// BackupProgramFaults looks for the program of backup_command, as this process would to run it.
func (c *Hub) BackupProgramFaults() []FileFault {
	if c.BackupCommand == nil {
		return nil
	}
	if _, err := exec.LookPath(c.BackupCommand[0]); err != nil {
		return []FileFault{{"program of backup_command", "no backup is made", err}}
	}
	return nil
}

// LoadFilesWith is LoadFiles for another process than the hub. It looks for no program, and
// has another way to read the files that systemd does not hand over.
func (c *Hub) LoadFilesWith(read func(path string) ([]byte, error)) {
	c.Unusable = nil
	note := func(key, loss string, err error) {
		if err != nil {
			c.Unusable = append(c.Unusable, FileFault{key, loss, err})
		}
	}
	type authority struct {
		pem string
		err error
	}
	authorities := map[string]authority{"": {}}
	readCA := func(path string) (string, error) {
		a, done := authorities[path]
		if !done {
			a.pem, a.err = readCertificates(read, path)
			authorities[path] = a
		}
		return a.pem, a.err
	}

	noted := map[string]bool{} // thousands of checks may share one file
	for i := range c.Checks {
		check := &c.Checks[i]
		check.CA, check.Fault = readCA(check.CAFile)
		if check.CA != "" {
			check.Fault = check.Probe().Check()
		}
		if check.Fault != nil && !noted[check.CAFile] {
			noted[check.CAFile] = true
			note(fmt.Sprintf("ca_file of check %q", check.Name), "every check with that file is unmeasured", check.Fault)
		}
	}
	for i := range c.Webhooks {
		w := &c.Webhooks[i]
		var caErr, urlErr error
		w.CA, caErr = readCA(w.CAFile)
		note(fmt.Sprintf("ca_file of webhook %q", w.Name), "its alerts wait", caErr)
		source := w.source()
		w.URL, urlErr = c.readURL(source)
		note(source.key(), "its alerts wait", urlErr)
		w.Fault = cmp.Or(urlErr, caErr)
	}
	if source := c.heartbeatSource(); source.isSet() {
		var err error
		c.HeartbeatURL, err = c.readURL(source)
		note(source.key(), "no heartbeat is sent", err)
	}
}

// readCertificates leaves out all else, such as a private key: the result is stored, and sent to nodes.
func readCertificates(read func(string) ([]byte, error), path string) (string, error) {
	text, err := read(path)
	if err != nil {
		return "", err
	}
	var certificates []byte
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if !x509.NewCertPool().AppendCertsFromPEM(certificates) {
		return "", fmt.Errorf("%s holds no certificate in PEM", path)
	}
	return string(certificates), nil
}

// ReadText reads a file as UTF-8. It refuses a pipe or a device, which might never end.
func ReadText(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}
