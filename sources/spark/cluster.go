package spark

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/spark-connect-go/spark/sparkerrors"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/larder-cache/larder/internal/fault"
)

const maxMessageLength = 600

// A cluster holds the settings of an sc:// URL.
type cluster struct {
	address string
	user    string
	tls     bool
	headers map[string]string
	// sharedDirectories is set if every executor mounts larder's directories at the same paths.
	sharedDirectories bool
	secrets           []string // redacted from errors
}

// parseURL never quotes the URL in an error.
func parseURL(address string) (*cluster, error) {
	base, settings, _ := strings.Cut(address, ";")
	parsed, err := url.Parse(base)
	if err != nil || parsed.Scheme != "sc" || parsed.Hostname() == "" || parsed.User != nil || len(parsed.Path) > 1 || parsed.RawQuery != "" {
		return nil, errors.New("a Spark URL is written sc://host:15002, with any settings after it as /;name=value;name=value")
	}
	c := &cluster{address: net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "15002")), user: "larder", headers: map[string]string{}}
	for setting := range strings.SplitSeq(settings, ";") {
		name, value, _ := strings.Cut(setting, "=")
		switch value = unescapeValue(value); name {
		case "":
		case "user_id":
			c.user = value
		case "use_ssl":
			c.tls = c.tls || strings.EqualFold(value, "true")
		case "shared_folders":
			c.sharedDirectories = strings.EqualFold(value, "true")
		case "token":
			c.headers["authorization"], c.secrets = "Bearer "+value, append(c.secrets, value)
			c.tls = c.tls || parsed.Hostname() != "localhost" && !net.ParseIP(parsed.Hostname()).IsLoopback()
		default:
			c.headers[name] = value
		}
	}
	return c, nil
}

func unescapeValue(value string) string {
	if plain, err := url.PathUnescape(value); err == nil {
		return plain
	}
	return value
}

var (
	// permanentClasses are the SQLSTATE classes of invalid SQL, invalid values and missing
	// privileges.
	permanentClasses = []string{"0A", "21", "22", "28", "3D", "3F", "42", "P0"}
	// permanentCauses matches permanent JDBC errors, which have no SQLSTATE.
	permanentCauses = regexp.MustCompile(`(?i)No suitable driver|ClassNotFound|SQLSyntaxError|syntax error|does(n't| not) exist|authentication failed|Access denied|permission denied|USER_RAISED_EXCEPTION`)
	// messageSuffix matches the plans, SQL and stack traces that follow Spark's error message.
	messageSuffix = regexp.MustCompile(`(?s)(;?\s*SQLSTATE: |\n\s*(==|at |JVM stacktrace|Driver stacktrace)).*`)
)

// classifyError shortens a Spark error, redacts secrets, and marks it as permanent if it is not
// retryable.
func (c *cluster) classifyError(err error) error {
	cause, ok := errors.AsType[*sparkerrors.SparkError](err)
	if _, fromRPC := status.FromError(err); !ok && fromRPC && err != nil {
		cause = sparkerrors.FromRPCError(err)
	} else if !ok {
		return err
	}
	message := cause.Message
	for _, secret := range c.secrets {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "xxxxx")
		}
	}
	message = strings.Join(strings.Fields(messageSuffix.ReplaceAllString(message, "")), " ")
	err = fmt.Errorf("spark at %s: %.*s", c.address, maxMessageLength, message)
	if cause.Code == codes.Unauthenticated || cause.Code == codes.PermissionDenied ||
		len(cause.SqlState) > 2 && slices.Contains(permanentClasses, cause.SqlState[:2]) || permanentCauses.MatchString(cause.Reason+cause.Message) {
		return fault.Permanent(err)
	}
	return err
}
