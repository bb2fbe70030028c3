package importer

import (
	"bytes"
	"errors"

	"go.yaml.in/yaml/v3"

	"postern/internal/envfile"
	"postern/internal/secret"
)

var errEncrypted = errors.New("this file is still encrypted by sops; import what `sops -d` prints")

// parseSopsEnv reads an env file as `sops exec-env` would: like Docker, quotes
// and all, except that \n is a line break.
func parseSopsEnv(text []byte) (secret.Set, error) {
	values, err := envfile.ParseAs(envfile.Docker, text)
	for key, value := range values {
		values[key] = secret.New(bytes.ReplaceAll(value.Expose(), []byte(`\n`), []byte("\n")))
		value.Clear()
	}
	return values, err
}

// unwrap returns the mapping of secrets in a document, without whatever the
// tool that printed it has put round them.
func unwrap(root *yaml.Node) (*yaml.Node, error) {
	switch mac := field(field(root, "sops"), "mac"); {
	case mac != nil:
		return nil, atLine(mac.Line, errEncrypted)
	case root.Kind == yaml.SequenceNode:
		return unwrapInfisical(root)
	case has(root, "request_id", "lease_duration", "data"):
		return unwrapVault(field(root, "data"))
	case root.Kind != yaml.MappingNode:
		return nil, atLine(root.Line, errors.New("expected names with their values, not a single value"))
	default:
		return root, nil
	}
}

// unwrapVault takes the data of a response from Vault or OpenBao. Version 2 of
// the KV engine nests it once more, beside the metadata.
func unwrapVault(data *yaml.Node) (*yaml.Node, error) {
	if has(data, "data") && has(field(data, "metadata"), "version", "created_time") {
		data = field(data, "data")
	}
	if data.Kind != yaml.MappingNode {
		return nil, atLine(data.Line, errors.New("the response from Vault holds no data; this version may be deleted"))
	}
	return data, nil
}

const itemKey, itemValue = "key", "value"

// unwrapInfisical takes a list of objects, each with a key and a value among other fields.
func unwrapInfisical(list *yaml.Node) (*yaml.Node, error) {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, item := range list.Content {
		if !has(item, itemKey, itemValue) {
			return nil, atLine(item.Line, errors.New(`each item of a list at the top needs a "key" and a "value"`))
		}
		mapping.Content = append(mapping.Content, field(item, itemKey), field(item, itemValue))
	}
	return mapping, nil
}

// field returns the value of key, or nil if node is not a mapping that has it.
func field(node *yaml.Node, key string) *yaml.Node {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	for i := 0; i < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return node.Content[i+1]
		}
	}
	return nil
}

func has(node *yaml.Node, keys ...string) bool {
	for _, key := range keys {
		if field(node, key) == nil {
			return false
		}
	}
	return true
}
