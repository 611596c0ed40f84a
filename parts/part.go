package parts

import "slices"

// A Part is an immutable Parquet file. Its footer holds its column bounds, which also identify its
// partition.
type Part struct {
	Path  string `json:"path"` // an absolute path or a bucket URL
	Rows  int64  `json:"rows"`
	Bytes int64  `json:"bytes"`

	// Digest is the sum of the rows' hashes, so it does not depend on their order
	// or on how they are spread over parts. Zero means unknown. Only digests
	// of one kind of writer and one schema can be compared.
	Digest uint64 `json:"digest,omitempty"`
}

// A Target specifies where and how to write parts. Each part gets a new random name, so a writer
// that was presumed dead overwrites nothing.
type Target struct {
	Dir    string `json:"dir"` // an absolute path or a bucket URL
	Schema Schema `json:"schema"`

	// FieldIDs, one for each column, are written for formats that match by them.
	FieldIDs []int `json:"field_ids,omitempty"`
	// Final parts become the table's data files: they are synced, compressed and contain nothing
	// that other engines would misread, such as an infinite date.
	Final bool `json:"final,omitempty"`

	// TextUUIDs stores UUIDs as text, for formats that have no such type.
	TextUUIDs bool `json:"text_uuids,omitempty"`

	// NoDigest lets a writer omit the digests, where computing them would take an extra pass.
	NoDigest bool `json:"-"`

	// OnRowsWritten, if set, is called with the row count of each batch.
	OnRowsWritten func(rows int64) `json:"-"`
}

// StoredSchema returns the columns with the types that they have in the files.
func (t Target) StoredSchema() Schema {
	stored := slices.Clone(t.Schema)
	for i := range stored {
		if t.TextUUIDs && stored[i].Type.Kind == UUID {
			stored[i].Type.Kind = Text
		}
	}
	return stored
}

// CountRows returns the total row count of the parts.
func CountRows(list []Part) int64 {
	var rows int64
	for _, part := range list {
		rows += part.Rows
	}
	return rows
}

// Digest returns the sum of the parts' digests, or false if one is unknown.
func Digest(list []Part) (uint64, bool) {
	var sum uint64
	for _, part := range list {
		if part.Digest == 0 && part.Rows > 0 {
			return 0, false
		}
		sum += part.Digest
	}
	return sum, true
}
