package files_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/sources"
)

func TestQuotedEmptyFieldIsEmptyText(t *testing.T) {
	const text = "n,a,b\n1,\"\",\n\"\",\"n/a\",x\n\"\",\"\",\"\"\n"
	for name, text := range map[string]string{
		"plain": text, "padded": strings.ReplaceAll(text, ",", ", "), "normalized": strings.Replace(text, "\n", "\r\n", 1),
	} {
		source := newDirSource(t, "t.csv", text)
		assert.Equal(t, []string{"n bigint|a text|b text", "1||∅", "∅|∅|x"}, readLines(t, source, tableQuery("t", options{Nulls: []string{"n/a"}})), name)
		assert.Equal(t, []string{"n bigint|a text|b text", "1|∅|∅", "∅|n/a|x"}, readLines(t, source, tableQuery("t", options{Nulls: []string{""}})), name)
	}
	for _, lineEnding := range []string{"\n", "\r\n"} {
		source := newDirSource(t, "t.csv", "a"+lineEnding+"x\n\"\"\n\nn/a\n")
		assert.Equal(t, []string{"a text", "", "x", "∅"}, readLines(t, source, tableQuery("t", options{Nulls: []string{"n/a"}})))
	}
}

func TestRowOfTotalsIsRejectedUntilAnOptionClassifiesIt(t *testing.T) {
	const rows = "item;qty;amount\na;5;10,25\nb;4;1.020,00\nc;3;1,50\n"
	expected := []string{"item text|qty bigint|amount decimal(18,2)", "a|5|10.25", "b|4|1020.00", "c|3|1.50"}
	for _, last := range []string{
		"Total;12;1.031,75", `"TOTAL:";"12";"1031,75 €"`, "Total (3 items);12;343,92", "Sales total;7;1031,76", ";Summe;1031,75", ";12;1031,75", "Total;;99",
	} {
		source := newDirSource(t, "t.csv", rows+last+"\n;;\n")
		assert.Contains(t, requirePermanentError(t, source, tableQuery("t", options{})), "t.csv:5: looks like a row of totals", last)
		assert.Equal(t, expected, readLines(t, source, tableQuery("t", options{Totals: new(true)})), last)
		assert.Len(t, readLines(t, source, tableQuery("t", options{Totals: new(false)})), 5, last)
	}
	for _, last := range []string{"Total;11;2,50", "Total Energies;;2,50", ";12;2,50", "d;12;1031,75"} {
		assert.Len(t, readLines(t, newDirSource(t, "t.csv", rows+last), tableQuery("t", options{})), 5, last)
	}
	source := newDirSource(t, "t.csv", "item,qty,amount\na,5,10.25\nb,7,21.50\nTotal,12,31.75\n")
	assert.Contains(t, requirePermanentError(t, source, tableQuery("t", options{})), "totals: true")
}

func TestStoredColumnTakesPrecedenceOverItsDirectory(t *testing.T) {
	source := newDirSource(t,
		"csv/date=2026-01-05/a.csv", "id,Date\n1,2026-01-05 13:45:00\n", "csv/date=1999-01-01/date=2026-01-06/a.csv", "id\n2\n",
		"json/date=2026-01-05/a.jsonl", `{"id":1,"date":"2026-01-05 13:45:00"}`, "json/date=2026-01-06/a.jsonl", `{"id":2}`)
	writeParquet(t, source, "parquet/date=2026-01-05/a.parquet", "select 1::bigint as id, timestamp '2026-01-05 13:45' as date")
	assert.Equal(t, []string{"id bigint|date timestamp", "1|2026-01-05 13:45:00"}, readLines(t, source, tableQuery("parquet", options{})))
	writeParquet(t, source, "parquet/date=2026-01-06/a.parquet", "select 2::bigint as id")
	for _, name := range []string{"csv", "json", "parquet"} {
		assert.Equal(t, []string{"id bigint|date timestamp", "1|2026-01-05 13:45:00", "2|2026-01-06 00:00:00"}, readLines(t, source, tableQuery(name, options{})), name)
	}
}

func TestRepeatedJSONKeyHasItsLastValue(t *testing.T) {
	objects := []string{`{"a":1,"b":"x","a":2.50,"c":true,"c":null}`, `{"b":"y"}`, `{}`}
	source := newDirSource(t, "lines.jsonl", strings.Join(objects, "\n"), "list.json", "["+strings.Join(objects, ",")+"]")
	for _, name := range []string{"lines", "list"} {
		assert.Equal(t, []string{"a decimal(18,2)|b text|c text", "2.50|x|∅", "∅|y|∅", "∅|∅|∅"}, readLines(t, source, tableQuery(name, options{})), name)
	}
}

func TestJSONNumbersRetainTheirDigitsInArraysAndWithExponents(t *testing.T) {
	source := newDirSource(t, "t.jsonl", `{"n":1.2345678901234567891e-1,"list":[0.12345678901234567891, 2,{"a":-1.50}],"s":"[1.5, \"2.5\", 3.5]"}`+"\n"+`{"n":1e-05,"s":",1.0"}`)
	assert.Equal(t, []string{
		"n decimal(38,20)|list json|s text", "0.00001000000000000000|∅|,1.0", `0.12345678901234567891|[0.12345678901234567891,2,{"a":-1.50}]|[1.5, "2.5", 3.5]`,
	}, readLines(t, source, tableQuery("t", options{})))
}

func TestExcludedColumnCannotFailALoad(t *testing.T) {
	source := newDirSource(t, "json.jsonl", `{"E":1,"e":"trade"}`, "csv/1.csv", "E,e\n1,trade\n", "csv/2.csv", "E,e\n2,\n", "dates.csv", "e,E2\ntrade,01/02/2026\n")
	for name, excluded := range map[string]string{"json": "E", "csv": "E", "dates": "E2"} {
		q := sources.Query{Table: name, Where: "e <> 'E'"}
		requirePermanentError(t, source, q)
		q.Exclude = []string{excluded}
		assert.Equal(t, []string{"e text", "trade"}, readLines(t, source, q), name)
		q.Where = excluded + " is not null"
		assert.Contains(t, requirePermanentError(t, source, q), `column "`+excluded+`"`, name)
	}
}

func TestInvalidValueInAJSONArrayNamesItsFile(t *testing.T) {
	source := newDirSource(t, "t/1.json", `[{"a":1}]`, "t/2.json", `[{"a":"x"}]`)
	assert.Contains(t, requirePermanentError(t, source, tableQuery("t", declareTypes("a", "integer"))), `t/2.json: column "a": "x"`)
}

func TestPositionIdentifiesTheParser(t *testing.T) {
	position, err := newDirSource(t).Position(t.Context(), sources.Query{})
	require.NoError(t, err)
	assert.NotEmpty(t, position.Generation, "caches that parser 1 loaded have none, and must be reloaded")
}
