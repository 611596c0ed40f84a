package spark

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// JDBC is a database that Spark connects to.
type JDBC struct {
	URL    string
	Driver string // the class name, if the URL does not determine it
}

var (
	// Drivers differ in how a URL escapes credentials, so they are passed as separate options.
	credentialsPattern = regexp.MustCompile(`(?i)[?&](user|password)=([^&]*)|;(user|password)=([^;]*)`)
	// bracedValue matches a quoted value in a SQL Server URL.
	bracedValue = regexp.MustCompile(`^\{.*\}$`)
	// defaultDecimalTypes are the types that Spark assigns to numbers with no declared scale,
	// rounding them.
	defaultDecimalTypes = []parts.Type{{Kind: parts.Decimal, Precision: 38, Scale: 18}, {Kind: parts.Decimal, Precision: 38, Scale: 10}}
)

type database struct {
	options        map[string]string // of Spark's reader
	secrets        []string
	catalogQueries catalogQueries
	quote          func(identifier string) string
}

func newDatabase(j JDBC) *database {
	d := &database{
		options: map[string]string{"fetchsize": "10000", "preferTimestampNTZ": "true"},
		quote:   func(identifier string) string { return sqltext.Name(identifier) },
	}
	for _, match := range credentialsPattern.FindAllStringSubmatch(j.URL, -1) {
		d.options[strings.ToLower(match[1]+match[3])] = unescapeValue(match[2] + match[4])
	}
	if password := d.options["password"]; strings.HasPrefix(j.URL, "jdbc:sqlserver:") && bracedValue.MatchString(password) {
		d.options["password"] = strings.ReplaceAll(password[1:len(password)-1], "}}", "}")
	}
	url := credentialsPattern.ReplaceAllString(j.URL, "")
	if !strings.Contains(url, "?") && strings.Contains(j.URL, "?") {
		url = strings.Replace(url, "&", "?", 1)
	}
	// Spark recognises only jdbc:mysql. With any other scheme it would quote names so that MariaDB
	// parses them as strings.
	if rest, ok := strings.CutPrefix(url, "jdbc:mariadb:"); ok {
		url, j.Driver = withSetting("jdbc:mysql:"+rest, "permitMysqlScheme"), cmp.Or(j.Driver, "org.mariadb.jdbc.Driver")
	}
	if strings.HasPrefix(url, "jdbc:mysql:") {
		url, d.quote = withSetting(withSetting(url, "tinyInt1isBit=false"), "yearIsDateType=false"), quoteName
	}
	kind, _, _ := strings.Cut(strings.TrimPrefix(url, "jdbc:"), ":")
	d.catalogQueries = queriesBySubprotocol[kind]
	if j.Driver != "" {
		d.options["driver"] = j.Driver
	}
	d.options["url"], d.secrets = url, []string{url, d.options["password"]}
	return d
}

func withSetting(url, setting string) string {
	if strings.Contains(url, "?") {
		return url + "&" + setting
	}
	return url + "?" + setting
}

// openRelation returns the relation of q's rows, read in one range for each of connections.
func (d *database) openRelation(ctx context.Context, c *session, q sources.Query, connections int64) (*relation, error) {
	table := "(" + q.Statement() + "\n) larder_query"
	if q.SQL == "" {
		var err error
		if table, err = d.resolveTableName(ctx, c, q.Table); err != nil {
			return nil, err
		}
	}
	if q.Where != "" {
		table = "(select * from " + table + " where (" + q.Where + "\n)) larder_rows"
	}
	options := map[string]string{"dbtable": table}
	r, err := d.createView(ctx, c, "larder_rows", options)
	if err != nil {
		return nil, err
	}
	if q.Reading.ReadBy != "" {
		if err := d.addRanges(ctx, c, r, q.Reading.ReadBy, connections, options); err != nil {
			return nil, err
		}
	}
	var asText []string
	list := make([]string, len(r.schema))
	for i, column := range r.schema {
		if list[i] = quoteName(column.Name); slices.Contains(defaultDecimalTypes, column.Type) && column.Name != q.Reading.ReadBy {
			asText, list[i] = append(asText, quoteName(column.Name)+" string"), exactDecimalSQL(column)
		}
	}
	if asText != nil {
		options["customSchema"] = strings.Join(asText, ", ")
	}
	if len(options) == 1 {
		return r, nil
	}
	exact, err := d.createView(ctx, c, "larder_exact", options)
	if err != nil {
		return nil, err
	}
	r.rows = "select " + strings.Join(list, ", ") + " from (" + exact.rows + ")"
	return r, nil
}

// exactDecimalSQL converts a number that was fetched as text, or raises an error.
func exactDecimalSQL(c parts.Column) string {
	value := quoteName(c.Name)
	raiseError := fmt.Sprintf("raise_error(concat(%s, %s, %s))", textLiteral(fmt.Sprintf("column %q: ", c.Name)), value,
		textLiteral(" does not fit "+c.Type.SQL()+"; cast it to text or to a type with its scale in the mapping's sql"))
	return fmt.Sprintf("case when %s is not null then coalesce(case when %[1]s not rlike '[.][0-9]{%d,}[1-9]' then try_cast(%[1]s as %[3]s) end, %s) end as %[1]s",
		value, c.Type.Scale, c.Type.SQL(), raiseError)
}

// createView uses the reader's API, since SQL text would expose the password in Spark's UI and
// logs.
func (d *database) createView(ctx context.Context, c *session, view string, options map[string]string) (*relation, error) {
	all, reader := maps.Clone(d.options), c.Read().Format("jdbc")
	maps.Copy(all, options)
	for key, value := range all {
		reader = reader.Option(key, value)
	}
	frame, err := reader.Load("")
	if err == nil {
		err = frame.CreateOrReplaceTempView(ctx, view)
	}
	if err != nil {
		return nil, err
	}
	return c.describeRelation(ctx, "select * from "+view)
}

// addRanges queries the minimum and maximum of the column readBy, and sets the partitioning
// options. Spark leaves the outer ranges unbounded, and reads NULLs with the first.
func (d *database) addRanges(ctx context.Context, c *session, r *relation, readBy string, connections int64, options map[string]string) error {
	column, err := r.schema.Require(readBy)
	if err != nil {
		return fault.Permanentf("read_by: %w", err)
	}
	boundFormat := "cast(cast(%s as bigint) as string)"
	switch column.Type.Kind {
	case parts.Int32, parts.Int64, parts.Decimal:
	case parts.Date, parts.TimestampTZ:
		boundFormat = "cast(%s as string)"
	default:
		return fault.Permanentf("read_by: column %q is %s; use an integer, a decimal, a date or a timestamp with a zone", readBy, column.Type)
	}
	if connections < 2 {
		return nil
	}
	bounds, err := d.createView(ctx, c, "larder_ends", map[string]string{
		"dbtable": fmt.Sprintf("(select min(%s) as low, max(%[1]s) as high from %s) larder_ends", d.quote(readBy), options["dbtable"]),
	})
	if err != nil {
		return err
	}
	rows, err := c.queryStrings(ctx, fmt.Sprintf("select "+boundFormat+", "+boundFormat+" from (%s)", "low", "high", bounds.rows), 2)
	if err == nil && rows[0][0] != "" {
		options["partitionColumn"], options["numPartitions"] = readBy, strconv.FormatInt(connections, 10)
		options["lowerBound"], options["upperBound"] = rows[0][0], rows[0][1]
	}
	return err
}
