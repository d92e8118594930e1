import { destinationsIn } from '../../../src/features/telemetry/destinations';

const ENDPOINT = { OTEL_EXPORTER_OTLP_ENDPOINT: 'https://collector.example/otlp/' };

function urlsIn(env) {
  const warnings = [];
  const destinations = destinationsIn(env, (message) => warnings.push(message));
  return { urls: Object.values(destinations).flatMap((one) => one?.url ?? []), warnings };
}

test.each([
  [{}, []],
  [{ OTEL_SERVICE_NAME: 'other', OTEL_EXPORTER_OTLP_ENDPOINT: ' ' }, []],
  [{ ...ENDPOINT, OTEL_SDK_DISABLED: 'TRUE' }, []],
  [
    { ...ENDPOINT, OTEL_LOGS_EXPORTER: 'none' },
    ['traces', 'metrics'].map((of) => `https://collector.example/otlp/v1/${of}`),
  ],
  [{ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: 'https://collector.example/spans' }, ['https://collector.example/spans']],
  [{ OTEL_METRICS_EXPORTER: 'console, OTLP' }, ['http://localhost:4318/v1/metrics']],
])('%j exports to %j', (env, urls) => {
  expect(urlsIn(env)).toEqual({ urls, warnings: [] });
});

test.each([
  ['OTEL_TRACES_EXPORTER', 'zipkin'],
  ['OTEL_EXPORTER_OTLP_TRACES_PROTOCOL', 'grpc'],
  ['OTEL_EXPORTER_OTLP_TRACES_ENDPOINT', 'collector.example:4318'],
  ['OTEL_EXPORTER_OTLP_TRACES_TIMEOUT', '5s'],
])('%s=%s is named in a warning, and the other signals still go', (name, value) => {
  const { urls, warnings } = urlsIn({ ...ENDPOINT, [name]: value });

  expect(urls).toHaveLength(2);
  expect(warnings).toEqual([expect.stringContaining(`No traces are exported: ${name} is`)]);
});
