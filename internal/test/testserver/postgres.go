package testserver

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// A user's name chooses how PostgreSQL authenticates it. The rest use SCRAM.
const (
	PostgresMD5User         = "md5_user"
	PostgresCleartextUser   = "cleartext_user"
	PostgresCertificateUser = CertificateName
	PostgresTrustedUser     = "trusted_user"
)

// Postgres is a PostgreSQL server with one database, "postgres".
type Postgres struct {
	*Server
	psql string
}

// StartPostgres starts PostgreSQL, with settings such as "ssl=off" over the defaults.
func StartPostgres(t testing.TB, settings ...string) *Postgres {
	t.Helper()
	initdb, err := filepath.EvalSymlinks(Need(t, "initdb", "postgresql"))
	must(t, err)
	bin := filepath.Dir(initdb) // so that all three programs are of one version
	s := newServer(t)
	s.prepare(t, initdb, "--no-sync", "--auth=reject", "--username=postgres", "--encoding=UTF8", s.path("data"))
	s.write(t, "data/pg_hba.conf", strings.Join([]string{
		"local all postgres trust",
		"local all all scram-sha-256",
		"host all " + PostgresMD5User + " 127.0.0.1/32 md5",
		"host all " + PostgresCleartextUser + " 127.0.0.1/32 password",
		"host all " + PostgresTrustedUser + " 127.0.0.1/32 trust",
		"hostssl all " + PostgresCertificateUser + " 127.0.0.1/32 cert",
		"host all all 127.0.0.1/32 scram-sha-256\n",
	}, "\n"))
	s.launch(t, "ready to accept connections", syscall.SIGINT, func() []string {
		s.TLSAddr, s.Socket = s.Addr, s.path(".s.PGSQL."+s.port)
		argv := []string{filepath.Join(bin, "postgres"), "-D", s.path("data"), "-h", "127.0.0.1", "-p", s.port, "-k", s.Dir}
		for _, setting := range append([]string{
			"fsync=off", "shared_buffers=16MB",
			"ssl=on", "ssl_cert_file=" + s.path("tls.crt"), "ssl_key_file=" + s.path("tls.key"),
			"ssl_ca_file=" + s.path("ca.crt"),
		}, settings...) {
			argv = append(argv, "-c", setting)
		}
		return argv
	})
	return &Postgres{s, filepath.Join(bin, "psql")}
}

// SQL runs statements as the superuser, and returns the rows, one to a line.
func (p *Postgres) SQL(t testing.TB, statements string) string {
	t.Helper()
	cmd := p.command([]string{p.psql, "-XAtq", "-v", "ON_ERROR_STOP=1", "-h", p.Dir, "-p", p.port, "-U", "postgres"})
	cmd.Stdin = strings.NewReader(statements)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("psql: %v\n%s", err, output)
	}
	return strings.TrimSpace(string(output))
}

// SetUser creates a user, or changes its password.
func (p *Postgres) SetUser(t testing.TB, user, password string) {
	t.Helper()
	verb, encryption := "CREATE", "scram-sha-256"
	if p.SQL(t, "SELECT 1 FROM pg_roles WHERE rolname = "+quote(user, "'")) != "" {
		verb = "ALTER"
	}
	if user == PostgresMD5User {
		encryption = "md5"
	}
	p.SQL(t, fmt.Sprintf("SET password_encryption = '%s'; %s USER %s PASSWORD %s",
		encryption, verb, quote(user, `"`), quote(password, "'")))
}

// StartPgBouncer starts PgBouncer in front of p, pooling by transaction, for one of p's users.
func StartPgBouncer(t testing.TB, p *Postgres, user, password string) *Server {
	t.Helper()
	return startPgBouncer(t, p, user, password, "stats_users = "+user)
}

func startPgBouncer(t testing.TB, p *Postgres, user, password, settings string) *Server {
	t.Helper()
	program := Need(t, "pgbouncer", "pgbouncer")
	s := newServer(t)
	s.write(t, "users", quote(user, `"`)+" "+quote(password, `"`)+"\n")
	s.launch(t, "process up", syscall.SIGQUIT, func() []string {
		s.TLSAddr, s.Socket = s.Addr, s.path(".s.PGSQL."+s.port)
		return []string{program, s.write(t, "pgbouncer.ini", fmt.Sprintf(`[databases]
postgres = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir = %s
pool_mode = transaction
auth_type = scram-sha-256
auth_file = users
%s
client_tls_sslmode = allow
client_tls_cert_file = tls.crt
client_tls_key_file = tls.key
`, p.port, s.port, s.Dir, settings))}
	})
	return s
}

// quote puts text between marks, and doubles those within it.
func quote(text, mark string) string {
	return mark + strings.ReplaceAll(text, mark, mark+mark) + mark
}
