import { once } from 'node:events';
import http from 'node:http';
import { buffer } from 'node:stream/consumers';
import { until } from '../../support/scratch';

const plain = (attributes = []) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

/** An OTLP endpoint on loopback. It keeps whatever it is sent, and reads what is JSON. */
export async function startCollector() {
  let status = 200;
  const posts: { path: string; headers: http.IncomingHttpHeaders; body: Buffer }[] = [];
  const server = http.createServer((request, response) => {
    void buffer(request).then(
      (body) => {
        posts.push({ path: request.url, headers: request.headers, body });
        response.writeHead(status).end();
      },
      () => undefined,
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const sent = (signal: string) =>
    posts.filter(({ path }) => path === `/v1/${signal}`).map(({ body }) => JSON.parse(body.toString()));
  const spans = () =>
    sent('traces')
      .flatMap(({ resourceSpans }) => resourceSpans[0].scopeSpans[0].spans)
      .map((span) => ({ ...span, attributes: plain(span.attributes) }));

  function outline(parentId?: string, depth = 0): string[] {
    return spans()
      .filter(({ parentSpanId }) => parentSpanId === parentId)
      .sort((a, b) => Number(BigInt(a.endTimeUnixNano) - BigInt(b.endTimeUnixNano)))
      .flatMap(({ name, spanId }) => [`${'  '.repeat(depth)}${name}`, ...outline(spanId, depth + 1)]);
  }

  return {
    posts,
    /** Forgets what it has been sent, and answers with `answer` from now on. */
    reset(answer: number) {
      [status, posts.length] = [answer, 0];
    },
    close: () => server.close().closeAllConnections(),
    env: {
      OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}`,
      OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
      OTEL_EXPORTER_OTLP_HEADERS: 'x-key=open%20up',
      OTEL_BSP_SCHEDULE_DELAY: '20',
    },
    spans,
    /** The names of the spans, indented by depth, once the root has ended. */
    tree: () => until('the root span', () => outline().length > 0 && outline()),
    events: () =>
      sent('logs')
        .flatMap(({ resourceLogs }) => resourceLogs[0].scopeLogs[0].logRecords)
        .map((record) => ({ ...record, attributes: plain(record.attributes) })),
    /** The points of each metric, as last sent. */
    metrics: () =>
      Object.fromEntries(
        sent('metrics')
          .at(-1)
          .resourceMetrics[0].scopeMetrics[0].metrics.map(({ name, sum, histogram }) => [
            name,
            (sum ?? histogram).dataPoints.map((point) => ({
              value: Number(point.asDouble ?? point.asInt ?? point.sum),
              labels: plain(point.attributes),
            })),
          ]),
      ),
    everything: () => Buffer.concat(posts.map(({ body }) => body)).toString(),
  };
}
