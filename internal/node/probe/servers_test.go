package probe

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"postern/internal/secret"
	"postern/internal/test/testserver"
	"postern/internal/wire"
)

// proveLogin holds for every real server, over TCP, its socket and TLS.
func proveLogin(t *testing.T, kind wire.ProbeKind, s *testserver.Server, user string) {
	t.Helper()
	plain := rule(kind, s.Addr)
	for i, p := range []wire.Probe{plain, rule(kind, s.Socket), withTLS(plain, s.TLSAddr, s.CA)} {
		t.Run([]string{"tcp", "socket", "tls"}[i], func(t *testing.T) {
			got := try(t, p, login(user, password))
			expect(t, got, wire.Up, "")
			left := time.Until(got.CertExpiry.Time()).Round(24 * time.Hour)
			if p.CA != "" && left != testserver.CertificateLife || p.CA == "" && got.CertExpiry != 0 {
				t.Errorf("the certificate expires at %v", got.CertExpiry.Time())
			}
			expect(t, try(t, p, login(user, password+"x")), wire.Rejected, "refused")
			expect(t, try(t, p, login(user, "")), wire.Rejected, "")
		})
	}
	stranger := testserver.NewCertificate(t, time.Now().Add(time.Hour))
	expect(t, try(t, withTLS(plain, s.TLSAddr, stranger.CA), login(user, password)), wire.Down, "not trusted")

	expect(t, tryRemote(t, rule(kind, s.TLSAddr), login(user, password)), wire.Unmeasured, "")
	expect(t, tryRemote(t, withTLS(plain, s.TLSAddr, s.CA), login(user, password)), wire.Up, "")
	plain.TLS = wire.TLSOff
	expect(t, tryRemote(t, plain, login(user, password)), wire.Up, "")
}

func proveStop(t *testing.T, kind wire.ProbeKind, s *testserver.Server) {
	t.Helper()
	s.Stop()
	expect(t, try(t, rule(kind, s.Addr), login("app", password)), wire.Down, "connection refused")
	expect(t, try(t, rule(kind, s.Socket), login("app", password)), wire.Down, "")
}

func inDatabase(p wire.Probe, database string) wire.Probe {
	p.Database = database
	return p
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	s := testserver.StartPostgres(t)
	p := inDatabase(rule(wire.Postgres, s.Addr), "postgres")
	for _, user := range []string{"app", testserver.PostgresMD5User, testserver.PostgresCleartextUser, testserver.PostgresTrustedUser} {
		s.SetUser(t, user, password)
	}
	s.SQL(t, "CREATE DATABASE app; CREATE DATABASE closed; REVOKE CONNECT ON DATABASE closed FROM PUBLIC;")
	proveLogin(t, wire.Postgres, s.Server, "app")

	t.Run("md5", func(t *testing.T) {
		expect(t, try(t, p, login(testserver.PostgresMD5User, password)), wire.Up, "")
		expect(t, try(t, p, login(testserver.PostgresMD5User, "wrong")), wire.Rejected, "28P01")
	})
	t.Run("cleartext only inside TLS", func(t *testing.T) {
		c := login(testserver.PostgresCleartextUser, password)
		expect(t, try(t, p, c), wire.Unmeasured, "cleartext")
		expect(t, try(t, withTLS(p, s.Addr, s.CA), c), wire.Up, "")
	})
	t.Run("trust", func(t *testing.T) {
		expect(t, try(t, p, login(testserver.PostgresTrustedUser, "wrong")), wire.Up, "did not ask")
		expect(t, try(t, rule(wire.Postgres, s.Socket), Credential{}), wire.Up, "")
	})
	t.Run("client certificate", func(t *testing.T) {
		s.SetUser(t, testserver.PostgresCertificateUser, password)
		p, c := withTLS(p, s.Addr, s.CA), login(testserver.PostgresCertificateUser, "")
		stranger := testserver.NewCertificate(t, time.Now().Add(time.Hour))
		expect(t, try(t, p, withCertificate(c, s.Certificate.Leaf, s.Certificate.Key)), wire.Up, "")
		expect(t, try(t, p, withCertificate(c, stranger.Leaf, stranger.Key)), wire.Rejected, "client certificate")
		expect(t, try(t, p, c), wire.Unmeasured, wire.NoClientCertificate)
	})
	t.Run("refusals", func(t *testing.T) {
		expect(t, try(t, inDatabase(p, "closed"), login("app", password)), wire.Rejected, "42501")
		expect(t, try(t, inDatabase(p, "absent"), login("app", password)), wire.Down, "3D000")
		s.SQL(t, "ALTER DATABASE app CONNECTION LIMIT 0")
		expect(t, try(t, inDatabase(p, "app"), login("app", password)), wire.Down, "too many")
	})
	t.Run("pgbouncer", func(t *testing.T) {
		s.SetUser(t, "postgres", password) // the pooler's one database has this name
		bouncer := testserver.StartPgBouncer(t, s, "postgres", password)
		proveLogin(t, wire.Postgres, bouncer, "postgres")
		p := rule(wire.Postgres, bouncer.Addr)
		expect(t, try(t, inDatabase(p, "postgres"), login("stranger", password)), wire.Rejected, "")
		expect(t, try(t, inDatabase(p, "absent"), login("postgres", password)), wire.Down, "does not exist")
		expect(t, try(t, inDatabase(p, "pgbouncer"), login("postgres", password)), wire.Up, "")
		expect(t, try(t, inDatabase(p, "pgbouncer"), login("postgres", "wrong")), wire.Rejected, "")
		proveStop(t, wire.Postgres, bouncer)
	})
	t.Run("changed password", func(t *testing.T) {
		for _, next := range []string{"µ-º-ﬁ-Ａ", "e\u0301\u00a0x", "µ🔑", "µ\tx"} {
			for _, user := range []string{"app", testserver.PostgresMD5User} {
				s.SetUser(t, user, next)
				expect(t, try(t, p, login(user, password)), wire.Rejected, "")
				expect(t, try(t, p, login(user, next)), wire.Up, "")
			}
		}
	})
	t.Run("SASLprep", func(t *testing.T) { proveSASLprep(t, s, p) })
	t.Run("socket directory", func(t *testing.T) {
		if err := os.Symlink(s.Socket, filepath.Join(s.Dir, ".s.PGSQL.5432")); err != nil {
			t.Fatal(err)
		}
		expect(t, try(t, rule(wire.Postgres, s.Dir), Credential{}), wire.Up, "")
		expect(t, Run(t.Context(), rule(wire.Postgres, s.Socket), Credential{}, allowing(t, s.Dir)), wire.Up, "")
	})
	t.Run("no TLS", func(t *testing.T) {
		p := withTLS(p, s.Socket, s.CA) // PostgreSQL never offers it on a socket
		p.ServerName = testserver.CertificateName
		expect(t, try(t, p, login("app", password)), wire.Down, "does not offer TLS")
	})
	proveStop(t, wire.Postgres, s.Server)
}

func TestMySQL(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *testserver.MySQL{"mariadb": testserver.StartMariaDB, "mysql": testserver.StartMySQL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t)
			p, c := rule(wire.MySQL, s.Addr), login("app", password)
			s.SetUser(t, "app", password)
			proveLogin(t, wire.MySQL, s.Server, "app")

			for _, p := range []wire.Probe{p, rule(wire.MySQL, s.Socket), withTLS(p, s.Addr, s.CA)} {
				s.SQL(t, "FLUSH PRIVILEGES") // empties caching_sha2_password's cache
				expect(t, try(t, p, c), wire.Up, "")
				expect(t, try(t, p, c), wire.Up, "")
				proveGate(t, p, c)
			}

			proveInspection(t, s, name)

			s.SQL(t, "CREATE DATABASE shared; CREATE DATABASE closed; GRANT SELECT ON shared.* TO app; GRANT SELECT ON absent.* TO app")
			expect(t, try(t, inDatabase(p, "shared"), c), wire.Up, "")
			expect(t, try(t, inDatabase(p, "closed"), c), wire.Rejected, "1044")
			expect(t, try(t, inDatabase(p, "absent"), c), wire.Down, "1049")
			s.SQL(t, "ALTER USER app ACCOUNT LOCK")
			expect(t, try(t, p, c), wire.Rejected, "locked")
			s.SQL(t, "ALTER USER app ACCOUNT UNLOCK; ALTER USER app PASSWORD EXPIRE")
			expect(t, try(t, p, c), wire.Rejected, "expired")
			s.SetUser(t, "app", "next")
			expect(t, try(t, p, c), wire.Rejected, "1045")
			expect(t, try(t, p, login("app", "next")), wire.Up, "")
			if long := strings.Repeat("x", 250); name == "mysql" {
				s.SetUser(t, "app", long)
				expect(t, try(t, p, login("app", long)), wire.Unmeasured, `set tls = "on"`)
				expect(t, try(t, withTLS(p, s.Addr, s.CA), login("app", long)), wire.Up, "")
			}
			proveStop(t, wire.MySQL, s.Server)
		})
	}
}

// proveInspection has an account that the socket lets in, whatever password it gives.
func proveInspection(t *testing.T, s *testserver.MySQL, server string) {
	t.Helper()
	self := sure(user.Current()).Username
	account := "'" + self + "'@'localhost'"
	bySocket := "CREATE USER IF NOT EXISTS %[1]s; ALTER USER %[1]s IDENTIFIED VIA mysql_native_password USING PASSWORD('x') OR unix_socket"
	if server == "mysql" {
		bySocket = "INSTALL PLUGIN auth_socket SONAME 'auth_socket.so'; " +
			"CREATE USER IF NOT EXISTS %[1]s; ALTER USER %[1]s IDENTIFIED WITH auth_socket"
	}
	s.SQL(t, fmt.Sprintf(bySocket, account))
	for _, address := range []string{s.Addr, s.Socket} {
		p := rule(wire.MySQL, address)
		p.Inspect = true
		expect(t, try(t, p, login("app", password)), wire.Up, "")
		if address == s.Socket {
			expect(t, try(t, p, login(self, "anything")), wire.Up, "may not have used the password")
			expect(t, try(t, rule(wire.MySQL, address), login(self, "")), wire.Up, "")
		}
	}
}

var redisServers = map[string]func(testing.TB, string) *testserver.Redis{"redis": testserver.StartRedis, "valkey": testserver.StartValkey}

func TestRedis(t *testing.T) {
	t.Parallel()
	for name, start := range redisServers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, password)
			p, c := rule(wire.Redis, s.Addr), login("", password)
			s.Do(t, "ACL", "SETUSER", "app", "on", ">"+password, "+ping")
			proveLogin(t, wire.Redis, s.Server, "app")

			expect(t, try(t, p, Credential{}), wire.Rejected, "has none")
			expect(t, try(t, inDatabase(p, "3"), c), wire.Up, "")
			expect(t, try(t, inDatabase(p, "99"), c), wire.Down, "does not exist")
			logged := len(s.Log(t))
			expect(t, try(t, p, c), wire.Up, "")
			expect(t, try(t, withTLS(p, s.TLSAddr, s.CA), c), wire.Up, "")
			s.Do(t, "ACL", "SETUSER", "app", "-ping")
			if noise := s.Log(t)[logged:]; len(noise) > 0 {
				t.Errorf("a good check made the server log %s", noise)
			}
			expect(t, try(t, p, login("app", password)), wire.Rejected, "may not run")

			s.SetPassword(t, "line\r\nbreak")
			expect(t, try(t, p, c), wire.Rejected, "refused")
			s.SetPassword(t, "")
			expect(t, try(t, p, c), wire.Rejected, "no password set")
			expect(t, try(t, p, Credential{}), wire.Up, "")
			s.Do(t, "CONFIG", "SET", "maxclients", 1)
			expect(t, try(t, p, Credential{}), wire.Down, "")
			proveStop(t, wire.Redis, s.Server)
		})
	}
}

func TestRedisThatIsLoadingIsDown(t *testing.T) {
	t.Parallel()
	for name, start := range redisServers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, password)
			expect(t, try(t, rule(wire.Redis, s.Addr), login("", password)), wire.Up, "")
			s.LoadSlowly(t)
			expect(t, try(t, rule(wire.Redis, s.Addr), login("", password)), wire.Down, "loading")
			expect(t, try(t, rule(wire.Redis, s.Addr), login("", "wrong")), wire.Rejected, "refused")
		})
	}
}

func TestNginx(t *testing.T) {
	t.Parallel()
	const token = `t@:/?#% 'ö`
	s := testserver.StartNginx(t, "app", password, `
		location /bearer { if ($http_authorization != "Bearer `+token+`") { return 401; } return 204; }
		location /header { if ($http_x_key != "`+token+`") { return 403; } return 204; }
		location /broken { return 503; }
		location /headers { return 200 "$host $http_accept $http_x_tenant_key"; }
		location /client { if ($ssl_client_verify != SUCCESS) { return 403; } return 204; }
		ssl_verify_client optional;
		ssl_client_certificate ca.crt;`)
	proveLogin(t, wire.HTTP, s, "app")

	at := func(path string) wire.Probe {
		return wire.Probe{Kind: wire.HTTP, URL: "http://" + strings.Replace(s.Addr, "127.0.0.1", "localhost", 1) + path, TimeoutMS: patience}
	}
	get := func(p wire.Probe, c Credential) wire.Outcome { return Run(t.Context(), p, c, allowing(t, "localhost")) }
	page, header, broken := at("/"), at("/header"), at("/broken")
	header.Auth, header.Header = wire.AuthHeader, "X-Key"
	for _, p := range []wire.Probe{at("/bearer"), header} {
		expect(t, get(p, login("", token)), wire.Up, "")
		expect(t, get(p, login("", "wrong")), wire.Rejected, "status 40")
	}
	page.ExpectBody = testserver.NginxPage
	expect(t, get(page, login("app", password)), wire.Up, "")
	page.ExpectBody = "something else"
	expect(t, get(page, login("app", password)), wire.Down, "lacks")
	expect(t, get(broken, Credential{}), wire.Down, "status 503")
	broken.ExpectStatus, page.ExpectStatus = []int{503}, []int{204}
	expect(t, get(broken, Credential{}), wire.Up, "")
	expect(t, get(page, login("app", password)), wire.Down, "status 200")

	headers := at("/headers")
	headers.Headers = map[string]string{"host": "shop.test", "Accept": "application/json"}
	headers.ExpectBody = "shop.test application/json sesame"
	expect(t, get(headers, Credential{Headers: secret.Set{"X-Tenant-Key": secret.New([]byte("sesame"))}}), wire.Up, "")
	expect(t, get(headers, Credential{Headers: secret.Set{"X-Tenant-Key": secret.New([]byte("a\r\nB: c"))}}), wire.Unmeasured, "line break")

	client, stranger := withTLS(at("/client"), s.TLSAddr, s.CA), testserver.NewCertificate(t, time.Now().Add(time.Hour))
	expect(t, get(client, withCertificate(Credential{}, s.Certificate.Leaf, s.Certificate.Key)), wire.Up, "")
	expect(t, get(client, withCertificate(Credential{}, stranger.Leaf, stranger.Key)), wire.Rejected, "client certificate")
	expect(t, get(client, Credential{}), wire.Rejected, "status 403")

	tcp := rule(wire.TCP, s.Addr)
	expect(t, try(t, tcp, Credential{}), wire.Up, "")
	expect(t, tryRemote(t, tcp, login("", "unused")), wire.Up, "")
	expect(t, try(t, withTLS(tcp, s.TLSAddr, s.CA), Credential{}), wire.Up, "")
	expect(t, try(t, withTLS(tcp, s.Addr, s.CA), Credential{}), wire.Down, "does not offer TLS")
	proveStop(t, wire.HTTP, s)
	proveStop(t, wire.TCP, s)
}
