package query

// FixedRows returns Rows over in-memory values, which are in PostgreSQL's text format, with nil for
// NULL.
func FixedRows(columns []Column, values [][][]byte) *Rows {
	return &Rows{Columns: columns, rows: &fixedRows{remaining: values}, release: func() {}}
}

type fixedRows struct {
	row       [][]byte
	remaining [][][]byte
}

func (f *fixedRows) Next() bool {
	if len(f.remaining) == 0 {
		return false
	}
	f.row, f.remaining = f.remaining[0], f.remaining[1:]
	return true
}

func (f *fixedRows) Values() [][]byte { return f.row }
func (f *fixedRows) Err() error       { return nil }
func (f *fixedRows) Close()           { f.remaining = nil }
