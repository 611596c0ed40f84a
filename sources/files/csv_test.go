package files_test

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

const clean = "id,name,total,day\n1,\"Müller, €\",1234.50,2024-01-31\n2,Li,-0.25,2024-02-01\n"

var cleanRows = []string{"id bigint|name text|total decimal(18,2)|day date", "1|Müller, €|1234.50|2024-01-31", "2|Li|-0.25|2024-02-01"}

func encoded(t *testing.T, e encoding.Encoding, text string) string {
	text, err := e.NewEncoder().String(text)
	require.NoError(t, err)
	return text
}

func gzipped(t *testing.T, text string) string {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return compressed.String()
}

func TestCSVVariantsYieldTheSameRows(t *testing.T) {
	compressor, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	_, body, _ := strings.Cut(clean, "\n")
	for name, c := range map[string]struct {
		text string
		options
	}{
		"clean":            {text: clean},
		"byte-order mark":  {text: "\ufeff" + clean},
		"Windows":          {text: strings.ReplaceAll(clean, "\n", "\r\n")},
		"old Mac":          {text: strings.ReplaceAll(clean, "\n", "\r")},
		"mixed line ends":  {text: strings.Replace(clean, "\n", "\r\n", 2)},
		"no last line end": {text: strings.TrimSpace(clean)},
		"UTF-16":           {text: encoded(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), clean)},
		"Windows-1252":     {encoded(t, charmap.Windows1252, clean), options{Encoding: "cp1252"}},
		"gzip":             {text: gzipped(t, clean)},
		"zstd":             {text: string(compressor.EncodeAll([]byte(clean), nil))},
		"titles":           {text: "Sales report\n\nExported,today\n" + clean},
		"padded titles":    {text: "\"Sales\nreport\",,,\n,,,\n" + clean},
		"skipped lines":    {"a,b,c,d\n\n" + clean, options{Skip: new(2)}},
		"empty rows":       {text: "\n" + strings.ReplaceAll(clean, "\n", "\n\n,,,\n")},
		"rows of spaces":   {text: strings.ReplaceAll(clean, "\n", "\n  \n,\n")},
		"last delimiter":   {text: strings.ReplaceAll(clean, "\n", ",\n")},
		"spaces":           {text: "id , name,total,day\n 1,\"Müller, €\", 1234.50 , 2024-01-31\n2,Li,-0.25,2024-02-01\n"},
		"padded":           {text: "id, name, total, day\n1, \"Müller, €\", 1234.50, 2024-01-31\n2, Li, -0.25, 2024-02-01\n"},
		"totals excluded":  {clean + "Total,,1234.25,\n", options{Totals: new(true)}},
		"units excluded":   {"id,name,total,day\n,,EUR,\n" + body, options{Units: new(true)}},
		"no header":        {body, options{Header: new(false), Names: []string{"id", "name", "total", "day"}}},
		"single quotes":    {strings.ReplaceAll(clean, `"`, "'"), options{Quote: "'"}},
		"German":           {text: "sep=;\nid;name;total;day\n1;Müller, €;1.234,50;31.01.2024\n2;Li;-0,25;01.02.2024\n"},
		"French":           {text: "id;name;total;day\n1;Müller, €;1\u202f234,5;31/01/2024\n2;Li;-0,25;01/02/2024\n"},
		"American":         {text: "id\tname\ttotal\tday\n1\tMüller, €\t1,234.50\t1/31/2024\n2\tLi\t-.25\t2/1/2024\n"},
		"named months":     {text: "id|name|total|day\n1|Müller, €|1234.50|31-Jan-2024\n2|Li|-0.25|Feb 1, 2024\n"},
		"trailing minus":   {text: strings.Replace(clean, "-0.25", "0.25-", 1)},
		"parentheses":      {strings.Replace(clean, "-0.25", "(0.25)", 1), declareTypes("total", "decimal")},
		"short years":      {"id|name|total|day\n1|Müller, €|1234.50|31/01/24\n2|Li|-0.25|01/02/24\n", options{DateFormat: "%d/%m/%y"}},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, cleanRows, readLines(t, newDirSource(t, "t.csv", c.text), tableQuery("t", c.options)))
		})
	}
}

func TestColumnGetsATypeOnlyIfEveryValueIsOfIt(t *testing.T) {
	for values, expected := range map[string]string{
		"00123|45":                              "text|00123|45",
		"+4912345|+15":                          "text|+15|+4912345",
		"12E3|45E1":                             "text|12E3|45E1",
		"1_000|0x1F":                            "text|0x1F|1_000",
		"555 123 456|555 987 654":               "text|555 123 456|555 987 654",
		"192.168.100.200|192.168.100.201":       "text|192.168.100.200|192.168.100.201",
		"2024-02-30|2024-02-01":                 "text|2024-02-01|2024-02-30",
		"2024-01-01 00:00:00.123456789|":        "text|2024-01-01 00:00:00.123456789|∅",
		"|":                                     "text|∅|∅",
		"TRUE|false":                            "boolean|false|true",
		"9223372036854775807|":                  "bigint|9223372036854775807|∅",
		"9223372036854775808|1":                 "decimal(38,0)|1|9223372036854775808",
		"1.234|5":                               "decimal(18,3)|1.234|5.000",
		"0.1|12345678901234567890.123456789":    "decimal(38,9)|0.100000000|12345678901234567890.123456789",
		"1|" + strings.Repeat("7", 60):          "text|1|" + strings.Repeat("7", 60),
		"1e-05|2.5":                             "double precision|1e-05|2.5",
		"0.12345678901234567891|1e-05":          "decimal(38,20)|0.00001000000000000000|0.12345678901234567891",
		"123456789012345.67891|1.5E-3":          "decimal(38,5)|0.00150|123456789012345.67891",
		"0.12345678901234567|1e-05":             "decimal(18,17)|0.00001000000000000|0.12345678901234567",
		"0.30000000000000004|1e-05":             "double precision|0.30000000000000004|1e-05",
		"0.10000000000000001|2.5e+00":           "double precision|0.1|2.5",
		"1.000000000000000056e-01|2.5e+00":      "decimal(38,19)|0.1000000000000000056|2.5000000000000000000",
		"(0.25)|1.50":                           "text|(0.25)|1.50",
		"12-|3":                                 "text|12-|3",
		"0.12345678901234567891|1e+30":          "text|0.12345678901234567891|1e+30",
		"765000000000000123|7.65E+17":           "text|7.65E+17|765000000000000123",
		"9007199254740993|NaN":                  "text|9007199254740993|NaN",
		"2024-01-01|2024-01-02T03:04:05.5":      "timestamp|2024-01-01 00:00:00|2024-01-02 03:04:05.5",
		"2024-01-01T10:00Z|2024-01-01 10:00+02": "timestamptz|2024-01-01 08:00:00+00|2024-01-01 10:00:00+00",
		"13/01/2024 3:04 PM|02/01/2024":         "timestamp|2024-01-02 00:00:00|2024-01-13 15:04:00",
	} {
		q := tableQuery("t", options{})
		q.Columns = []string{"v"}
		actual := readLines(t, newDirSource(t, "t.csv", "k,v\nk,"+strings.ReplaceAll(values, "|", "\nk,")+"\n"), q)
		assert.Equal(t, "v "+expected, strings.Join(actual, "|"))
	}
}

func TestDeclaredTypesOverrideInferredOnes(t *testing.T) {
	source := newDirSource(t, "t.csv", "n,code,price,ok,at,id\n007,12,1.5,yes,2024-01-01 10:00,123E4567-E89B-12D3-A456-426614174000\nn/a,13,2.250,N,,\n")
	assert.Equal(t, []string{
		"n integer|code text|price decimal(6,2)|ok boolean|at timestamptz|id uuid",
		"7|12|1.50|true|2024-01-01 10:00:00+00|123e4567-e89b-12d3-a456-426614174000", "∅|13|2.25|false|∅|∅",
	}, readLines(t, source, tableQuery("t", options{Nulls: []string{"n/a"}, Columns: map[string]string{
		"n": "int", "code": "text", "price": "decimal(6,2)", "ok": "boolean", "at": "timestamptz", "id": "uuid",
	}})))
}

func TestBadCSVNamesItsFileLineAndCause(t *testing.T) {
	declared := func(kind string) options { return options{Columns: map[string]string{"b": kind}} }
	for _, c := range []struct {
		text, location, cause string
		options
	}{
		{text: "a,b\n1,\"x\ny\"\n\n2,x,y\n3,z\n", location: ":5:", cause: "has 3 fields, expected 2"},
		{text: "a,b,c\n1,x,y\n2,x\n", location: ":3:", cause: "has 2 fields, expected 3"},
		{text: "a,b\n1,x\n2,\"open\n3,z\n", location: ":3:", cause: "never closed"},
		{text: "a,b\n1,\"x\"y\n", location: ":2:", cause: "closing quote"},
		{text: "a,b\n1,x\n2,\xe4\n", location: ":3:", cause: "encoding: windows-1252"},
		{text: clean + "Total,,1234.25,\r\n,,,\n", location: ":4:", cause: "totals: true"},
		{text: "id,name,total,day\n,,EUR,\n1,a,2.5,\n2,b,3,\n", location: ":2:", cause: "units: true"},
		{text: "t,v\ns,m/s\n1,2.5\n2,3\n", location: ":2:", cause: "units: true"},
		{text: "a,A\nx,y\n", location: ":1:", cause: "names:"},
		{text: "1,x\n2,y\n", location: ":1:", cause: "header: false"},
		{text: "a,b\n1,\n2,01/02/2024\n", location: `:3: column "b"`, cause: "date_format:"},
		{text: "a,b\n1,13/02/24\n", location: `:2: column "b"`, cause: "date_format:"},
		{text: "a;b\n1;5\n2;1.234\n", location: `:3: column "b"`, cause: "decimal:"},
		{text: "a,b\n1,\"1,234\"\n", location: `:2: column "b"`, cause: "decimal:"},
		{"a,b\n1,2\n2,2.5\n", `:3: column "b": "2.5"`, "integer", declared("integer")},
		{"a,b\n1,2\n2,n/a\n", `:3: column "b": "n/a"`, "nulls:", declared("bigint")},
		{"a,b\n1,2.255\n", `:2: column "b"`, "decimal(6,2)", declared("decimal(6,2)")},
		{"a,b\n1,2024-01-01 10:00\n", `:2: column "b"`, "type date", declared("date")},
		{"a,b\n1,765000000000000123\n2,7.65E+17\n", `:3: column "b": "7.65E+17"`, "columns:", declared("bigint")},
		{"a,b\n1,765000000000000123\n2,7.65E+17\n", `:3: column "b": "7.65E+17"`, "columns:", declared("decimal(20,0)")},
		{"a,b\n1,0E-18\n2,1.5e-1\n3,1.5e-2\n", `:4: column "b": "1.5e-2"`, "decimal(6,2)", declared("decimal(6,2)")},
		{"a,b\n1,13/01/2024\n2,n/a\n", `:3: column "b": "n/a"`, "nulls:", declared("date")},
		{"a;b\n1;2,5\n2;n/a\n", `:3: column "b": "n/a"`, "nulls:", declared("decimal(6,2)")},
		{"a,b\n1,2024-01-01 10:00:00.1234567\n", `:2: column "b"`, "timestamp(6)", declared("timestamp")},
		{text: gzipped(t, clean)[:60], cause: "unexpected EOF"},
		{text: "PK\x03\x04", cause: "spreadsheet"},
		{text: "", cause: "is empty"},
	} {
		message := requirePermanentError(t, newDirSource(t, "in/t.csv", c.text), tableQuery("in", c.options))
		assert.Contains(t, message, "in/t.csv"+c.location, c.text)
		assert.Contains(t, message, c.cause, c.text)
	}
	assert.Contains(t, requirePermanentError(t, newDirSource(t, "t.csv", "a,bb\n"), tableQuery("t", declared("text"))), `columns: no column "b"`)
}

func TestLateValueOfAnotherTypeIsPreserved(t *testing.T) {
	padding := strings.Repeat("x", 400)
	early := "n,price,late,pad\n" + strings.Repeat("1,1.5,,"+padding+"\n", 12_000)
	for last, expected := range map[string][]string{
		"n/a,1.5,": {"n text|price decimal(18,1)|late text", "n/a|1.5|∅"},
		"007,1.5,": {"n text|price decimal(18,1)|late text", "007|1.5|∅"},
		"2,1.255,": {"n bigint|price decimal(18,3)|late text", "2|1.255|∅"},
		"2,01.5,":  {"n bigint|price text|late text", "2|01.5|∅"},
		"2,1.5,9":  {"n bigint|price decimal(18,1)|late bigint", "2|1.5|9"},
	} {
		q := tableQuery("t", options{})
		q.Where, q.Exclude = "pad = 'last'", []string{"pad"}
		assert.Equal(t, expected, readLines(t, newDirSource(t, "t.csv", early+last+",last\n"), q))
	}
	assert.Contains(t, requirePermanentError(t, newDirSource(t, "t.csv", early+"1,2\n"), tableQuery("t", options{})), "t.csv:12002: has 2 fields")
}

func TestRandomTextRoundTripsWithAnyDelimiterAndLineEnding(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 2))
	pieces := []string{"a", "é", " ", ",", ";", "\t", "|", `"`, "'", `\`, "\n", "#", "1"}
	for range 12 {
		var text bytes.Buffer
		w := csv.NewWriter(&text)
		w.Comma, w.UseCRLF = rune(",;\t|"[random.IntN(4)]), random.IntN(2) == 0
		rows, expected := [][]string{{"a", "b", "c"}}, []string(nil)
		for range 30 {
			row := []string{"x", "y", "z"}
			for range 12 {
				row[random.IntN(3)] += pieces[random.IntN(len(pieces))]
			}
			rows, expected = append(rows, row), append(expected, strings.Join(row, "|"))
		}
		require.NoError(t, w.WriteAll(rows))
		if random.IntN(2) == 0 {
			text.WriteString("  \n") // DuckDB rejects this row, so the file is normalized
		}
		actual := readLines(t, newDirSource(t, "t.csv", text.String()), tableQuery("t", options{}))
		for i := range actual {
			actual[i] = strings.ReplaceAll(actual[i], "\r\n", "\n")
		}
		assert.Equal(t, slices.Sorted(slices.Values(expected)), slices.Sorted(slices.Values(actual[1:])), fmt.Sprintf("%q", text.String()))
	}
}

func TestRandomLinesBeforeTheHeaderLoseNoRow(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 3))
	titles := []string{"", " ", "a", `5" disk`, `"x,y",`, "\"two\nlines\"", `a,"b""c"`, ` "a"`, `a,b"`, ",,"}
	ends := []string{"\n", "\r\n", "\r"}
	for range 60 {
		above, end := "", ends[random.IntN(3)]
		for range 1 + random.IntN(3) {
			above += titles[random.IntN(len(titles))] + []string{end, end, end, "\r\n"}[random.IntN(4)]
		}
		lines := strings.Count(above, "\n") + strings.Count(above, "\r") - strings.Count(above, "\r\n")
		text := above
		for _, row := range []string{"k,v", "a,b", `c,"d"`, "e,f"} {
			if text += row + end; random.IntN(4) == 0 {
				end = ends[random.IntN(3)]
			}
		}
		actual := readLines(t, newDirSource(t, "t.csv", text), tableQuery("t", options{Skip: &lines}))
		assert.Equal(t, []string{"k text|v text", "a|b", "c|d", "e|f"}, actual, "%q", text)
	}
}
