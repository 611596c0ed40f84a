package statements

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/internal/draft"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/stream"
)

// A statementCall is the context of one statement's execution.
type statementCall struct {
	Config
	Statement
	service     *Service
	principal   authz.Principal
	permissions authz.Permissions
	// request is the request that contains the statement. SET modifies it.
	request *query.Request
}

// statementHandlers maps each kind of statement to its implementation and result columns.
var statementHandlers = map[Kind]statementHandler{
	Cache:            newHandler(runColumns, statementCall.cache),
	Uncache:          newHandler(runColumns, statementCall.uncache),
	Refresh:          newHandler(runColumns, statementCall.refreshOrValidate),
	Validate:         newHandler(runColumns, statementCall.refreshOrValidate),
	RunJob:           newHandler(runColumns, statementCall.runJob),
	Progress:         newHandler(progressColumns, statementCall.showProgress),
	ShowCaches:       newHandler(cacheColumns, statementCall.showCaches),
	ShowJobs:         newHandler(jobColumns, statementCall.showJobs),
	UpdatePolicy:     newHandler(policyColumns, statementCall.updatePolicy),
	DeletePolicy:     newHandler(policyColumns, statementCall.deletePolicy),
	ShowPolicy:       newHandler(policyColumns, statementCall.showPolicy),
	ShowQueries:      newHandler(queryColumns, statementCall.showQueries),
	ShowTables:       newHandler(tableColumns, statementCall.showTables),
	DeleteStatistics: newHandler(countColumn("deleted"), statementCall.deleteStatistics),
	ClearResults:     newHandler(countColumn("cleared"), statementCall.clearResults),
	Explain:          newHandler(readColumns, statementCall.explain),
	Set:              newHandler(settingColumns, statementCall.set),
	SetTimeZone:      newHandler(settingColumns, statementCall.setTimeZone),
}

// runScript runs statements in order until one fails, and returns the rows of the last. None runs
// if any has a syntax error.
func (s *Service) runScript(ctx context.Context, principal authz.Principal, request query.Request) (*query.Rows, error) {
	script, err := Parse(request.SQL, func(n int) (string, error) {
		if n > len(request.Params) {
			return "", fmt.Errorf("there is no parameter $%d", n)
		} else if request.Params[n-1].Null {
			return "", fmt.Errorf("parameter $%d cannot be null", n)
		}
		return request.Params[n-1].Text, nil
	})
	if err != nil {
		return nil, err
	}
	if text := cmp.Or(script.Query, script.Last().Query); text != "" && !IsStatement(text) {
		if _, err := query.Inputs(text); err != nil {
			return nil, refineSyntaxError(text, err)
		}
	}
	var rows *query.Rows
	for _, statement := range script.Statements {
		if rows, err = s.runStatement(ctx, principal, statement, &request); err != nil {
			return nil, err
		}
	}
	if request.SQL = script.Query; request.SQL != "" {
		return s.Run(ctx, principal, request)
	}
	return rows, nil
}

func (s *Service) runStatement(ctx context.Context, principal authz.Principal, statement Statement, request *query.Request) (*query.Rows, error) {
	zone, err := pg.LoadZone(request.TimeZone)
	if err != nil {
		return nil, err
	}
	if limit := request.Timeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, pg.Errorf(pg.Cancelled, "the statement ran past its limit of %s", limit))
		defer cancel()
	}
	// Sync so that results and permissions reflect all changes by other processes.
	err = s.config.Catalog.Definitions.Sync(ctx)
	sc := statementCall{Config: s.config, Statement: statement, service: s, principal: principal, request: request}
	if err == nil {
		sc.permissions, err = authz.Load(ctx, sc.Catalog, principal)
	}
	var rows *query.Rows
	if err == nil {
		rows, err = statementHandlers[statement.Kind].run(ctx, sc, zone)
	}
	if err != nil {
		return nil, sc.toSQLError(ctx, err)
	}
	return rows, nil
}

func (s *Service) describeScript(ctx context.Context, principal authz.Principal, request query.Request) (query.Description, error) {
	script, err := Parse(request.SQL, nil)
	if err != nil {
		return query.Description{}, err
	}
	if request.SQL = script.Query; request.SQL != "" {
		return s.Describe(ctx, principal, request)
	}
	description := query.Description{Params: slices.Repeat([]pg.Type{{Kind: pg.Text}}, script.Params)}
	if request.SQL = script.Last().Query; request.SQL != "" && !IsStatement(request.SQL) {
		description, err = s.Describe(ctx, principal, request)
	}
	description.Columns = statementHandlers[script.Last().Kind].columns
	return description, err
}

var flagsAsClauses = strings.NewReplacer("--from", "FROM", "--to", "TO", "--partition", "PARTITION")

// toSQLError gives an operation's error a SQLSTATE, and the position of the option or the name that
// it refers to.
func (sc statementCall) toSQLError(ctx context.Context, err error) error {
	if failure, ok := errors.AsType[*pg.Error](err); ok {
		return failure
	}
	switch optionErr := sc.Options.LocateError(err); {
	case ctx.Err() != nil:
		return stream.ClassifyError(ctx, "")
	case optionErr != nil:
		return optionErr
	case errors.As(err, &apierror.NotFound{}) && sc.Kind == RunJob:
		return sc.Name.Errorf(pg.UndefinedObject, "%v", err)
	case errors.As(err, &apierror.NotFound{}):
		return sc.Name.Errorf(pg.UndefinedTable, "%v", err)
	case errors.As(err, &apierror.Usage{}):
		return sc.Name.Errorf(pg.InvalidParameter, "%s", flagsAsClauses.Replace(err.Error()))
	}
	return &pg.Error{Code: pg.NotAvailable, Message: err.Error(), Cause: err}
}

var settingColumns = []column[[2]string]{
	textColumn("name", func(setting [2]string) string { return setting[0] }),
	textColumn("setting", func(setting [2]string) string { return setting[1] }),
}

// set applies to the rest of the request. A PostgreSQL connection stores its own settings.
func (sc statementCall) set(context.Context) ([][2]string, error) {
	switch sc.Name.Text {
	case SettingLive:
		sc.request.Live = sc.On
	case SettingResultCache:
		sc.request.NoResultCache = !sc.On
	case SettingProjections:
		sc.request.NoProjections = !sc.On
	}
	return [][2]string{{"larder." + sc.Name.Text, map[bool]string{true: "on", false: "off"}[sc.On]}}, nil
}

func (sc statementCall) setTimeZone(context.Context) ([][2]string, error) {
	sc.request.TimeZone = sc.Name.Text
	return [][2]string{{"TimeZone", sc.Name.Text}}, nil
}

var readColumns = []column[query.Read]{
	textColumn("dataset", func(r query.Read) string { return r.Dataset }),
	textColumn("from", func(r query.Read) string { return r.From }),
	timestampColumn("fresh_as_of", func(r query.Read) *time.Time { return r.FreshAsOf }),
	textColumn("reason", func(r query.Read) string { return r.Reason }),
}

func (sc statementCall) explain(ctx context.Context) ([]query.Read, error) {
	request := *sc.request
	request.SQL = sc.Query
	return sc.service.Explain(ctx, sc.principal, request)
}

// clearResults returns the number of results cleared on this server. Other servers see the new
// generation with the definitions, or at startup if they are down.
func (sc statementCall) clearResults(ctx context.Context) ([]int64, error) {
	if err := sc.permissions.AuthorizeOperateAll("run " + string(sc.Kind)); err != nil {
		return nil, err
	}
	cleared := sc.Router.ClearResults()
	return []int64{int64(cleared)}, draft.Edit(ctx, sc.Catalog, func(ctx context.Context, d *draft.Draft) error {
		d.State.Runtime.ResultGeneration = rand.Text()
		return d.Commit(ctx)
	})
}
