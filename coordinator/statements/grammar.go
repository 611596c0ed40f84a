package statements

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/pg"
)

// The settings of SET, without their "larder.".
const (
	SettingLive        = "live"
	SettingResultCache = "result_cache"
	SettingProjections = "projections"
)

// verbs are the words that a statement starts with. OFFSITE may come before any but the last two.
var verbs = []string{"OFFSITE", "CACHE", "UNCACHE", "SHOW", "REFRESH", "VALIDATE", "RUN", "CLEAR", "UPDATE", "DELETE", "EXPLAIN", "SET"}

var tiers = map[string]model.Tier{"MEMORY": model.Memory, "SSD": model.SSD, "LAKE": model.Lake, "FILE": model.Lake, "DATABASE": model.Database}

func (p *parser) parseStatement() (s Statement) {
	verb := p.expectOneOf(verbs...)
	if verb == "OFFSITE" {
		verb = p.expectOneOf(verbs[1 : len(verbs)-2]...)
	}
	switch verb {
	case "CACHE":
		return p.parseCache()
	case "UNCACHE":
		p.expect("TABLE")
		return Statement{Kind: Uncache, Name: p.parseDataset(), NoWait: p.accept("NOWAIT")}
	case "SHOW":
		return p.parseShow()
	case "REFRESH":
		return p.parseRefresh()
	case "VALIDATE":
		return p.parseValidate()
	case "RUN":
		p.expect("JOB")
		return Statement{Kind: RunJob, Name: p.parseName("the name of a job"), Work: model.Work{Full: p.accept("FULL")}, NoWait: p.accept("NOWAIT")}
	case "CLEAR":
		p.expect("RESULT", "CACHE")
		return Statement{Kind: ClearResults}
	case "UPDATE":
		return p.parseUpdatePolicy()
	case "DELETE":
		if p.expectOneOf("CACHE", "QUERY") == "QUERY" {
			p.expect("STATISTICS")
			return Statement{Kind: DeleteStatistics}
		}
		p.expect("POLICY", "TABLE", "TYPE")
		return Statement{Kind: DeletePolicy, Type: p.parseTableType()}
	case "EXPLAIN":
		return p.parseExplain()
	case "SET":
		return p.parseSet()
	}
	return s
}

func (p *parser) parseDataset() Value {
	name := p.parseName("the name of a dataset")
	name.Text = strings.TrimPrefix(name.Text, "public.")
	return name
}

func (p *parser) parseTier() model.Tier {
	return tiers[p.expectOneOf("MEMORY", "SSD", "LAKE", "FILE", "DATABASE")]
}

func (p *parser) parseTableType() model.TableType {
	return model.TableType(strings.ToLower(p.expectOneOf("DIMENSION", "FACT", "OTHER")))
}

func (p *parser) parseCache() Statement {
	if p.expectOneOf("TABLE", "PROGRESS") == "PROGRESS" {
		return Statement{Kind: Progress}
	}
	s := Statement{Kind: Cache, Name: p.parseDataset()}
	if p.accept("TO") {
		s.Tier = p.parseTier()
	}
	s.Options, s.NoWait = p.parseOptions(s.Tier), p.accept("NOWAIT")
	return s
}

func (p *parser) parseShow() Statement {
	switch p.expectOneOf("CACHE", "QUERY", "JOBS") {
	case "JOBS":
		return Statement{Kind: ShowJobs}
	case "CACHE":
		return Statement{Kind: map[string]Kind{"TABLES": ShowCaches, "POLICY": ShowPolicy, "PROGRESS": Progress}[p.expectOneOf("TABLES", "POLICY", "PROGRESS")]}
	}
	if p.expectOneOf("STATISTICS", "TABLE") == "STATISTICS" {
		return Statement{Kind: ShowQueries}
	}
	p.expect("STATISTICS")
	s := Statement{Kind: ShowTables}
	switch {
	case p.accept("TYPE"):
		if !p.accept("ALL") {
			s.Type = p.parseTableType()
		}
	case p.token.Kind == sqltext.Word:
		p.failExpected("a query's hash in quotes")
	default:
		s.Name = p.parseValue("a query's hash in quotes")
	}
	return s
}

func (p *parser) parseRefresh() Statement {
	p.expect("CACHE")
	s := Statement{Kind: Refresh, Name: p.parseDataset(), Work: model.Work{Operation: model.Refresh, Full: p.accept("FULL")}}
	if p.accept("FROM") {
		s.Work.From = p.parseTimestamp()
	}
	if p.accept("TO") {
		s.Work.To = p.parseTimestamp()
	}
	if p.accept("PARTITION") {
		s.Work.Partition = p.parsePartition()
	}
	s.NoWait = p.accept("NOWAIT")
	return s
}

func (p *parser) parseTimestamp() string {
	if p.token.Is("DATE") || p.token.Is("TIMESTAMP") || p.token.Is("TIMESTAMPTZ") {
		p.advance()
	}
	value := p.parseValue("a date or a time in quotes")
	if _, err := model.ParseTimestamp(value.Text, time.UTC); err != nil && !p.isUnbound(value) {
		p.fail(value.Errorf(pg.InvalidDatetime, "%v", err))
	}
	return value.Text
}

func (p *parser) parsePartition() map[string]string {
	values := map[string]string{}
	p.parseList(func() {
		column := p.parseName("the name of a column")
		if _, isDuplicate := values[column.Text]; isDuplicate && !p.isUnbound(column) {
			p.fail(column.Errorf(pg.Syntax, "column %s is named twice; a refresh takes one value for each", quote(column.Text)))
		}
		p.expect("=")
		values[column.Text] = p.parseValue("a value").Text
	}, ",", "AND")
	return values
}

func (p *parser) parseValidate() Statement {
	p.expect("CACHE")
	s := Statement{Kind: Validate, Name: p.parseDataset(), Work: model.Work{Operation: model.Validate, Deep: p.accept("DEEP")}}
	if s.Work.DryRun = p.accept("DRY"); s.Work.DryRun {
		p.expect("RUN")
	}
	s.Work.Force, s.NoWait = p.accept("FORCE"), p.accept("NOWAIT")
	return s
}

func (p *parser) parseUpdatePolicy() Statement {
	p.expect("CACHE", "POLICY", "TABLE", "TYPE")
	s := Statement{Kind: UpdatePolicy, Type: p.parseTableType()}
	p.expect("STORAGE")
	s.Name.Position, s.Tier = p.position(), p.parseTier()
	p.expect("BASELINE", "SCAN")
	scans := p.parseValue("a number of scans")
	var err error
	if s.Scans, err = strconv.ParseInt(scans.Text, 10, 64); (err != nil || s.Scans < 1) && !p.isUnbound(scans) {
		p.fail(scans.Errorf(pg.InvalidParameter, "BASELINE SCAN takes a whole number of 1 or more, not %s", quote(scans.Text)))
	}
	s.Options = p.parseOptions(s.Tier)
	return s
}

// explainOptions are PostgreSQL's, with or without parentheses.
var explainOptions = []string{"analyze", "analyse", "verbose", "costs", "settings", "generic_plan", "buffers", "serialize", "wal", "timing", "summary", "memory", "format"}

// parseExplain consumes the rest of the text, since a query comes last.
func (p *parser) parseExplain() Statement {
	first := p.token
	if lookahead := p.scanner; first.Is("(") {
		first = lookahead.Next()
	}
	if p.atEndOfStatement() {
		p.failExpected("a query")
	} else if slices.ContainsFunc(explainOptions, first.Is) {
		p.fail(Value{Position: p.position()}.Errorf(pg.NotSupported, "EXPLAIN takes no options here: it shows what would serve a query, and does not run it"))
	}
	s := Statement{Kind: Explain, Query: p.remainingText()}
	for p.token.Kind != sqltext.End {
		p.advance()
	}
	return s
}

func (p *parser) parseSet() Statement {
	switch p.expectOneOf("larder", "TIME", "timezone") {
	case "TIME":
		p.expect("ZONE")
		return p.parseTimeZone()
	case "timezone":
		p.expectOneOf("=", "TO")
		return p.parseTimeZone()
	}
	p.expect(".")
	s := Statement{Kind: Set, Name: Value{Position: p.position(), Text: p.expectOneOf(SettingResultCache, SettingProjections, SettingLive)}}
	p.expectOneOf("=", "TO")
	value := p.parseValue("on or off")
	parsed, err := pg.Input(value.Text, pg.Type{Kind: pg.Bool}, nil)
	if strings.EqualFold(value.Text, "default") {
		s.On = s.Name.Text != SettingLive
	} else if s.On = parsed == "t"; err != nil && !p.isUnbound(value) {
		p.fail(value.Errorf(pg.InvalidParameter, "larder.%s takes on or off, not %s", s.Name.Text, quote(value.Text)))
	}
	return s
}

// parseTimeZone accepts only a name, since the sign of an offset means east in some syntaxes and
// west in others.
func (p *parser) parseTimeZone() Statement {
	s := Statement{Kind: SetTimeZone, Name: p.parseValue("the name of a time zone")}
	if strings.EqualFold(s.Name.Text, "default") {
		s.Name.Text = ""
	}
	if zone, err := pg.LoadZone(s.Name.Text); err != nil || strings.IndexAny(s.Name.Text, "+-") == 0 {
		p.fail(s.Name.Errorf(pg.InvalidParameter, "time zone %s not recognized; use a name such as Europe/Paris", quote(s.Name.Text)))
	} else {
		s.Name.Text = zone.String()
	}
	return s
}
