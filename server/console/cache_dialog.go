package console

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query"
)

// A tierChoice is the fields that choose a placement.
type tierChoice struct {
	Selected model.Tier
	Format   model.Format
}

type tierOption struct {
	Tier        model.Tier
	Label, Hint string
}

// Options lists the tiers, the fastest first.
func (tierChoice) Options() []tierOption {
	return []tierOption{
		{model.Memory, "Memory", "Fastest, served from RAM"},
		{model.SSD, "SSD", "Files on this server's disk"},
		{model.Lake, "Lake", "Files that any engine reads"},
		{model.Database, "Database", "A table in the source"},
	}
}

type cacheDialogView struct {
	Name        string
	Rows, Bytes int64 // estimates, or less than 1
	Tiers       tierChoice
	// TimeColumns are the candidates for the delta column, and Watermarks the candidates for the
	// watermark.
	TimeColumns, Watermarks []parts.Column
	SQL                     string
}

func (c *Console) cacheDialog(req userRequest) (cacheDialogView, error) {
	dataset, described, err := c.ops.Status.DescribeInSource(req.ctx, req.principal, req.formValue("name"))
	if err != nil {
		return cacheDialogView{}, err
	}
	view := cacheDialogView{Name: dataset.Name, Rows: described.Rows, Bytes: described.Bytes, Tiers: tierChoice{Selected: model.Memory}}
	for _, column := range described.Schema {
		if column.Type.Kind.IsDateOrTimestamp() {
			view.TimeColumns = append(view.TimeColumns, column)
		}
	}
	if len(described.Key)+len(dataset.Key) > 0 {
		view.Watermarks = view.TimeColumns
	}
	view.SQL, err = cacheStatement(url.Values{"name": {dataset.Name}, "tier": {string(view.Tiers.Selected)}})
	return view, err
}

// servePreview returns the statement for the dialog's fields. The dialog displays it and submits
// the displayed text.
func servePreview(w http.ResponseWriter, req userRequest) {
	statement, err := cacheStatement(req.Form)
	if err != nil {
		writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, statement) // fails only if the browser has disconnected
}

var tierKeywords = map[model.Tier]string{model.Memory: "Memory", model.SSD: "SSD", model.Lake: "File", model.Database: "Database"}

func cacheStatement(form url.Values) (string, error) {
	tier := model.Tier(form.Get("tier"))
	if tierKeywords[tier] == "" {
		return "", apierror.Usagef("choose a tier")
	}
	var options []string
	option := func(key, value string) {
		if value = strings.TrimSpace(value); value != "" {
			options = append(options, key+" "+sqltext.Name(value))
		}
	}
	seconds, err := parseLifetime(form.Get("lifetime"))
	if err != nil {
		return "", err
	}
	option("expireInSec", seconds)
	switch form.Get("strategy") {
	case "delta":
		options = append(options, "deltaColumn "+sqltext.Name(form.Get("delta_column")))
		option("deltaCycle", form.Get("delta_cycle"))
	case "cdc":
		options = append(options, `refresh "cdc"`, "watermark "+sqltext.Name(form.Get("watermark")))
		fallthrough
	default:
		option("schedule", form.Get("schedule"))
	}
	if tier.HoldsFiles() {
		option("format", form.Get("format"))
		option("partCount", form.Get("parts"))
	}
	return "OFFSITE CACHE TABLE " + sqlName(form.Get("name")) + " TO " + tierKeywords[tier] + "\nWITH (" + strings.Join(options, ", ") + ") NOWAIT;", nil
}

func parseLifetime(text string) (string, error) {
	if text = strings.TrimSpace(text); text == "" || strings.EqualFold(text, "never") {
		return "-1", nil
	}
	length, err := model.ParseDuration(text)
	seconds := int64(length) / 1e9
	if err == nil && seconds == 0 {
		err = errors.New("it must be a second or more")
	}
	if err != nil {
		return "", apierror.Usagef("lifetime: %w", err)
	}
	return strconv.FormatInt(seconds, 10), nil
}

func uncacheStatement(name string) string {
	return "OFFSITE UNCACHE TABLE " + sqlName(name) + " NOWAIT;"
}

// plainTable matches a source's table that needs no quotes. A name without a dot could be a keyword.
var plainTable = regexp.MustCompile(`^[a-z_][a-z0-9_]*\.[a-z_][a-z0-9_]*$`)

func sqlName(dataset string) string {
	if plainTable.MatchString(dataset) {
		return dataset
	}
	return model.SQLName(dataset)
}

// executeStatement executes a dialog's SQL as the signed-in user. The statement checks their
// permissions.
func (c *Console) executeStatement(req userRequest) (string, error) {
	rows, err := c.ops.SQL.Run(req.ctx, req.principal, query.Request{SQL: req.formValue("sql")})
	if err != nil {
		return "", err
	}
	defer rows.Close()
	if req.hasValue("ends") {
		return pageURL("caches"), rows.Err()
	}
	return pageURL("cache", "name", req.formValue("name")), rows.Err()
}
