package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
)

// rowsPerFlush is how many rows of a table are aligned with each other.
const rowsPerFlush = 10_000

var numberTypes = []string{"smallint", "integer", "bigint", "numeric", "real", "double precision"}

type tableRows struct {
	table
	out io.Writer
}

func (t *tableRows) Begin(names, types []string) error {
	for i, name := range names {
		t.columns = append(t.columns, column{name, slices.Contains(numberTypes, types[i])})
	}
	return nil
}

func (t *tableRows) Row(values []*string) error {
	row := make([]string, len(values))
	for i, value := range values {
		if row[i] = "NULL"; value != nil {
			row[i] = *value
		}
	}
	if t.rows = append(t.rows, row); len(t.rows) < rowsPerFlush {
		return nil
	}
	return t.flush(t.out)
}

func (t *tableRows) End() error { return t.flush(t.out) }

// csvRows writes CSV as PostgreSQL's COPY does: NULL is an empty field and an empty string is "",
// which encoding/csv cannot distinguish.
type csvRows struct{ out *bufio.Writer }

func (c csvRows) Begin(names, _ []string) error {
	header := make([]*string, len(names))
	for i := range names {
		header[i] = &names[i]
	}
	return c.Row(header)
}

func (c csvRows) Row(values []*string) error {
	line := c.out.AvailableBuffer()
	for i, value := range values {
		if i > 0 {
			line = append(line, ',')
		}
		switch {
		case value == nil:
		case *value == "" || strings.ContainsAny(*value, ",\"\r\n") || *value == `\.` && len(values) == 1:
			line = append(line, `"`+strings.ReplaceAll(*value, `"`, `""`)+`"`...)
		default:
			line = append(line, *value...)
		}
	}
	_, err := c.out.Write(append(line, '\n'))
	return err
}

func (csvRows) End() error { return nil }

// jsonRows writes the same object as the response of POST /v1/sql.
type jsonRows struct {
	out       io.Writer
	separator string
}

func (j *jsonRows) Begin(names, types []string) error {
	header, err := json.Marshal(map[string][]string{"columns": names, "types": types})
	if err == nil {
		_, err = fmt.Fprintf(j.out, `%s,"rows":[`, header[:len(header)-1])
	}
	return err
}

func (j *jsonRows) Row(row json.RawMessage) error {
	_, err := fmt.Fprintf(j.out, "%s\n%s", j.separator, row)
	j.separator = ","
	return err
}

func (j *jsonRows) End() error {
	_, err := io.WriteString(j.out, "]}\n")
	return err
}
