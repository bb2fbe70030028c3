package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// ownKeys differ between hubs by design.
var ownKeys = []string{
	"url", "listen", "state_dir", "admin_socket", "metrics_listen", "log_level", "passphrase_file", "writable_paths",
}

// Digests has a hash for each key that should be the same on all hubs. Call it after LoadFiles: a file
// counts by its content and not by its path. Comments, and how the config is split into files, do not count.
func (c *Hub) Digests() map[string]string { return (*c.digests)() }

func (c *Hub) digest() map[string]string {
	shared := settingsOf(reflect.ValueOf(*c))
	for _, key := range ownKeys {
		delete(shared, key)
	}
	shared["backup_command"] = c.BackupCommand != nil // it may name the machine
	digests := make(map[string]string, len(shared))
	for key, value := range shared {
		sum := sha256.New()
		_ = json.NewEncoder(sum).Encode(value) // it is made of what TOML can hold
		digests[key] = hex.EncodeToString(sum.Sum(nil)[:8])
	}
	return digests
}

// loadedFields are where LoadFiles puts the content of a table's files.
var loadedFields = []string{"CA", "URL"}

// settingsOf returns the keys of a table.
func settingsOf(table reflect.Value) map[string]any {
	settings := map[string]any{}
	for _, field := range reflect.VisibleFields(table.Type()) {
		key := field.Tag.Get("toml")
		if key == "-" && slices.Contains(loadedFields, field.Name) {
			key = field.Name
		}
		if key == "" || key == "-" || strings.HasSuffix(key, "_file") || strings.HasSuffix(key, "_credential") {
			continue
		}
		settings[key] = settingOf(table.FieldByIndex(field.Index))
	}
	return settings
}

func settingOf(value reflect.Value) any {
	switch {
	case value.Kind() == reflect.Slice:
		list := make([]any, value.Len())
		for i := range list {
			list[i] = settingOf(value.Index(i))
		}
		return list
	case value.Kind() == reflect.Struct:
		if table := settingsOf(value); len(table) > 0 {
			return table
		}
	}
	return value.Interface()
}
