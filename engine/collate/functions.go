package collate

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/duckdb/duckdb-go/v2"
)

// maxTopRows is the largest row count for which larder_top_key saves work in a chunk of 2,048 rows.
const maxTopRows = 512

// A chunk is the input of one call. The first argument is the text, and the second is a constant
// that names a table or case rules.
type chunk struct {
	*duckdb.ChunkIteratorState
	texts  duckdb.VectorView[string]
	option string
}

// text returns the first argument in row, which is valid until the call returns.
func (c chunk) text(row int) (text string, isNotNull bool) {
	text, isNotNull, _ = c.texts.GetValueBorrowed(row) // row is in range
	return text, isNotNull
}

// A function implements duckdb.ScalarFunc. It processes a chunk at a time, because a call for each
// row would cost more than the key.
type function struct {
	name       string
	result     duckdb.Type
	extraInput duckdb.Type // of a third argument
	isVolatile bool
	execute    func(chunk) error
}

var functions = []*function{
	{name: "sort_key", result: duckdb.TYPE_BLOB, execute: writeSortKeys},
	// DuckDB evaluates a function that is not volatile on a column's dictionary instead of its rows.
	{name: "top_key", result: duckdb.TYPE_BLOB, extraInput: duckdb.TYPE_INTEGER, isVolatile: true, execute: writeTopKeys},
	{name: "mysql_like", result: duckdb.TYPE_BOOLEAN, extraInput: duckdb.TYPE_VARCHAR, execute: writeLikeMatches},
	newCaseFunction(Lower), newCaseFunction(Upper), newCaseFunction(InitCap),
}

// Register adds the functions that this package's SQL calls to every session of an engine.
func Register(db *sql.DB) error {
	session, err := db.Conn(context.Background())
	if err != nil {
		return err
	}
	defer func() { _ = session.Close() }()
	for _, f := range functions {
		if err := duckdb.RegisterScalarUDF(session, "larder_"+f.name, f); err != nil {
			return fmt.Errorf("add larder_%s to the engine: %w", f.name, err)
		}
	}
	return nil
}

func (f *function) Config() duckdb.ScalarFuncConfig {
	getInfo := func(t duckdb.Type) duckdb.TypeInfo {
		info, _ := duckdb.NewTypeInfo(t) // it rejects only types with parameters
		return info
	}
	inputs := []duckdb.TypeInfo{getInfo(duckdb.TYPE_VARCHAR), getInfo(duckdb.TYPE_VARCHAR)}
	if f.extraInput != duckdb.TYPE_INVALID {
		inputs = append(inputs, getInfo(f.extraInput))
	}
	// The functions write their own NULLs, which is faster than the driver's pass over the rows.
	return duckdb.ScalarFuncConfig{InputTypeInfos: inputs, ResultTypeInfo: getInfo(f.result), Volatile: f.isVolatile, SpecialNullHandling: true}
}

func (f *function) Executor() duckdb.ScalarFuncExecutor {
	return duckdb.ScalarFuncExecutor{ChunkContextExecutor: func(_ context.Context, state *duckdb.ChunkIteratorState) (err error) {
		defer func() {
			// A panic must not unwind through DuckDB, which would terminate the process.
			if recovered := recover(); recovered != nil {
				err = fmt.Errorf("larder_%s: %v", f.name, recovered)
			}
		}()
		c := chunk{ChunkIteratorState: state}
		if c.texts, err = getTextArgument(state, 0); err != nil || c.texts.Len() == 0 {
			return err
		}
		option, err := state.GetInputChunk().GetValue(1, 0)
		if err != nil {
			return err
		}
		c.option = option.(string)
		return f.execute(c)
	}}
}

func getTextArgument(state *duckdb.ChunkIteratorState, index int) (duckdb.VectorView[string], error) {
	vector, err := state.GetInputChunk().GetVector(index)
	if err != nil {
		return duckdb.VectorView[string]{}, err
	}
	return duckdb.GetVectorView[string](vector)
}

func newCaseFunction(name CaseFunction) *function {
	return &function{name: string(name) + "_case", result: duckdb.TYPE_VARCHAR, execute: func(c chunk) error {
		appendMapped := newCaseMapper(name, CaseRules(c.option))
		return writeStrings(c, func(buffer []byte, _ int, text string) []byte { return appendMapped(buffer, text) })
	}}
}

func writeSortKeys(c chunk) error {
	table, err := loadTable(c.option)
	if err != nil {
		return err
	}
	return writeStrings(c, func(buffer []byte, _ int, text string) []byte { return table.appendKey(buffer, text) })
}

// writeTopKeys computes the key of only those rows that can be among the chunk's first rowCount. Each
// other row sorts after that many rows of this chunk, so it gets a key that sorts last.
func writeTopKeys(c chunk) error {
	table, err := loadTable(c.option)
	if err != nil {
		return err
	}
	argument, err := c.GetInputChunk().GetValue(2, 0)
	if err != nil {
		return err
	}
	rowCount, inversion, lastKey := int(argument.(int32)), uint64(0), "\xff"
	if rowCount < 0 {
		rowCount, inversion, lastKey = -rowCount, ^inversion, ""
	}
	prefixes, smallest := make([]uint64, c.texts.Len()), make([]uint64, 0, rowCount+1)
	for row := range prefixes {
		text, isNotNull := c.text(row)
		prefixes[row] = table.keyPrefix(text) ^ inversion
		if isNotNull && (len(smallest) < rowCount || prefixes[row] < smallest[rowCount-1]) {
			i, _ := slices.BinarySearch(smallest, prefixes[row])
			smallest = slices.Insert(smallest, i, prefixes[row])
			smallest = smallest[:min(len(smallest), rowCount)]
		}
	}
	return writeStrings(c, func(buffer []byte, row int, text string) []byte {
		if prefixes[row] > smallest[len(smallest)-1] {
			return append(buffer, lastKey...)
		}
		return table.appendKey(buffer, text)
	})
}

func writeLikeMatches(c chunk) error {
	table, err := loadTable(c.option)
	if err != nil {
		return err
	}
	patterns, err := getTextArgument(c.ChunkIteratorState, 2)
	if err != nil {
		return err
	}
	output, err := openOutput(c)
	if err != nil {
		return err
	}
	for row := range c.texts.Len() {
		text, hasText := c.text(row)
		pattern, hasPattern, _ := patterns.GetValueBorrowed(row) // row is in range
		if output.setValid(row, hasText && hasPattern) {
			*getElement[bool](output.data, row) = table.(*mysqlTable).matchLike(text, pattern)
		}
	}
	return nil
}
