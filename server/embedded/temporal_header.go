package embedded

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// routingHeader is an optional hint for proxies, into which the SDK copies the workflow id.
const routingHeader = "temporal-resource-id"

// dropInvalidRoutingHeader lets a job's id be any text. gRPC fails a call whose header is not
// printable ASCII.
func dropInvalidRoutingHeader(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	headers, _ := metadata.FromOutgoingContext(ctx)
	if strings.ContainsFunc(strings.Join(headers[routingHeader], ""), func(r rune) bool { return r < ' ' || r > '~' }) {
		headers.Delete(routingHeader)
		ctx = metadata.NewOutgoingContext(ctx, headers)
	}
	return invoke(ctx, method, request, reply, conn, options...)
}
