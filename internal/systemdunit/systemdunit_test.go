package systemdunit

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTextStaysText(t *testing.T) {
	var f File
	f.Add("Service", "ReadWritePaths", `/a b/100%h "q" \`)
	f.Set("Service", "LoadCredential", "id:/a b/%n")
	want := `[Service]
ReadWritePaths="/a b/100%%h \"q\" \\"
LoadCredential=id:/a b/%%n
`
	if got, err := f.Text(); got != want || err != nil {
		t.Errorf("got %v and\n%s", err, got)
	}
	for _, value := range []string{"/a\nUser=root", "/a\r", "/a\x00", `/continued\`, "/trailing ", "/\xff", "/\uffff"} {
		var f File
		f.Set("Service", "LoadCredential", value)
		if text, err := f.Text(); err == nil || text != "" {
			t.Errorf("%q gave %q, %v", value, text, err)
		}
	}
}

func TestListen(t *testing.T) {
	for listen, want := range map[string]string{
		":7641": "7641", "0.0.0.0:7641": "7641", "[::]:7641": "7641", "localhost:1": "127.0.0.1:1", "[2001:db8::1]:443": "[2001:db8::1]:443",
	} {
		var f File
		f.Listen(listen)
		if got, err := f.Text(); got != "[Socket]\nListenStream="+want+"\n" || err != nil {
			t.Errorf("%s gave %q, %v", listen, got, err)
		}
	}
}

func TestOpenOpensNoMoreThanIsNeeded(t *testing.T) {
	const state = "/var/lib/postern"
	for _, c := range []struct {
		paths      Paths
		has, lacks string
	}{
		{Paths{State: state}, "StateDirectory=postern\n", "ReadWritePaths"},
		{Paths{State: "/var/lib/mysql"}, `ReadWritePaths="-/var/lib/mysql"`, "StateDirectory"},
		{Paths{State: state, Read: []string{"/root/a"}}, "ProtectHome=read-only", "ReadWritePaths"},
		{Paths{State: state, Write: []string{"/homely"}}, `RequiresMountsFor="/homely"`, "ProtectHome"},
		{Paths{State: state, Read: []string{"/tmp/.s.PGSQL.5432"}}, "PrivateTmp=no", "ProtectHome"},
		{Paths{State: state, Write: []string{"/dev/shm/app"}}, "RemoveIPC=no", "PrivateTmp"},
		{Paths{State: state, Write: []string{"/run/app"}}, `ReadWritePaths="-/run"`, "PrivateTmp"},
	} {
		var f File
		f.Open(c.paths)
		if got, _ := f.Text(); !strings.Contains(got, c.has) || strings.Contains(got, c.lacks) {
			t.Errorf("%+v should give %q and no %q:\n%s", c.paths, c.has, c.lacks, got)
		}
	}
}

func TestGenerateLeavesItsMarkOnABadConfig(t *testing.T) {
	dir, bad := t.TempDir(), errors.New("bad config")
	if err := Service("test").Generate(dir, func() (Set, error) { return nil, bad }); !errors.Is(err, bad) {
		t.Errorf("got %v", err)
	}
	if text, _ := os.ReadFile(filepath.Join(dir, "test.service.d/50-test.conf")); string(text) != header {
		t.Errorf("got %q", text)
	}
}
