package external

import (
	"context"
	"fmt"
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/larder-cache/larder/workflows"
)

var attributes = []string{
	workflows.SearchDataset.GetName(), workflows.SearchJob.GetName(), workflows.SearchOperation.GetName(), workflows.SearchTier.GetName(),
}

// addAttributes needs operator permissions only if a search attribute is missing.
func (c *Cluster) addAttributes(ctx context.Context) error {
	if err := c.probeAttributes(ctx); !isErrorType[*serviceerror.InvalidArgument](err) {
		return err
	}
	operator := c.Client.OperatorService()
	add := func() error {
		listed, err := operator.ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: c.Namespace})
		if err != nil {
			return err
		}
		missing := map[string]enums.IndexedValueType{}
		for _, name := range attributes {
			switch kind, ok := listed.GetCustomAttributes()[name]; {
			case !ok:
				missing[name] = enums.INDEXED_VALUE_TYPE_KEYWORD
			case kind != enums.INDEXED_VALUE_TYPE_KEYWORD:
				return fmt.Errorf("%s already exists with type %s", name, kind)
			}
		}
		if len(missing) > 0 {
			_, err = operator.AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{Namespace: c.Namespace, SearchAttributes: missing})
		}
		return err
	}
	// When several processes start concurrently, all but one may be rejected at first.
	err := retryUntilPropagated(ctx, func(ctx context.Context) error {
		if err := add(); err != nil && !isErrorType[*serviceerror.Unavailable](err) && !isErrorType[*serviceerror.AlreadyExists](err) {
			return err
		}
		return c.probeAttributes(ctx)
	})
	if err != nil {
		return fmt.Errorf("larder needs the search attributes %s as Keywords, and could not add them (%w); "+
			"have an operator run `temporal operator search-attribute create --namespace %s --type Keyword --name NAME` for each",
			strings.Join(attributes, ", "), err, c.Namespace)
	}
	return nil
}

// probeAttributes fails with InvalidArgument unless every search attribute exists and has a text
// type.
func (c *Cluster) probeAttributes(ctx context.Context) error {
	_, err := c.Client.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{
		Namespace: c.Namespace, Query: strings.Join(attributes, " STARTS_WITH '-' AND ") + " STARTS_WITH '-'",
	})
	return err
}
