// Package pg holds PostgreSQL's types, the text forms of their values, and errors
// that carry a SQLSTATE.
package pg

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/parts"
)

// Version is the PostgreSQL release whose results larder reproduces.
const Version = "15.0"

// Kind is a type without its parameters.
type Kind uint8

// The kinds. Numbers are in the order in which one widens to the next.
const (
	Unknown Kind = iota // a quoted literal or a parameter whose type is not inferred yet
	Bool
	Int2
	Int4
	Int8
	Numeric
	Float4
	Float8
	Char
	Varchar
	Name
	Text
	Date
	Timestamp
	TimestampTZ
	Time
	Interval
	Bytea
	UUID
	JSON
	JSONB
	Money
	Inet
	OID
	Enum
	Record
	Other // any other type of a source: it can be selected and cast to text
)

var kinds = [...]struct {
	short, name   string
	oid, arrayOID uint32
}{
	Unknown:     {"unknown", "unknown", 25, 1009},
	Bool:        {"bool", "boolean", 16, 1000},
	Int2:        {"int2", "smallint", 21, 1005},
	Int4:        {"int4", "integer", 23, 1007},
	Int8:        {"int8", "bigint", 20, 1016},
	Numeric:     {"numeric", "numeric", 1700, 1231},
	Float4:      {"float4", "real", 700, 1021},
	Float8:      {"float8", "double precision", 701, 1022},
	Char:        {"bpchar", "character", 1042, 1014},
	Varchar:     {"varchar", "character varying", 1043, 1015},
	Name:        {"name", "name", 19, 1003},
	Text:        {"text", "text", 25, 1009},
	Date:        {"date", "date", 1082, 1182},
	Timestamp:   {"timestamp", "timestamp without time zone", 1114, 1115},
	TimestampTZ: {"timestamptz", "timestamp with time zone", 1184, 1185},
	Time:        {"time", "time without time zone", 1083, 1183},
	Interval:    {"interval", "interval", 1186, 1187},
	Bytea:       {"bytea", "bytea", 17, 1001},
	UUID:        {"uuid", "uuid", 2950, 2951},
	JSON:        {"json", "json", 114, 199},
	JSONB:       {"jsonb", "jsonb", 3802, 3807},
	Money:       {"money", "money", 790, 791},
	Inet:        {"inet", "inet", 869, 1041},
	OID:         {"oid", "oid", 26, 1028},
	Enum:        {"enum", "enum", 25, 1009},
	Record:      {"record", "record", 25, 1009},
	Other:       {"other", "other", 25, 1009},
}

var kindsByName = func() map[string]Kind {
	byName := map[string]Kind{"decimal": Numeric}
	for kind := Bool; kind < Enum; kind++ {
		byName[kinds[kind].short], byName[kinds[kind].name] = kind, kind
	}
	return byName
}()

// IsInteger reports whether k is smallint, integer or bigint.
func (k Kind) IsInteger() bool { return k >= Int2 && k <= Int8 }

// IsNumber reports whether k is an integer, numeric or floating-point kind.
func (k Kind) IsNumber() bool { return k >= Int2 && k <= Float8 }

// IsText reports whether k is a character kind.
func (k Kind) IsText() bool { return k >= Char && k <= Text }

// IsDateOrTimestamp reports whether k is a date or a timestamp.
func (k Kind) IsDateOrTimestamp() bool { return k >= Date && k <= TimestampTZ }

// A Type is a PostgreSQL type.
type Type struct {
	Kind  Kind
	Array bool

	// Precision is the maximum number of digits of a numeric, or the length of a character type.
	// Zero means that none is declared.
	Precision int
	Scale     int
	// VariableScale marks a numeric whose values each had their own scale. It is formatted without
	// trailing zeros.
	VariableScale bool
	// Approximate marks a numeric, such as a quotient, that is accurate to 15 digits.
	Approximate bool

	// Native is the source's name of an Enum, with its labels, of an Other, or of
	// citext, whose kind is Text.
	Native string
}

// ByteChar is the type "char", which holds one byte.
var ByteChar = Type{Kind: Name, Native: `"char"`}

// TypeByName returns the type with a PostgreSQL name, such as int4, character(3) or text[].
func TypeByName(name string) (Type, bool) {
	var t Type
	name, t.Array = strings.CutSuffix(name, "[]")
	if name == "enum" || strings.HasPrefix(name, "enum(") {
		t.Kind, t.Native = Enum, name
		return t, true
	}
	if name == citext || strings.HasSuffix(name, "."+citext) {
		t.Kind, t.Native = Text, citext
		return t, true
	}
	if name == ByteChar.Native {
		t.Kind, t.Native = ByteChar.Kind, name
		return t, true
	}
	fullName := name
	if before, rest, ok := strings.Cut(name, "("); ok {
		modifiers, after, _ := strings.Cut(rest, ")")
		precision, scale, _ := strings.Cut(modifiers, ",")
		t.Precision, _ = strconv.Atoi(precision)
		t.Scale, _ = strconv.Atoi(scale)
		name = before + after
	}
	kind, ok := kindsByName[name]
	if !ok {
		return Type{Kind: Other, Array: t.Array, Native: fullName}, false
	}
	if t.Kind = kind; kind != Numeric && !kind.IsText() {
		t.Precision = 0
	}
	return t, true
}

// TypeByOID returns the type with a PostgreSQL OID.
func TypeByOID(oid uint32) (Type, bool) {
	for kind := Bool; kind < Enum; kind++ {
		if kinds[kind].oid == oid || kinds[kind].arrayOID == oid {
			return Type{Kind: kind, Array: kinds[kind].arrayOID == oid}, true
		}
	}
	return Type{}, false
}

// OID returns PostgreSQL's OID for t. Types that clients cannot know are reported as text.
func (t Type) OID() uint32 {
	if t == ByteChar {
		return 18
	}
	if t.Array {
		return kinds[t.Kind].arrayOID
	}
	return kinds[t.Kind].oid
}

// Is reports whether t is of that kind and not an array.
func (t Type) Is(kind Kind) bool { return t.Kind == kind && !t.Array }

const citext = "citext"

// IsCitext reports whether t is citext, or an array of it.
func (t Type) IsCitext() bool { return t.Kind == Text && t.Native == citext }

// Element is the type of an array's elements.
func (t Type) Element() Type {
	t.Array = false
	return t
}

// List is the type of an array of t.
func (t Type) List() Type {
	t.Array = true
	return t
}

// String names t without its parameters, as PostgreSQL's messages do.
func (t Type) String() string {
	name := kinds[t.Kind].name
	if t.Kind == Other || t.IsCitext() || t.Element() == ByteChar {
		name = t.Native
	}
	if t.Array {
		name += "[]"
	}
	return name
}

// ShortName is t's name in pg_type, such as int4 or _text.
func (t Type) ShortName() string {
	if t.Array {
		return "_" + kinds[t.Kind].short
	}
	return kinds[t.Kind].short
}

// Declaration returns the name of t with its parameters, in the form that TypeByName parses.
func (t Type) Declaration() string {
	name := t.Element().String()
	switch {
	case t.Kind == Enum:
		name = t.Native
	case t.Kind == Numeric && t.Precision > 0 && !t.VariableScale:
		name += fmt.Sprintf("(%d,%d)", t.Precision, t.Scale)
	case t.Kind.IsText() && t.Precision > 0:
		name += fmt.Sprintf("(%d)", t.Precision)
	}
	if t.Array {
		name += "[]"
	}
	return name
}

// MarshalText names t in JSON.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

var storedKinds = map[Kind]parts.Kind{
	Bool: parts.Bool, Int4: parts.Int32, Int8: parts.Int64, Float4: parts.Float32, Float8: parts.Float64,
	Numeric: parts.Decimal, Date: parts.Date, Timestamp: parts.Timestamp, TimestampTZ: parts.TimestampTZ,
	Text: parts.Text, Bytea: parts.Binary, UUID: parts.UUID,
}

// FromStored returns the type that a stored column has in queries.
func FromStored(stored parts.Type) Type {
	switch {
	case stored.Kind == parts.Decimal:
		variableScale := stored.Native == "numeric" || stored.Precision == 0
		return Type{Kind: Numeric, Precision: max(stored.Precision, 1), Scale: stored.Scale, VariableScale: variableScale}
	case stored.Kind == parts.Float64 && stored.Native == "numeric":
		return Type{Kind: Numeric, Approximate: true}
	case stored.Native == "smallint":
		return Type{Kind: Int2}
	case stored.Native == "oid" && stored.Kind == parts.Int64:
		return Type{Kind: OID}
	case stored.Kind == parts.Text && stored.Native != "":
		t, _ := TypeByName(stored.Native)
		if t.StoredType().Kind != parts.Text {
			return Type{Kind: Other, Native: stored.Native}
		}
		return t
	}
	return Type{Kind: kindsByName[string(stored.Kind)]}
}

// StoredType returns the type in which a cache stores a column of type t.
func (t Type) StoredType() parts.Type {
	switch {
	case t.Is(Numeric) && t.Approximate:
		return parts.Type{Kind: parts.Float64, Native: "numeric"}
	case t.Is(Numeric) && t.VariableScale:
		return parts.Type{Kind: parts.Decimal, Precision: t.Precision, Scale: t.Scale, Native: "numeric"}
	case t.Is(Numeric):
		return parts.Type{Kind: parts.Decimal, Precision: t.Precision, Scale: t.Scale}
	case t.Is(Int2):
		return parts.Type{Kind: parts.Int32, Native: "smallint"}
	case t.Is(OID):
		return parts.Type{Kind: parts.Int64, Native: "oid"}
	case t.Is(Time):
		return parts.Type{Kind: parts.Text, Native: "time"}
	}
	if kind, ok := storedKinds[t.Kind]; ok && !t.Array && !t.IsCitext() {
		return parts.Type{Kind: kind}
	}
	return parts.Type{Kind: parts.Text, Native: t.Declaration()}
}
