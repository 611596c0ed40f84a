package spark

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"time"

	"github.com/apache/spark-connect-go/spark/sql"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

const (
	closeTimeout  = 15 * time.Second
	maxReplyBytes = 128 << 20
	interruptAll  = `, "interrupt_type": "INTERRUPT_TYPE_ALL"`
)

// sessionSettings make a session read and write values as larder does, and disable variable
// substitution.
var sessionSettings = map[string]string{
	"spark.sql.session.timeZone":                       "UTC",
	"spark.sql.datetime.java8API.enabled":              "true",
	"spark.sql.variable.substitute":                    "false",
	"spark.sql.files.ignoreMissingFiles":               "false",
	"spark.sql.files.ignoreCorruptFiles":               "false",
	"spark.sql.parquet.outputTimestampType":            "TIMESTAMP_MICROS",
	"spark.sql.parquet.datetimeRebaseModeInWrite":      "CORRECTED",
	"spark.sql.parquet.datetimeRebaseModeInRead":       "CORRECTED",
	"spark.sql.parquet.writeLegacyFormat":              "false",
	"spark.sql.parquet.fieldId.write.enabled":          "true",
	"spark.sql.parquet.compression.codec":              "snappy",
	"mapreduce.fileoutputcommitter.marksuccessfuljobs": "true",
}

// A session is a Spark Connect session, on a dedicated connection.
type session struct {
	sql.SparkSession
	*cluster
	conn *grpc.ClientConn
	id   string
}

// A channel gives spark-connect-go a connection that captures the session id. The library does not
// expose the id, and cannot interrupt or end a session.
type channel struct{ *session }

func (c channel) User() string               { return c.user }
func (c channel) Headers() map[string]string { return c.headers }
func (channel) SessionId() string            { return "" } //nolint:revive // the library's name
func (channel) UserAgent() string            { return "larder" }

func (c channel) Build(context.Context) (conn *grpc.ClientConn, err error) {
	transport := insecure.NewCredentials()
	if c.tls {
		transport = credentials.NewTLS(&tls.Config{})
	}
	captureSessionID := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if named, ok := request.(interface{ GetSessionId() string }); ok {
			c.id = named.GetSessionId()
		}
		return invoke(metadata.NewOutgoingContext(ctx, metadata.New(c.headers)), method, request, reply, conn, options...)
	}
	c.conn, err = grpc.NewClient(c.address, grpc.WithTransportCredentials(transport), grpc.WithUnaryInterceptor(captureSessionID),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)))
	return c.conn, err
}

func (c *cluster) connect(ctx context.Context) (s *session, err error) {
	s = &session{cluster: c}
	s.SparkSession, err = sql.NewSessionBuilder().WithChannelBuilder(channel{s}).Build(ctx)
	return s, err
}

func (s *session) configure(ctx context.Context) error {
	for name, value := range sessionSettings {
		if err := s.Config().Set(ctx, name, value); err != nil {
			return err
		}
	}
	return nil
}

// close stops the session's running operations, even if ctx is cancelled.
func (s *session) close(ctx context.Context) {
	interrupted := ctx.Err() != nil
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	// If these calls fail, the cluster expires the session later.
	if interrupted {
		_ = s.invoke(ctx, "Interrupt", interruptAll)
	}
	_ = s.invoke(ctx, "ReleaseSession", "")
	_ = s.conn.Close()
}

// invoke calls a method whose messages the library registers but does not export.
func (s *session) invoke(ctx context.Context, method, moreJSON string) error {
	var messages [2]protoreflect.ProtoMessage
	for i, suffix := range [2]string{"Request", "Response"} {
		kind, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName("spark.connect." + method + suffix))
		if err != nil {
			return err
		}
		messages[i] = kind.New().Interface()
	}
	user, _ := json.Marshal(s.user) // marshaling a string cannot fail
	request := fmt.Appendf(nil, `{"session_id": %q, "user_context": {"user_id": %s}%s}`, s.id, user, moreJSON)
	if err := protojson.Unmarshal(request, messages[0]); err != nil {
		return err
	}
	return s.conn.Invoke(ctx, "/spark.connect.SparkConnectService/"+method, messages[0], messages[1])
}

// queryStrings runs a query with a small result, whose first columnCount columns are text. NULL is
// "".
func (s *session) queryStrings(ctx context.Context, query string, columnCount int) ([][]string, error) {
	frame, err := s.Sql(ctx, query)
	if err != nil {
		return nil, err
	}
	rows, err := frame.Collect(ctx)
	texts := make([][]string, len(rows))
	for i, row := range rows {
		texts[i] = make([]string, columnCount)
		for j := range texts[i] {
			texts[i][j], _ = row.At(j).(string)
		}
	}
	return texts, err
}
