package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	bolt "go.etcd.io/bbolt"

	"postern/internal/durable"
)

// Bucket names a table.
type Bucket string

// The tables, each written by the package that it is named for.
const (
	Meta          Bucket = "meta"
	Audit         Bucket = "audit"
	Heads         Bucket = "vault-heads"
	Versions      Bucket = "vault-versions"
	Fates         Bucket = "vault-fates"
	Origins       Bucket = "vault-origins"
	Purges        Bucket = "vault-purges"
	Dates         Bucket = "vault-dates"
	Details       Bucket = "vault-details"
	Traces        Bucket = "vault-traces"
	Exposures     Bucket = "exposure-parcels"
	Holders       Bucket = "exposure-holders"
	Nodes         Bucket = "registry-nodes"
	Invites       Bucket = "registry-invites"
	Observations  Bucket = "observations"
	Marks         Bucket = "marks"
	Sent          Bucket = "sent"
	Manifests     Bucket = "manifests"
	Received      Bucket = "received"
	Rules         Bucket = "checks-latest"
	RuleRevisions Bucket = "checks-revisions"
	CheckHistory  Bucket = "checks-history"
	Rulings       Bucket = "approvals"
	Rollouts      Bucket = "rollouts"
	RolloutNames  Bucket = "rollout-names"
	Rotations     Bucket = "rotations"
	Firing        Bucket = "alerts-firing"
	Outbox        Bucket = "alerts-outbox"
)

var buckets = []Bucket{
	Meta, Audit, Heads, Versions, Fates, Origins, Purges, Nodes, Invites, Observations, Marks, Sent, Manifests, Received,
	Rules, RuleRevisions, CheckHistory, Firing, Outbox, Rulings, Rollouts, RolloutNames, Rotations,
	Dates, Details, Traces, Exposures, Holders,
}

// Tables lists them all.
func Tables() []Bucket { return slices.Clone(buckets) }

// Tx is a transaction. What it returns is valid only until it ends.
type Tx struct {
	bolt *bolt.Tx
	// effects is nil in a View.
	effects *[]func()
	// writes is nil unless the commit goes to other hubs too.
	writes *[]Write
	// parts is nil outside a Rewrite.
	parts *[]func(Tx) error
}

// OnCommit runs effect once the transaction is durable.
func (tx Tx) OnCommit(effect func()) { *tx.effects = append(*tx.effects, effect) }

func run(effects []func()) {
	defer func() {
		if fault := recover(); fault != nil {
			crash(fault)
		}
	}()
	for _, effect := range effects {
		effect()
	}
}

// In returns a table. It is nil only for a name that this package does not list.
func (tx Tx) In(bucket Bucket) *Table {
	if rows := tx.bolt.Bucket([]byte(bucket)); rows != nil {
		return &Table{rows, bucket, nil, tx.writes}
	}
	if slices.Contains(buckets, bucket) {
		panic(missingTable("it has no table " + bucket))
	}
	return nil
}

// Size is the bytes of the database.
func (tx Tx) Size() int64 { return tx.bolt.Size() }

// PutJSON stores value.
func (tx Tx) PutJSON(bucket Bucket, key string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return tx.In(bucket).Put([]byte(key), data)
}

// GetJSON undoes PutJSON.
func (tx Tx) GetJSON(bucket Bucket, key string, into any) (found bool, err error) {
	data := tx.In(bucket).Get([]byte(key))
	if data == nil {
		return false, nil
	}
	if err := json.Unmarshal(data, into); err != nil {
		return false, Damaged(bucket, err)
	}
	return true, nil
}

// EachJSON decodes every row of a table, in the order of their keys.
func EachJSON[Row any](tx Tx, bucket Bucket, each func(key string, row *Row)) error {
	return tx.In(bucket).ForEach(func(key, data []byte) error {
		row := new(Row)
		if err := json.Unmarshal(data, row); err != nil {
			return Damaged(bucket, err)
		}
		each(string(key), row)
		return nil
	})
}

// DeleteWhere deletes the rows and nested buckets whose keys start with prefix and are doomed.
func (tx Tx) DeleteWhere(bucket Bucket, prefix string, doomed func(key string) bool) (err error) {
	table := tx.In(bucket)
	var keys [][]byte // a cursor skips rows when they are deleted under it
	cursor := table.Cursor()
	for key, _ := cursor.Seek([]byte(prefix)); key != nil && bytes.HasPrefix(key, []byte(prefix)); key, _ = cursor.Next() {
		if doomed(string(key)) {
			keys = append(keys, bytes.Clone(key))
		}
	}
	for _, key := range keys {
		if table.Bucket(key) != nil {
			err = errors.Join(err, table.DeleteBucket(key))
		} else {
			err = errors.Join(err, table.Delete(key))
		}
	}
	return err
}

// Damaged is the error for a row that does not parse.
func Damaged(bucket Bucket, cause error) error {
	return fmt.Errorf("%s is %w in its %s table (%w): restore it from a backup", File, durable.ErrDamaged, bucket, cause)
}
