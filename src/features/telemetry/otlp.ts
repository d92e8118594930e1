import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Agent } from 'node:http';
import type { AgentOptions } from 'node:https';
import { ROOT_CONTEXT, type SpanContext, SpanKind, SpanStatusCode, trace, TraceFlags } from '@opentelemetry/api';
import { type ExportResult, millisToHrTime, parseKeyPairsIntoRecord } from '@opentelemetry/core';
import { OTLPLogExporter as JsonLogs } from '@opentelemetry/exporter-logs-otlp-http';
import { OTLPLogExporter as ProtobufLogs } from '@opentelemetry/exporter-logs-otlp-proto';
import { OTLPMetricExporter as JsonMetrics } from '@opentelemetry/exporter-metrics-otlp-http';
import { OTLPMetricExporter as ProtobufMetrics } from '@opentelemetry/exporter-metrics-otlp-proto';
import { OTLPTraceExporter as JsonTraces } from '@opentelemetry/exporter-trace-otlp-http';
import { OTLPTraceExporter as ProtobufTraces } from '@opentelemetry/exporter-trace-otlp-proto';
import { defaultResource, type Resource, resourceFromAttributes } from '@opentelemetry/resources';
import { BatchLogRecordProcessor, LoggerProvider } from '@opentelemetry/sdk-logs';
import { MeterProvider, PeriodicExportingMetricReader, type PushMetricExporter } from '@opentelemetry/sdk-metrics';
import { BatchSpanProcessor, type ReadableSpan } from '@opentelemetry/sdk-trace';
import type { Environment } from '../../core/environment';
import { tryOrUndefined, codeOf, messageOf } from '../../core/errors';
import { proxyAgent } from '../../platform/proxy/agents';
import type { Destinations, OtlpSignal, Warn } from './destinations';
import type { Observation } from './follower';
import { defined } from './labels';
import { metricsOn } from './metrics';
import type { TraceSpan } from './span-tree';

const NAME = 'longhaul';
/** What waits in a batch is lost with a worker that is killed. */
const BATCH_DELAY_MS = 1000;
const METRIC_INTERVAL_MS = 60_000;
const SEVERITY_INFO = 9;

interface Exporter {
  export(batch: never, done: (result: ExportResult) => void): void;
}

type ExporterClass<E> = new (options: {
  url: string;
  timeoutMillis: number;
  headers: Record<string, string>;
  httpAgentOptions?: () => Promise<Agent>;
}) => E;

interface Otlp {
  /** Exports the event's measurements, the event as a log record, and the spans that it ends. */
  send(observation: Observation): void;
  shutdown(): Promise<unknown>;
}

/** OpenTelemetry's SDK. It sets no global, since a program that embeds the worker may have its own. */
export function openOtlp(destinations: Destinations, env: Environment, warn: Warn): Otlp {
  function exporters<E extends Exporter>(signal: OtlpSignal, json: ExporterClass<E>, protobuf: ExporterClass<E>): E[] {
    const destination = destinations[signal];
    if (!destination) return [];
    const { url, timeoutMillis, headers, isJson } = destination;
    const agent = proxyAgent(new URL(url).protocol, env, { keepAlive: true, ...certificatesFor(signal, env) });
    const exporter = new (isJson ? json : protobuf)({
      url,
      timeoutMillis,
      headers: parseKeyPairsIntoRecord(headers),
      ...(agent && { httpAgentOptions: async () => agent }),
    });
    return [watched(exporter, (why) => warn(`The collector is not taking ${signal}: ${why}`))];
  }
  const positive = (name: string): number | undefined => (Number(env[name]) > 0 ? Number(env[name]) : undefined);
  const scheduledDelayMillis = positive('OTEL_BSP_SCHEDULE_DELAY') ?? BATCH_DELAY_MS;
  const exportIntervalMillis = positive('OTEL_METRIC_EXPORT_INTERVAL') ?? METRIC_INTERVAL_MS;
  const resource = resourceOf(env);

  const [spans] = exporters('traces', JsonTraces, ProtobufTraces).map(
    (exporter) => new BatchSpanProcessor({ exporter, scheduledDelayMillis }),
  );
  const processors = exporters('logs', JsonLogs, ProtobufLogs).map(
    (exporter) => new BatchLogRecordProcessor({ exporter, scheduledDelayMillis: BATCH_DELAY_MS }),
  );
  const readers = exporters<PushMetricExporter>('metrics', JsonMetrics, ProtobufMetrics).map(
    (exporter) => new PeriodicExportingMetricReader({ exporter, exportIntervalMillis }),
  );
  const logs = new LoggerProvider({ resource, processors });
  const meters = new MeterProvider({ resource, readers });
  const measure = metricsOn(meters.getMeter(NAME));
  return {
    send(observation) {
      const { event, at, traceId, spanId, attributes, ends } = observation;
      const eventName = `${NAME}.${event.type}`;
      measure(observation);
      logs.getLogger(NAME).emit({
        eventName,
        body: eventName,
        timestamp: new Date(at),
        severityNumber: SEVERITY_INFO,
        attributes: defined(attributes),
        context: trace.setSpanContext(ROOT_CONTEXT, contextOf(traceId, spanId)),
      });
      for (const span of ends) spans?.onEnd(finishedSpan(span, observation, resource));
    },
    shutdown: () => Promise.allSettled([spans?.shutdown(), logs.shutdown(), meters.shutdown()]),
  };
}

/** The SDK reads these only for an agent of its own, and passes over a file that it cannot read. */
function certificatesFor(signal: OtlpSignal, env: Environment): AgentOptions {
  const read = (name: string): Buffer | undefined => {
    const file = env[`OTEL_EXPORTER_OTLP_${signal.toUpperCase()}_${name}`] || env[`OTEL_EXPORTER_OTLP_${name}`];
    return file ? tryOrUndefined(() => readFileSync(file)) : undefined;
  };
  return { ca: read('CERTIFICATE'), cert: read('CLIENT_CERTIFICATE'), key: read('CLIENT_KEY') };
}

/** A tracer would choose the ids, and wants to see a span start, which another process may have done. */
function finishedSpan(span: TraceSpan, observation: Observation, resource: Resource): ReadableSpan {
  const { event, at, traceId } = observation;
  const attributes = defined({ ...observation.attributes, ...span.attributes });
  const start = Math.min(span.start, at);
  return {
    name: span.name,
    kind: event.type === 'request' ? SpanKind.CLIENT : SpanKind.INTERNAL,
    spanContext: () => contextOf(traceId, span.id),
    parentSpanContext: span.parentId === undefined ? undefined : contextOf(traceId, span.parentId),
    startTime: millisToHrTime(start),
    endTime: millisToHrTime(at),
    duration: millisToHrTime(at - start),
    status: { code: 'error.type' in attributes ? SpanStatusCode.ERROR : SpanStatusCode.UNSET },
    attributes,
    resource,
    instrumentationScope: { name: NAME },
    ended: true,
    links: [],
    events: [],
    droppedAttributesCount: 0,
    droppedEventsCount: 0,
    droppedLinksCount: 0,
  };
}

/** Tells of the first failure of each outage. The SDK tells only its global logger. */
function watched<E extends Exporter>(exporter: E, tell: (why: string) => void): E {
  const send = exporter.export.bind(exporter);
  let isFailing = false;
  exporter.export = (batch, done) =>
    send(batch, (result) => {
      if (result.error && !isFailing) tell(codeOf(result.error) ?? messageOf(result.error));
      isFailing = result.error !== undefined;
      done(result);
    });
  return exporter;
}

function resourceOf(env: Environment): Resource {
  return defaultResource().merge(
    resourceFromAttributes({
      'service.name': NAME,
      // Each worker counts from zero, so each needs series of its own.
      'service.instance.id': randomUUID(),
      ...parseKeyPairsIntoRecord(env.OTEL_RESOURCE_ATTRIBUTES),
      ...(env.OTEL_SERVICE_NAME && { 'service.name': env.OTEL_SERVICE_NAME }),
    }),
  );
}

function contextOf(traceId: string, spanId: string): SpanContext {
  return { traceId, spanId, traceFlags: TraceFlags.SAMPLED };
}
