package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/coordinator/policy"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/workflows"
)

const authorizationFile = `
mappings:
  orders: {source: shop, table: orders, cache: memory}
jobs:
  hourly: {refresh: [orders]}
roles:
  none: {}
  reader: {read: {orders: {}}}
users:
  nobody: {role: none, token: nobody-token}
  reader: {role: reader, token: reader-token}
`

// findOperations returns the coordinator's operations by name: every method of its exported
// fields, and its own methods except those that only the composition root calls.
func findOperations(c *coordinator.Coordinator) map[string]reflect.Value {
	operations := map[string]reflect.Value{}
	addMethods := func(prefix string, receiver reflect.Value) {
		for method, value := range receiver.Methods() {
			operations[prefix+method.Name] = value
		}
	}
	addMethods("", reflect.ValueOf(c))
	for _, name := range []string{"RunServices", "Drain", "InFleet"} {
		delete(operations, name)
	}
	for field, value := range reflect.ValueOf(c).Elem().Fields() {
		if field.IsExported() {
			addMethods(field.Name+".", value)
		}
	}
	return operations
}

// callOperation calls operation with args after its context and principal, and returns its first
// result, if it has one besides the error.
func callOperation(ctx context.Context, operation reflect.Value, principal authz.Principal, args []any) (result any, err error) {
	in := []reflect.Value{reflect.ValueOf(ctx), reflect.ValueOf(principal)}
	for _, arg := range args {
		in = append(in, reflect.ValueOf(arg))
	}
	out := operation.Call(in)
	if err, _ = out[len(out)-1].Interface().(error); len(out) > 1 {
		result = out[0].Interface()
	}
	return result, err
}

// An operationCase is a call's arguments, and the check of its outcome for a user whose role is empty.
type operationCase struct {
	check func(t *testing.T, result any, err error)
	args  []any
}

func isDenied(t *testing.T, result any, err error) {
	assert.Equal(t, pg.Denied, pg.Code(err), "%v", err)
	assert.Empty(t, result)
}

func isNotFound(t *testing.T, result any, err error) {
	assert.ErrorAs(t, err, &apierror.NotFound{})
	assert.Empty(t, result)
}

func isEmpty(t *testing.T, result any, err error) {
	assert.NoError(t, err)
	assert.Empty(t, result)
}

func TestEveryOperationAuthorizesItsPrincipal(t *testing.T) {
	t.Parallel()
	_, shop := newOrdersAndUsers(t)
	s := startStack(t, shop+authorizationFile)
	job := requireSucceeded(t, s.await(t, s.submit(t, workflows.JobRequest{Job: "hourly"}).ID))
	settings := model.JobSettings{Refresh: []string{"orders"}}
	require.NoError(t, s.Coordinator.Definitions.CreateJob(t.Context(), authz.Owner(), "manual", settings))
	// request.User is empty, which the router interprets as the owner.
	request, refresh := query.Request{SQL: "select count(*) from orders"}, workflows.JobRequest{Names: []string{"orders"}}
	s.queryRows(t, request.SQL)

	file, search := s.file("{}"), catalog.Search{Limit: 10}
	newCase := func(check func(*testing.T, any, error), args ...any) operationCase { return operationCase{check, args} }
	cases := map[string]operationCase{
		"Definitions.Plan":           newCase(isDenied, file),
		"Definitions.Apply":          newCase(isDenied, file, definitions.ApplyOptions{}),
		"Definitions.FileDiffers":    newCase(isEmpty, file),
		"Definitions.Cache":          newCase(isDenied, definitions.CacheRequest{Name: "shop.users"}),
		"Definitions.Uncache":        newCase(isDenied, "orders"),
		"Definitions.CreateJob":      newCase(isDenied, "new", settings),
		"Definitions.EditJob":        newCase(isDenied, "manual", settings),
		"Definitions.DeleteJob":      newCase(isDenied, "manual"),
		"Definitions.FindRuntimeJob": newCase(isDenied, "manual"),

		"Jobs.Submit":            newCase(isDenied, refresh),
		"Jobs.Check":             newCase(isDenied, refresh),
		"Jobs.Receive":           newCase(isDenied, workflows.Message{Kind: "refresh", Body: []byte(`{"names": ["orders"]}`)}),
		"Jobs.Wait":              newCase(isNotFound, job.ID, time.Minute),
		"Jobs.Retry":             newCase(isNotFound, job.ID),
		"Jobs.Cancel":            newCase(isNotFound, job.ID),
		"Jobs.Pause":             newCase(isDenied, "hourly"),
		"Jobs.Resume":            newCase(isDenied, "orders"),
		"Jobs.List":              newCase(isEmpty),
		"Jobs.ListRuns":          newCase(isEmpty, "", 10),
		"Jobs.ListRecentRuns":    newCase(isEmpty, []string{"orders"}, 10),
		"Jobs.ListRunningRuns":   newCase(isEmpty),
		"Jobs.ListOpenLoads":     newCase(isEmpty),
		"Jobs.SearchRuns":        newCase(isEmpty, search),
		"Jobs.SearchExecutions":  newCase(isEmpty, search),
		"Jobs.FindRunInitiators": newCase(isEmpty, job.Runs),
		"Jobs.FindJobInitiator":  newCase(isNotFound, job),
		"Jobs.FollowEvents": newCase(
			func(t *testing.T, _ any, err error) { assert.ErrorIs(t, err, context.Canceled) },
			func(subject string, _ []byte) error { return errors.New("received " + subject) }),

		"Status.ListCaches":       newCase(isEmpty),
		"Status.ListDatasets":     newCase(isEmpty),
		"Status.ListDatasetNames": newCase(isEmpty),
		"Status.DescribeDataset":  newCase(isDenied, "orders"),
		"Status.ListSources":      newCase(isEmpty),
		"Status.ListTables":       newCase(isNotFound, "shop", time.Duration(0)),
		"Status.DescribeInSource": newCase(isDenied, "orders"),
		"Status.ListNodes":        newCase(isDenied),
		"Status.DescribeFleet":    newCase(isDenied),
		"Status.CountLayerHits": newCase(func(t *testing.T, result any, err error) {
			isEmpty(t, result.(query.LayerCounts).All, err)
			assert.Empty(t, result.(query.LayerCounts).Datasets)
		}),
		"Status.NewMetricsHandler": newCase(func(t *testing.T, result any, err error) {
			require.NoError(t, err)
			response := httptest.NewRecorder()
			result.(http.Handler).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			assert.Contains(t, response.Body.String(), "larder_")
			assert.NotContains(t, response.Body.String(), "orders")
		}),

		"SQL.Run":      newCase(isDenied, request),
		"SQL.Describe": newCase(isDenied, request),
		"SQL.Explain":  newCase(isDenied, request),

		"Policies.Update":              newCase(isDenied, policy.UpdateRequest{Type: model.Other, Scans: 1, Tier: model.Memory}),
		"Policies.Delete":              newCase(isDenied, model.Other),
		"Policies.List":                newCase(isEmpty),
		"Policies.ListQueryStatistics": newCase(isEmpty),
		"Policies.ListTableStatistics": newCase(isEmpty, (*string)(nil)),
		"Policies.DeleteStatistics":    newCase(isDenied),

		"LoadPermissions": newCase(func(t *testing.T, result any, err error) {
			require.NoError(t, err)
			assert.False(t, result.(authz.Permissions).CanView("orders"))
		}),
	}

	operations := findOperations(s.Coordinator)
	require.Equal(t, slices.Sorted(maps.Keys(operations)), slices.Sorted(maps.Keys(cases)), "every operation needs a case")
	for name, operation := range operations {
		t.Run(name, func(t *testing.T) {
			for _, principal := range []authz.Principal{{}, authz.User(""), authz.User("removed"), authz.User(model.Owner)} {
				result, err := callOperation(t.Context(), operation, principal, cases[name].args)
				isDenied(t, result, err)
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if name == "Jobs.FollowEvents" {
				go cancelAfterEvents(t, s, cancel)
			}
			result, err := callOperation(ctx, operation, authz.User("nobody"), cases[name].args)
			cases[name].check(t, result, err)
		})
	}
}

// cancelAfterEvents runs jobs until the owner has received their events, and then calls cancel.
func cancelAfterEvents(t *testing.T, s *stack, cancel context.CancelFunc) {
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		defer stop()
		remaining := 4
		_ = s.Coordinator.Jobs.FollowEvents(ctx, authz.Owner(), func(string, []byte) error { // Only its return matters.
			if remaining--; remaining == 0 {
				return io.EOF
			}
			return nil
		})
	}()
	defer cancel()
	for ctx.Err() == nil {
		job, err := s.Coordinator.Jobs.Submit(t.Context(), authz.Owner(), workflows.JobRequest{Job: "hourly"})
		if err == nil {
			_, err = s.Coordinator.Jobs.Wait(t.Context(), authz.Owner(), job.ID, waitTimeout)
		}
		if !assert.NoError(t, err) {
			return
		}
	}
}

func TestRunLimitIsTheSameForEveryPrincipal(t *testing.T) {
	t.Parallel()
	_, shop := newOrdersAndUsers(t)
	s := startStack(t, shop+authorizationFile)
	s.refresh(t, "orders")
	s.refresh(t, "orders")
	for _, principal := range []authz.Principal{authz.Owner(), authz.User("reader")} {
		for limit, expectedCount := range map[int]int{0: 2, 1: 1, 10_000: 2} {
			runs, err := s.Coordinator.Jobs.ListRuns(t.Context(), principal, "orders", limit)
			require.NoError(t, err)
			assert.Len(t, runs, expectedCount, "limit %d", limit)
		}
		for _, limit := range []int{-1, 10_001} {
			_, err := s.Coordinator.Jobs.ListRuns(t.Context(), principal, "orders", limit)
			assert.ErrorAs(t, err, &apierror.Usage{})
			assert.ErrorContains(t, err, fmt.Sprintf("the limit is %d", limit))
		}
	}
}
