import fs from 'node:fs';
import path from 'node:path';
import { eventsOf, read } from '../../agent/pipeline/support';
import { agent, cast, ROOT } from '../../agent/subagents/cast';
import { Program } from '../../support/rig/program';
import { bash, call, rounds, text } from '../../support/rig/script';
import { SCRIPTED_KEY } from '../../support/rig/scripted-model';
import { awaitFile, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { addWorker, workerWith } from '../../worker/worker-with';
import { startCollector } from './collector';

const runtime = useRuntime();

let collector: Awaited<ReturnType<typeof startCollector>>;
beforeAll(async () => {
  collector = await startCollector();
});
afterAll(() => collector.close());

async function exporting(env = {}, status = 200) {
  await workerWith(runtime.rig, { ...collector.env, ...env });
  collector.reset(status);
}

/** A worker that is asked to end sends what it still holds. */
async function drain() {
  const { worker } = runtime.rig;
  worker.child.kill('SIGTERM');
  return worker.ended;
}

const total = (points, labels = {}) =>
  points
    .filter((point) => Object.entries(labels).every(([name, value]) => point.labels[name] === value))
    .reduce((sum, { value }) => sum + value, 0);

test('a session, its turns, requests, calls and subagents are one tree, and the metrics agree with its result', async () => {
  await exporting();
  const script = cast({
    [ROOT]: rounds([agent('look', { subagent_type: 'Explore' })]),
    look: rounds([read('absent')]),
  });

  const { id, result } = await runtime.run(script);
  await drain();

  expect(await collector.tree()).toEqual([
    'invoke_agent',
    '  turn',
    '    chat claude-opus-5-6',
    '    execute_tool Agent',
    '      invoke_agent Explore',
    '        turn',
    '          chat claude-haiku-5-5',
    '          execute_tool Read',
    '        turn',
    '          chat claude-haiku-5-5',
    '  turn',
    '    chat claude-opus-5-6',
  ]);
  const spans = collector.spans();
  expect(spans).toHaveLength(12);
  expect(new Set([...spans, ...collector.events()].map(({ traceId }) => traceId)).size).toBe(1);
  expect(spans.filter(({ status }) => status.code === 2).map(({ name }) => name)).toEqual(['execute_tool Read']);

  const metrics = collector.metrics();
  expect(total(metrics['longhaul.cost'])).toBeCloseTo(result.costUsd, 8);
  expect(total(metrics['gen_ai.client.token.usage'], { 'gen_ai.token.type': 'output' })).toBe(
    result.usage.output_tokens,
  );
  expect(total(metrics['longhaul.cache.tokens'], { 'longhaul.cache': 'read' })).toBe(
    result.usage.cache_read_input_tokens,
  );
  expect(total(metrics['longhaul.cache.lookups'])).toBe(4);
  expect(total(metrics['longhaul.transitions'], { 'longhaul.transition': 'completed' })).toBe(2);
  expect(total(metrics['longhaul.turn.duration'])).toBeGreaterThan(0);
  expect(JSON.stringify(metrics)).not.toMatch(new RegExp(`${id}|toolu_`));
});

test('a span that began under a killed worker keeps its start and its parent', async () => {
  await exporting();
  const session = await runtime.start(rounds([bash(`touch begun; ${awaitFile('go')}`)]));
  await until('the command', () => session.repo.exists('begun') && collector.spans().length > 0);
  const killedAt = Date.now();

  await runtime.rig.worker.kill();
  await addWorker(runtime.rig, collector.env);
  session.repo.write('go', '');
  await session.result();

  expect(await collector.tree()).toEqual([
    'invoke_agent',
    '  turn',
    '    chat claude-opus-5-6',
    '    execute_tool Bash',
    '  turn',
    '    chat claude-opus-5-6',
  ]);
  const command = collector.spans().find(({ name }) => name === 'execute_tool Bash');
  expect(Number(command.startTimeUnixNano) / 1e6).toBeLessThan(killedAt);
});

test("a batch's items are in the batch's trace", async () => {
  await exporting();
  runtime.rig.model.play(rounds());

  const job = { prompt: 'Do {{item}}.', items: ['a', 'b'], isolation: 'none', cwd: scratch().dir } as const;
  await (await runtime.rig.client.batch(job)).result();

  const item = ['  invoke_agent', '    turn', '      chat claude-opus-5-6'];
  expect(await collector.tree()).toEqual(['batch', ...item, ...item]);
});

/** Runs a session in which all that anybody says is marked, and gives the drained worker's end. */
async function expectNothingPrivate(contentType: string) {
  const script = rounds(
    [text('PRIVATE answer'), bash('cat PRIVATE.txt'), call('PRIVATE_tool', {}), call('mcp__PRIVATE__tool', {})],
    { status: 500, message: 'PRIVATE fault' },
  );
  const session = await runtime.run((asked) => (asked.nth > 1 ? [text('PRIVATE end')] : script(asked)), {
    prompt: 'PRIVATE prompt',
    sessionId: `a PRIVATE id for ${contentType}`,
    files: { 'PRIVATE.txt': 'PRIVATE output' },
    verify: 'echo PRIVATE check',
  });
  const ended = await drain();

  expect(session.result.reason).toBe('completed');
  expect(eventsOf(session, 'retry')).toHaveLength(1);
  expect(new Set(collector.posts.map(({ path }) => path))).toEqual(new Set(['/v1/traces', '/v1/logs', '/v1/metrics']));
  expect(collector.posts[0].headers).toMatchObject({
    'x-key': 'open up',
    'content-type': `application/${contentType}`,
  });
  expect(collector.everything()).toContain('execute_tool Verify');
  expect(collector.everything()).not.toMatch(new RegExp(`PRIVATE|${session.repo.dir}`));
  expect(ended.stderr.replaceAll('a PRIVATE id', '')).not.toContain('PRIVATE');
  return ended;
}

test('as JSON, nothing that anybody said is exported or logged', async () => {
  await exporting();

  expect(await expectNothingPrivate('json')).toMatchObject({ code: 0 });
});

test('nor is it as protobuf, and a collector that refuses costs nothing and is mentioned once for each signal', async () => {
  await exporting({ OTEL_EXPORTER_OTLP_PROTOCOL: 'http/protobuf' }, 400);

  const { code, stderr } = await expectNothingPrivate('x-protobuf');

  expect(code).toBe(0);
  expect(stderr.match(/is not taking \w+/g).sort()).toEqual(
    ['logs', 'metrics', 'traces'].map((of) => `is not taking ${of}`),
  );
});

test('content that is asked for comes without its secrets', async () => {
  await exporting({ LONGHAUL_TELEMETRY_CONTENT: '1' });
  const token = `ghp_${'a1'.repeat(18)}`;
  const files = {
    plain: 'nothing to hide',
    token: `a line\n${token}`,
  };

  await runtime.run(rounds([bash('cat plain'), bash('cat token'), bash(`echo ${token} >/dev/null`)]), {
    files,
    prompt: `Use ${SCRIPTED_KEY} with care.`,
  });
  await drain();

  const said = (name: string) => collector.events().flatMap(({ attributes }) => attributes[name] ?? []);
  expect(said('longhaul.prompt')).toEqual(['Use [redacted ANTHROPIC_API_KEY] with care.']);
  expect(said('gen_ai.tool.call.result')).toEqual(
    expect.arrayContaining([
      expect.stringContaining('nothing to hide'),
      expect.stringContaining('[redacted GITHUB_TOKEN]'),
    ]),
  );
  expect(said('longhaul.answer')[0]).toContain('cat plain');
  expect(collector.everything()).not.toMatch(new RegExp(`${token}|${SCRIPTED_KEY}`));
});

/** The variables with which a process prints, as it ends, the modules that it has loaded. */
function listingModules() {
  const folder = scratch({ 'list.cjs': "process.on('exit', () => console.log(Object.keys(require.cache).join()));" });
  return { NODE_OPTIONS: `--require ${folder.path('list.cjs')}` };
}

test('a signal that is turned off is not sent, and the others are', async () => {
  await exporting({ OTEL_TRACES_EXPORTER: 'none', ...listingModules() });

  await runtime.run(rounds());
  const { stdout } = await drain();

  expect(stdout).toContain('@opentelemetry/sdk');
  expect([collector.posts.length > 0, collector.spans()]).toEqual([true, []]);
});

test('without an exporter, a worker loads no SDK for one, and writes the same JSON lines to stderr and a private file', async () => {
  const { rig } = runtime;
  await rig.replaceWorker({ LONGHAUL_LOG_LEVEL: 'Debug', ...listingModules() });
  const { id } = await runtime.run(rounds(), { prompt: 'PRIVATE prompt' });

  const { stdout, stderr } = await drain();

  const { pid } = rig.worker.child;
  const file = path.join(rig.home, 'logs', `worker-${pid}.jsonl`);
  expect(fs.readFileSync(file, 'utf8')).toBe(stderr);
  expect(fs.statSync(file).mode & 0o777).toBe(0o600);
  const lines = stderr.trimEnd().split('\n');
  expect(lines.map((line) => JSON.parse(line))).toContainEqual(
    expect.objectContaining({ level: 'debug', pid, workflowId: id, activityType: 'callModel' }),
  );
  expect(stderr).not.toContain('PRIVATE');
  expect(stdout).toContain('@temporalio/worker');
  expect(stdout).not.toContain('@opentelemetry/sdk');
});

test('a level that does not exist is refused', async () => {
  const { code, stderr } = await runtime.rig.longhaul(['worker'], { env: { LONGHAUL_LOG_LEVEL: 'loud' } }).ended;

  expect([code, stderr]).toEqual([1, expect.stringContaining('LONGHAUL_LOG_LEVEL is loud')]);
});

test('text is a compile error as an attribute, and an id as the label of a metric', async () => {
  const lines = [
    `import { type Attributes, idOf, label, type Labels } from '${__dirname}/../../../src/features/telemetry/labels';`,
    'declare const prompt: string;',
    "export const fine: Attributes = { word: label('turn'), id: idOf(prompt), count: 1 };",
    'export const plain: Attributes = { prompt };',
    'export const disguised = label(prompt);',
    'export const embedded = label(`Read ${prompt}`);',
    'export const unbounded: Labels = { id: idOf(prompt) };',
  ];
  const { dir } = scratch({ 'use.ts': lines.join('\n') });
  const modules = `${__dirname}/../../../node_modules`;
  const flags = ['--noEmit', '--strict', '--skipLibCheck', '--types', 'node', '--typeRoots', `${modules}/@types`];

  const { stdout } = await new Program(`${modules}/.bin/tsc`, [...flags, 'use.ts'], { cwd: dir, env: runtime.rig.env })
    .ended;

  expect(stdout.match(/^\S+\(\d+/gm)).toEqual([4, 5, 6, 7].map((line) => `use.ts(${line}`));
});
