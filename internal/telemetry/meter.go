package telemetry

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	scraped "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
)

// A Meter holds the metrics of one server or worker, for both /metrics and OTLP. A nil Meter
// records nothing.
type Meter struct {
	instruments
	provider *sdk.MeterProvider
	registry *prometheus.Registry
}

// NewMeter returns a meter, which also exports over OTLP if the OTEL_* variables enable that.
func NewMeter(ctx context.Context) (*Meter, error) {
	m := &Meter{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector())
	pullExporter, err := scraped.New(scraped.WithRegisterer(m.registry), scraped.WithoutScopeInfo(), scraped.WithoutTargetInfo())
	if err != nil {
		return nil, err
	}
	// The definitions bound the label cardinality. A limit could drop the series of a stale cache.
	options := []sdk.Option{sdk.WithReader(pullExporter), sdk.WithResource(processResource()), sdk.WithCardinalityLimit(0)}
	pushExporter, err := newMetricExporter(ctx)
	if err != nil {
		return nil, err
	}
	if pushExporter != nil {
		options = append(options, sdk.WithReader(sdk.NewPeriodicReader(pushExporter)))
	}
	m.provider = sdk.NewMeterProvider(options...)
	m.instruments, err = newInstruments(m.provider.Meter(scope))
	return m, err
}

func newMetricExporter(ctx context.Context) (sdk.Exporter, error) {
	switch protocol, err := exportProtocol("METRICS"); protocol {
	case "":
		return nil, err
	case protocolGRPC:
		return otlpmetricgrpc.New(ctx)
	default:
		return otlpmetrichttp.New(ctx)
	}
}

// Close exports the metrics one last time.
func (m *Meter) Close() { flush(m.provider.Shutdown) }

type meterKey struct{}

// WithMeter returns a context that carries m.
func WithMeter(ctx context.Context, m *Meter) context.Context {
	return context.WithValue(ctx, meterKey{}, m)
}

// MeterFromContext returns the meter of ctx, or nil.
func MeterFromContext(ctx context.Context) *Meter {
	m, _ := ctx.Value(meterKey{}).(*Meter)
	return m
}

// An Observable is an asynchronous metric: its values are stored elsewhere and read at collection
// time.
type Observable struct {
	Name, Help string
	// Counter marks the metric as monotonic. Prometheus adds _total to the name.
	Counter bool
}

// A ReportFunc records one value of observable. labels alternates names and values.
type ReportFunc func(observable Observable, value int64, labels ...string)

// Observe registers collect to be called whenever metrics are collected.
func (m *Meter) Observe(collect func(context.Context, ReportFunc) error, observables ...Observable) error {
	meter, registered := m.provider.Meter(scope), map[Observable]metric.Int64Observable{}
	all, errs := make([]metric.Observable, len(observables)), make([]error, len(observables))
	for i, observable := range observables {
		if help := metric.WithDescription(observable.Help); observable.Counter {
			registered[observable], errs[i] = meter.Int64ObservableCounter(observable.Name, help)
		} else {
			registered[observable], errs[i] = meter.Int64ObservableGauge(observable.Name, help)
		}
		all[i] = registered[observable]
	}
	_, err := meter.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		// Returning an error here would prevent the export of all other metrics.
		if err := collect(ctx, func(observable Observable, value int64, labels ...string) {
			observer.ObserveInt64(registered[observable], value, withLabels(labels...))
		}); err != nil {
			logExportError(err)
		}
		return nil
	}, all...)
	return errors.Join(append(errs, err)...)
}

func withLabels(labels ...string) metric.MeasurementOption {
	attributes := make([]attribute.KeyValue, len(labels)/2)
	for i := range attributes {
		attributes[i] = attribute.String(labels[2*i], labels[2*i+1])
	}
	return metric.WithAttributeSet(attribute.NewSet(attributes...))
}

// Handler serves the metrics to Prometheus, without the series that have a hidden label.
func (m *Meter) Handler(hidden func(label, value string) bool) http.Handler {
	isHidden := func(series *dto.Metric) bool {
		return slices.ContainsFunc(series.GetLabel(), func(l *dto.LabelPair) bool { return hidden(l.GetName(), l.GetValue()) })
	}
	return promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := m.registry.Gather()
		return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool {
			family.Metric = slices.DeleteFunc(family.Metric, isHidden)
			return len(family.Metric) == 0
		}), err
	}), promhttp.HandlerOpts{})
}

// BoolValue converts a boolean to the metric value 1 or 0.
func BoolValue(set bool) int64 {
	if set {
		return 1
	}
	return 0
}
