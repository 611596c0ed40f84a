package statements

import (
	"context"
	"errors"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/coordinator/internal/dispatch"
	"github.com/larder-cache/larder/coordinator/jobs"
	"github.com/larder-cache/larder/coordinator/policy"
	"github.com/larder-cache/larder/coordinator/status"
	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
)

// Config holds the dependencies of a Service.
type Config struct {
	Catalog *catalog.Catalog
	Router  *query.Router
	Meter   *telemetry.Meter
	// CheckAvailable, if set, returns an error while this server must not serve queries.
	CheckAvailable func() error

	Definitions  *definitions.Service
	Jobs         *jobs.Service
	Status       *status.Service
	Policies     *policy.Service
	PolicyEngine *policy.Engine
	Dispatcher   *dispatch.Dispatcher
}

// A Service implements the operations on SQL text. They ignore the User of a request, and run it as
// their principal.
type Service struct{ config Config }

// New returns a Service.
func New(config Config) *Service { return &Service{config} }

// bindPrincipal sets the user whose access rules the router applies to request.
func (s *Service) bindPrincipal(ctx context.Context, principal authz.Principal, request *query.Request) error {
	p, err := authz.Load(ctx, s.config.Catalog, principal)
	request.User = p.User()
	return err
}

// Run starts a query, or runs larder's own statements. The caller closes the rows. Every error is a
// *pg.Error.
func (s *Service) Run(ctx context.Context, principal authz.Principal, request query.Request) (*query.Rows, error) {
	startedAt := time.Now()
	ctx, span := telemetry.Start(ctx, "sql")
	rows, err := s.startSQL(ctx, principal, request)
	s.observeSQL(ctx, span, time.Since(startedAt), rows, err)
	return rows, err
}

func (s *Service) startSQL(ctx context.Context, principal authz.Principal, request query.Request) (*query.Rows, error) {
	if s.config.CheckAvailable != nil {
		if cause := s.config.CheckAvailable(); cause != nil {
			return nil, pg.Errorf(pg.NotAvailable, "%s", cause)
		}
	}
	if err := s.bindPrincipal(ctx, principal, &request); err != nil {
		return nil, err
	}
	if IsStatement(request.SQL) {
		if catalog.CallerOf(ctx).Frontend == "" { // The other frontends that accept SQL have already set the caller.
			ctx = authz.WithCaller(ctx, catalog.BySQL, principal)
		}
		return s.runScript(ctx, principal, request)
	}
	rows, err := s.config.Router.Run(ctx, request)
	if err != nil {
		return nil, refineSyntaxError(request.SQL, err)
	}
	// A client's automatic pg_catalog queries are excluded from the statistics.
	if len(rows.Datasets) > 0 || request.System.Table == nil {
		s.config.PolicyEngine.RecordQuery(ctx, request, rows.Datasets)
	}
	return rows, nil
}

// observeSQL records only the SQLSTATE of an error, because its message can quote a URL from the
// statement.
func (s *Service) observeSQL(ctx context.Context, span telemetry.Span, elapsed time.Duration, rows *query.Rows, err error) {
	s.config.Meter.RecordQuery(ctx, elapsed, err)
	switch failure, hasCode := errors.AsType[*pg.Error](err); {
	case !telemetry.IsTracingEnabled():
	case err == nil:
		span.End(nil, telemetry.Layer.String(string(rows.Layer)), telemetry.Dataset.StringSlice(rows.Datasets))
	case hasCode:
		span.End(errors.New("SQLSTATE " + failure.Code))
	default:
		span.End(errors.New("SQLSTATE " + pg.Internal))
	}
}

// Describe returns the parameter and column types of a query or a statement without running it.
func (s *Service) Describe(ctx context.Context, principal authz.Principal, request query.Request) (query.Description, error) {
	if err := s.bindPrincipal(ctx, principal, &request); err != nil {
		return query.Description{}, err
	}
	if IsStatement(request.SQL) {
		return s.describeScript(ctx, principal, request)
	}
	description, err := s.config.Router.Describe(ctx, request)
	return description, refineSyntaxError(request.SQL, err)
}

// Explain reports where a query would read each of its datasets from, with the reason.
func (s *Service) Explain(ctx context.Context, principal authz.Principal, request query.Request) ([]query.Read, error) {
	if err := s.bindPrincipal(ctx, principal, &request); err != nil {
		return nil, err
	}
	if IsStatement(request.SQL) {
		return nil, pg.Errorf(pg.NotSupported, "only a query can be explained, and this is one of larder's own statements")
	}
	return s.config.Router.Explain(ctx, request)
}

func refineSyntaxError(sql string, err error) error {
	if failure, ok := errors.AsType[*pg.Error](err); ok {
		return RefineSyntaxError(sql, failure)
	}
	return err
}
