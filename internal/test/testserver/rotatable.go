package testserver

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/gomodule/redigo/redis"
	"github.com/jackc/pgx/v5/pgconn"
)

// The logins that a Rotatable starts with.
const (
	AdminUser     = "rotator"
	AdminPassword = "admin-Vq7xK2mWp9sLd4Tz"
	FirstPassword = "first-Hn3bR8cYe6uJf5Gw"
)

// What the admin user is given, and no more. docs/rotation-servers.md has the same words.
const (
	PostgresPrivileges     = "CREATE ROLE rotator LOGIN CREATEROLE;"
	PostgresAdminOption    = "GRANT app_a, app_b TO rotator WITH ADMIN TRUE, INHERIT FALSE, SET FALSE;"
	MySQLPrivileges        = "GRANT CREATE USER ON *.* TO rotator;\nGRANT SELECT ON mysql.user TO rotator;"
	RedisPrivileges        = "-@all +acl|getuser +acl|setuser +acl|save"
	RedisRewritePrivileges = RedisPrivileges + " +config|rewrite"
)

// Rotatable is a server with an application's user, and an admin user who may rotate its password.
// From then on it logs every statement.
type Rotatable struct {
	*Server
	// Kind, Address and Database are for a check. The address may be a pooler's.
	Kind, Address, Database string
	// Users are one or two. The first has FirstPassword.
	Users []string
	// One of these is set.
	Postgres *Postgres
	MySQL    *MySQL
	Redis    *Redis

	pooler *Server
}

// Rotatables starts each kind of server, by name.
var Rotatables = map[string]func(testing.TB) *Rotatable{
	"postgres": rotatablePostgres, "pgbouncer": rotatablePgBouncer,
	"mariadb": rotatableMariaDB, "mysql": rotatableMySQL,
	"redis": rotatableRedis, "valkey": rotatableValkey,
}

func rotatablePostgres(t testing.TB) *Rotatable {
	t.Helper()
	p := StartPostgres(t)
	p.SQL(t, PostgresPrivileges+"CREATE ROLE app_a LOGIN; CREATE ROLE app_b LOGIN;")
	if p.SQL(t, "SELECT current_setting('server_version_num')::int >= 160000") == "t" {
		p.SQL(t, PostgresAdminOption)
	}
	p.SetUser(t, AdminUser, AdminPassword)
	p.SetUser(t, "app_a", FirstPassword)
	p.SQL(t, "ALTER SYSTEM SET log_statement = 'all'; SELECT pg_reload_conf();")
	return &Rotatable{Server: p.Server, Kind: "postgres", Address: p.Addr, Database: "postgres", Users: []string{"app_a", "app_b"}, Postgres: p}
}

func rotatablePgBouncer(t testing.TB) *Rotatable {
	t.Helper()
	r := rotatablePostgres(t)
	r.Postgres.SQL(t, `CREATE ROLE pooler LOGIN PASSWORD 'pooler';
		CREATE FUNCTION public.pooler_auth(name) RETURNS TABLE (usename name, passwd text) LANGUAGE sql SECURITY DEFINER
			AS 'SELECT usename, passwd FROM pg_catalog.pg_shadow WHERE usename = $1';`)
	r.pooler = startPgBouncer(t, r.Postgres, "pooler", "pooler", "auth_user = pooler\nauth_query = SELECT * FROM public.pooler_auth($1)")
	r.Address = r.pooler.Addr
	return r
}

// durably undoes the option with which other tests spare the disk.
func durably(s *Server) []string {
	return append(onLoopback(s), "--innodb-flush-log-at-trx-commit=1", "--general-log-file="+s.path("statements"))
}

func rotatableMariaDB(t testing.TB) *Rotatable {
	t.Helper()
	m := startMariaDB(t, durably)
	m.SQL(t, "CREATE USER app_b IDENTIFIED VIA mysql_native_password USING 'invalid'")
	return m.rotatable(t, "app_a", "app_b")
}

func rotatableMySQL(t testing.TB) *Rotatable {
	t.Helper()
	// --log-raw keeps the server from hiding passwords in its log.
	return startMySQL(t, func(s *Server) []string { return append(durably(s), "--log-raw") }).rotatable(t, "app")
}

func (m *MySQL) rotatable(t testing.TB, users ...string) *Rotatable {
	t.Helper()
	m.SetUser(t, AdminUser, AdminPassword)
	m.SetUser(t, users[0], FirstPassword)
	m.SQL(t, MySQLPrivileges+"SET GLOBAL general_log = 1")
	m.argv = append(m.argv, "--general-log")
	return &Rotatable{Server: m.Server, Kind: "mysql", Address: m.Addr, Users: users, MySQL: m}
}

// rotatableRedis keeps its users in its config file, as a new installation does.
func rotatableRedis(t testing.TB) *Rotatable {
	t.Helper()
	r := StartRedis(t, "").rotatable(t, RedisRewritePrivileges)
	r.Redis.Do(t, "CONFIG", "REWRITE")
	return r
}

// rotatableValkey keeps them in an ACL file.
func rotatableValkey(t testing.TB) *Rotatable {
	t.Helper()
	server := StartValkey(t, "")
	server.argv = append(server.argv, "--aclfile", server.write(t, "users.acl", ""))
	server.Restart(t)
	r := server.rotatable(t, RedisPrivileges)
	server.Do(t, "ACL", "SAVE")
	return r
}

func (r *Redis) rotatable(t testing.TB, privileges string) *Rotatable {
	t.Helper()
	r.Do(t, "ACL", redis.Args{"SETUSER", AdminUser, "on", ">" + AdminPassword}.AddFlat(strings.Fields(privileges))...)
	r.Do(t, "ACL", "SETUSER", "app", "on", ">"+FirstPassword, "~*", "+@read", "+ping")
	r.Do(t, "CONFIG", "SET", "loglevel", "debug", "slowlog-log-slower-than", 0, "slowlog-max-len", 200_000)
	r.argv = append(r.argv, "--loglevel", "debug", "--slowlog-log-slower-than", "0", "--slowlog-max-len", "200000")
	return &Rotatable{Server: r.Server, Kind: "redis", Address: r.Addr, Users: []string{"app"}, Redis: r}
}

// Restart is Server.Restart, after which Do works again if the default user has no password.
func (r *Redis) Restart(t testing.TB) {
	t.Helper()
	r.Server.Restart(t)
	admin, err := redis.Dial("unix", r.Socket)
	must(t, err)
	t.Cleanup(func() { _ = admin.Close() })
	r.admin = admin
}

// Kill ends the server with no chance to save anything.
func (r *Rotatable) Kill() {
	if r.Postgres != nil {
		_ = r.process.Signal(syscall.SIGQUIT) // after SIGKILL its children would hold the data
	}
	r.Stop()
}

// Restart kills the server and starts it again, and then its pooler.
func (r *Rotatable) Restart(t testing.TB) {
	t.Helper()
	r.Kill()
	if r.Redis != nil {
		r.Redis.Restart(t)
	} else {
		r.Server.Restart(t)
	}
	if r.pooler != nil {
		r.pooler.Restart(t) // or it would wait 15 s before it tries the server again
	}
}

// Logs is all that the server has logged since its first start, with every statement.
func (r *Rotatable) Logs(t testing.TB) []byte {
	t.Helper()
	logs := slices.Concat(r.earlierLogs, r.Log(t))
	switch {
	case r.pooler != nil:
		return slices.Concat(logs, r.pooler.earlierLogs, r.pooler.Log(t))
	case r.MySQL != nil:
		statements, err := os.ReadFile(r.path("statements"))
		must(t, err)
		return append(logs, statements...)
	case r.Redis != nil:
		return fmt.Appendf(logs, "%s", r.Redis.Do(t, "SLOWLOG", "GET", -1))
	}
	return logs
}

// LogIn does as an application would, with the server's usual driver, and asks one question.
func (r *Rotatable) LogIn(user, password string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	switch r.Kind {
	case "postgres":
		host, port, _ := net.SplitHostPort(r.Address)
		config, err := pgconn.ParseConfig("sslmode=disable host=" + host + " port=" + port)
		if err != nil {
			return err
		}
		config.User, config.Password, config.Database = user, password, r.Database
		conn, err := pgconn.ConnectConfig(ctx, config)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close(ctx) }()
		return conn.Exec(ctx, "SELECT 1").Close()
	case "mysql":
		config := mysql.NewConfig()
		config.User, config.Passwd, config.Net, config.Addr, config.Logger = user, password, "tcp", r.Address, &mysql.NopLogger{}
		connector, err := mysql.NewConnector(config)
		if err != nil {
			return err
		}
		conn, err := connector.Connect(ctx)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	conn, err := redis.DialContext(ctx, "tcp", r.Address, redis.DialUsername(user), redis.DialPassword(password))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_, err = conn.Do("PING")
	return err
}

// WrongPassword is whether an error of LogIn is the server's refusal of the password.
func WrongPassword(err error) bool {
	return err != nil && slices.ContainsFunc([]string{"authentication failed", "Error 1045", "WRONGPASS"}, func(text string) bool {
		return strings.Contains(err.Error(), text)
	})
}
