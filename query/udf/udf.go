// Package udf registers in DuckDB the functions, written in Go, that translated queries need where
// no DuckDB function matches PostgreSQL's behaviour.
package udf

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/larder-cache/larder/query/pg"
)

// args are a call's arguments. None is NULL, since such a call returns NULL without running the
// function.
type args []driver.Value

func (a args) text(i int) string { return a[i].(string) }

func (a args) flag(i int) bool { return a[i].(bool) }

func (a args) integer(i int) int { return int(reflect.ValueOf(a[i]).Int()) }

func (a args) zone(i int) (*time.Location, error) { return pg.LoadZone(a.text(i)) }

func (a args) span(i int) pg.Span {
	value := a[i].(duckdb.Interval)
	return pg.Span{Months: value.Months, Days: value.Days, Micros: value.Micros}
}

func (a args) texts(i int) []*string {
	list := a[i].([]any)
	texts := make([]*string, len(list))
	for j, element := range list {
		if text, ok := element.(string); ok {
			texts[j] = &text
		}
	}
	return texts
}

// A function implements the driver's duckdb.ScalarFunc.
type function struct {
	name   string
	result duckdb.Type
	call   func(args) (any, error)
}

func (f *function) Config() duckdb.ScalarFuncConfig { return configs[f.result] }

var configs = func() map[duckdb.Type]duckdb.ScalarFuncConfig {
	info := func(t duckdb.Type) duckdb.TypeInfo {
		info, _ := duckdb.NewTypeInfo(t) // it rejects only types with parameters
		return info
	}
	texts, _ := duckdb.NewListInfo(info(duckdb.TYPE_VARCHAR))
	byResult := map[duckdb.Type]duckdb.ScalarFuncConfig{duckdb.TYPE_LIST: {VariadicTypeInfo: info(duckdb.TYPE_ANY), ResultTypeInfo: texts}}
	for _, t := range []duckdb.Type{duckdb.TYPE_VARCHAR, duckdb.TYPE_BOOLEAN, duckdb.TYPE_INTERVAL} {
		byResult[t] = duckdb.ScalarFuncConfig{VariadicTypeInfo: info(duckdb.TYPE_ANY), ResultTypeInfo: info(t)}
	}
	return byResult
}()

func (f *function) Executor() duckdb.ScalarFuncExecutor {
	return duckdb.ScalarFuncExecutor{RowExecutor: func(values []driver.Value) (result any, err error) {
		defer func() {
			// A panic must not unwind through DuckDB, which would terminate the process.
			if recovered := recover(); recovered != nil {
				err = fmt.Errorf("%s: %v", f.name, recovered)
			}
			if err != nil {
				err = errors.New(pg.EncodeError(pg.Code(err), err.Error()))
			}
		}()
		return f.call(values)
	}}
}

func newUDF[T any](name string, result duckdb.Type, call func(args) (T, error), convert func(T) any) *function {
	return &function{"larder_" + name, result, func(a args) (any, error) {
		value, err := call(a)
		return convert(value), err
	}}
}

func textUDF(name string, call func(args) (string, error)) *function {
	limited := func(a args) (string, error) {
		result, err := call(a)
		if err != nil {
			return "", err
		}
		return result, checkResultSize(result, a)
	}
	return newUDF(name, duckdb.TYPE_VARCHAR, limited, func(value string) any { return value })
}

// nullableTextUDF defines a function that returns text, or NULL for nil.
func nullableTextUDF(name string, call func(args) (*string, error)) *function {
	return newUDF(name, duckdb.TYPE_VARCHAR, call, orNull)
}

func orNull(value *string) any {
	if value == nil {
		return nil
	}
	return *value
}

func boolUDF(name string, call func(args) (bool, error)) *function {
	return newUDF(name, duckdb.TYPE_BOOLEAN, call, func(value bool) any { return value })
}

func intervalUDF(name string, call func(args) (pg.Span, error)) *function {
	return newUDF(name, duckdb.TYPE_INTERVAL, call, func(s pg.Span) any { return duckdb.Interval{Months: s.Months, Days: s.Days, Micros: s.Micros} })
}

// listUDF defines a function that returns an array of text, or NULL for nil.
func listUDF(name string, call func(args) ([]*string, error)) *function {
	return newUDF(name, duckdb.TYPE_LIST, call, func(elements []*string) any {
		if elements == nil {
			return nil
		}
		values := make([]any, len(elements))
		for i, element := range elements {
			values[i] = orNull(element)
		}
		return values
	})
}

func toPointers(texts []string) []*string {
	list := make([]*string, len(texts))
	for i := range texts {
		list[i] = &texts[i]
	}
	return list
}

// Register adds the functions to every session of an engine.
func Register(db *sql.DB) error {
	session, err := db.Conn(context.Background())
	if err != nil {
		return err
	}
	defer func() { _ = session.Close() }()
	for _, group := range [][]*function{valueFunctions, stringFunctions, regexFunctions, jsonFunctions, timeFunctions, formatFunctions} {
		for _, f := range group {
			if err := duckdb.RegisterScalarUDF(session, f.name, f); err != nil {
				return fmt.Errorf("add %s to the engine: %w", f.name, err)
			}
		}
	}
	return duckdb.RegisterScalarUDF(session, pollFunction, &poller{db})
}
