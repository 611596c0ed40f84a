package propose

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

const (
	// Below minCDCRows rows, a full refresh is cheap and misses no changes.
	minCDCRows = 100_000
	// Partition refreshes miss changes to old rows, so they need a higher threshold.
	minPartitionRows = 5_000_000
	minLakeBytes     = 1 << 30
	window           = "7d"
)

// A Proposal is the suggested cache settings for a table, with the reason.
type Proposal struct {
	Tier    model.Tier     `json:"tier,omitempty"`
	Refresh model.Strategy `json:"refresh,omitempty"`
	Column  string         `json:"column,omitempty"` // the watermark, or the partition column
	Reason  string         `json:"reason,omitempty"`
}

// updatedAtPattern matches the normalized names of columns that every write is likely to set. It is
// anchored: password_changed_at would miss most writes.
var updatedAtPattern = regexp.MustCompile(`^(?:(?:row|record|sys|date|time|dt|ts)_?)?(?:last_?)?` +
	`(?:updated?|modified|changed|modstamp)(?:_?(?:at|on|date|time|datetime|timestamp|ts|dt|utc))?$`)

// createdAtPattern matches the normalized names of columns that record when a row was created.
var createdAtPattern = regexp.MustCompile(`creat|insert|happen|occur|event|logged|recorded|received|ordered|^(?:at|ts|time|timestamp|date|day)$`)

// findTimeColumns lists the dates and timestamps whose names match, the indexed ones first.
func findTimeColumns(schema parts.Schema, indexed []string, names *regexp.Regexp) []string {
	var withIndex, withoutIndex []string
	for _, c := range schema {
		switch {
		case !c.Type.Kind.IsDateOrTimestamp(), !names.MatchString(model.NormalizeName(c.Name)):
		case slices.Contains(indexed, c.Name):
			withIndex = append(withIndex, c.Name)
		default:
			withoutIndex = append(withoutIndex, c.Name)
		}
	}
	return append(withIndex, withoutIndex...)
}

func findWatermarks(d sources.Description) []string {
	return findTimeColumns(d.Schema, d.Indexed, updatedAtPattern)
}

func chooseStrategy(t *Table, indexed []string) Proposal {
	p := Proposal{Tier: model.Memory, Refresh: model.Full}
	if t.Bytes >= minLakeBytes || t.View {
		p.Tier = model.Lake
	}
	tracked := len(t.Key) > 0 && len(t.Watermarks) > 0
	createdAtColumns := findTimeColumns(t.schema, indexed, createdAtPattern)
	switch {
	case t.View:
		p.Reason = "A view, of unknown size, so it is stored on disk and read whole."
	case t.Rows >= 0 && t.Rows < minCDCRows:
		p.Reason = "Small enough to read whole."
	case tracked && (t.Rows >= 0 || slices.Contains(indexed, t.Watermarks[0])):
		p.Refresh, p.Column = model.CDC, t.Watermarks[0]
		p.Reason = fmt.Sprintf("Check that every write sets %q. Deletes arrive with the daily validate.", p.Column)
		if !slices.Contains(indexed, p.Column) {
			p.Reason += " Index that column, or each refresh scans the table."
		}
	case t.Rows >= minPartitionRows && len(createdAtColumns) > 0 && slices.Contains(indexed, createdAtColumns[0]):
		p.Refresh, p.Column = model.Partitions, createdAtColumns[0]
		p.Reason = fmt.Sprintf("Check that rows stop changing %s after %q: a refresh reads only the months since then.", window, p.Column)
	case t.Rows < 0:
		p.Reason = "Its rows are not counted, and no indexed column marks its changes, so it is read whole."
	case len(t.Watermarks) > 0:
		p.Reason = fmt.Sprintf("Read whole. With a `key:`, it could use refresh: cdc on %q.", t.Watermarks[0])
	default:
		p.Reason = "Read whole, as no column seems to mark its changes."
	}
	return p
}
