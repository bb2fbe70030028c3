package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"postern/internal/tomlfile"
)

const rotatedChecks = `
[[check]]
name = "pg"
kind = "postgres"
address = "db1:5432"
user_secret = "app/USER"
secret = "app/PW"
from = ["db1"]

[[check]]
name = "cache"
kind = "redis"
address = "127.0.0.1:6379"
secret = "cache/PW"
from = ["db1"]

[[check]]
name = "port"
kind = "tcp"
address = "db1:1"
from = ["db1"]
`

func parseRotations(dropIn string) (*Hub, error) {
	return Parse(tomlfile.Source{Path: "/etc/hub.toml", Data: []byte(rotatedChecks)}, tomlfile.Source{Path: "/etc/hub.d/a.toml", Data: []byte(dropIn)})
}

func rotationOf(check string, lines ...string) string {
	return fmt.Sprintf("[[rotation]]\ncheck = %q\nadmin_user = 'rotator'\n%s\n", check, strings.Join(lines, "\n"))
}

func otherCheck(lines ...string) string {
	return "[[check]]\nname = 'other'\n" + strings.Join(lines, "\n") + "\n"
}

const pair = "users = ['a', 'b']"

func TestRotationDefaults(t *testing.T) {
	// The same local address on another node is another server.
	elsewhere := otherCheck("kind = 'redis'", "address = '127.0.0.1:6379'", "secret = 'other/PW'", "from = ['db2']")
	c, err := parseRotations(rotationOf("pg", pair) + rotationOf("cache", "keep_old = '0s'") + elsewhere + rotationOf("other"))
	if err != nil {
		t.Fatal(err)
	}
	pg, cache := c.Rotations[0], c.Rotations[1]
	if pg.Name != "pg" || pg.Every != 0 || time.Duration(*pg.KeepOld) != time.Hour || *cache.KeepOld != 0 {
		t.Errorf("got %+v and %+v", pg, cache)
	}
}

func TestRotationErrors(t *testing.T) {
	onDB1 := "kind = 'postgres'\naddress = 'db1:5432'\nfrom = ['db2']"
	for want, text := range map[string]string{
		`a.toml:2: rotation "nope": there is no check`: rotationOf("nope"),
		"name the check":                    "[[rotation]]\nevery = '30d'",
		"has no secret":                     rotationOf("port"),
		"set admin_user":                    "[[rotation]]\ncheck = 'cache'",
		"two must take turns":               rotationOf("pg"),
		"two different users":               rotationOf("pg", "users = ['a', 'a']"),
		"would lose its own password":       rotationOf("pg", "users = ['a', 'rotator']"),
		"needs user_secret":                 rotationOf("cache", pair),
		"replaces a key of the hub":         rotationOf("cache", "name = 'passphrase'"),
		"never the value":                   rotationOf("cache", "admin_secret = 'p4$$ word'"),
		"every is shorter than keep_old":    rotationOf("cache", "every = '10m'"),
		"window applies only":               rotationOf("cache", "window = 'Sun'"),
		`"Mo" is not a day of the week`:     rotationOf("cache", "every = '30d'", "window = 'Mo'"),
		"commands are given no admin_user":  rotationOf("cache", "commands = 'vendor'"),
		"timeout must be":                   rotationOf("cache", "timeout = '1h'"),
		"address":                           rotationOf("cache", "addresses = ['no port']"),
		"an earlier rotation has this name": rotationOf("cache") + rotationOf("pg", pair, "name = 'cache'"),
		"an earlier rotation has the secret cache/PW, at /etc/hub.d/a.toml": rotationOf("cache") + rotationOf("cache", "name = 'again'"),
		"an earlier rotation has the user b at db1:5432": rotationOf("pg", pair) +
			otherCheck(onDB1, "user_secret = 'x/USER'", "secret = 'x/PW'") + rotationOf("other", "users = ['b', 'c']"),
		"as one fixed user": rotationOf("pg", pair) + otherCheck(onDB1, "user = 'a'", "secret = 'app/PW'"),
	} {
		if _, err := parseRotations(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
