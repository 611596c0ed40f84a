package sources

import "context"

// A ForeignKeyLister is a Source that can list its foreign keys.
type ForeignKeyLister interface {
	// ListForeignKeys returns the columns of every foreign key.
	ListForeignKeys(ctx context.Context) ([]ForeignKeyColumn, error)
}

// A ForeignKeyColumn is one column of a foreign key, and the column that it references. Names are
// spelled as in the results of Tables and Describe.
type ForeignKeyColumn struct {
	Key                         string // identifies the foreign key within its table
	Schema, Table, Column       string
	ToSchema, ToTable, ToColumn string
}

// A KeyLister is a Source that can list its tables' primary keys, but cannot guarantee their
// uniqueness in a read.
type KeyLister interface {
	// PrimaryKeys returns the columns of each key, by table name.
	PrimaryKeys(ctx context.Context) (map[string][]string, error)
}
