import { eventsOf, read } from '../../agent/governance/support';
import { agent, cast, ROOT } from '../../agent/subagents/cast';
import { Program } from '../../support/rig/program';
import { bash, call, rounds, text } from '../../support/rig/script';
import { SCRIPTED_KEY } from '../../support/rig/scripted-model';
import { awaitFile, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { startCollector } from './collector';

const runtime = useRuntime();

async function exporting(env = {}, status = 200) {
  const collector = await startCollector(status);
  await runtime.rig.replaceWorker({ ...collector.env, ...env });
  return collector;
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
  const collector = await exporting();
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
  const collector = await exporting();
  const session = await runtime.start(rounds([bash(`touch begun; ${awaitFile('go')}`)]));
  await until('the command', () => session.repo.exists('begun') && collector.spans().length > 0);
  const killedAt = Date.now();

  await runtime.rig.replaceWorker(collector.env);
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
  const collector = await exporting();
  runtime.rig.model.play(rounds());

  const job = { prompt: 'Do {{item}}.', items: ['a', 'b'], isolation: 'none', cwd: scratch().dir } as const;
  await (await runtime.rig.client.batch(job)).result();

  const item = ['  invoke_agent', '    turn', '      chat claude-opus-5-6'];
  expect(await collector.tree()).toEqual(['batch', ...item, ...item]);
});

const PRIVATE_WORK = {
  script: rounds(
    [text('PRIVATE answer'), bash('cat PRIVATE.txt'), call('PRIVATE_tool', {}), call('mcp__PRIVATE__tool', {})],
    { status: 500, message: 'PRIVATE fault' },
  ),
  scenario: {
    prompt: 'PRIVATE prompt',
    sessionId: 'a PRIVATE id',
    files: { 'PRIVATE.txt': 'PRIVATE output' },
    verify: 'echo PRIVATE check',
  },
};

test.each(['http/json', 'http/protobuf'])(
  'over %s, nothing that anybody said is exported or logged',
  async (protocol) => {
    const collector = await exporting({
      OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
      OTEL_EXPORTER_OTLP_HEADERS: 'x-key=open%20up',
    });
    const { script, scenario } = PRIVATE_WORK;

    const session = await runtime.run((asked) => (asked.nth > 1 ? [text('PRIVATE end')] : script(asked)), {
      ...scenario,
      sessionId: `${scenario.sessionId} for ${protocol.slice(5)}`,
    });
    const { stderr } = await drain();

    expect(session.result.reason).toBe('completed');
    expect(eventsOf(session, 'retry')).toHaveLength(1);
    expect(new Set(collector.posts.map(({ path }) => path))).toEqual(
      new Set(['/v1/traces', '/v1/logs', '/v1/metrics']),
    );
    expect(collector.posts[0].headers).toMatchObject({
      'x-key': 'open up',
      'content-type': protocol === 'http/json' ? 'application/json' : 'application/x-protobuf',
    });
    expect(collector.everything()).toContain('execute_tool Verify');
    expect(collector.everything()).not.toMatch(new RegExp(`PRIVATE|${session.repo.dir}`));
    expect(stderr.replaceAll(scenario.sessionId, '')).not.toContain('PRIVATE');
  },
);

test('content that is asked for comes without its secrets', async () => {
  const collector = await exporting({ LONGHAUL_TELEMETRY_CONTENT: '1' });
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

test('a collector that refuses costs the session nothing, and is mentioned once for each signal', async () => {
  await exporting({}, 400);

  const { result } = await runtime.run(rounds([bash('sleep 0.1')], [bash('sleep 0.1')]));
  const { code, stderr } = await drain();

  expect([result.reason, code]).toEqual(['completed', 0]);
  expect(stderr.match(/is not taking \w+/g).sort()).toEqual(
    ['logs', 'metrics', 'traces'].map((of) => `is not taking ${of}`),
  );
});

test.each([
  [{}, false],
  [{ OTEL_TRACES_EXPORTER: 'none' }, true],
])("OpenTelemetry's SDK is loaded only for an exporter: %j", async (more, isLoaded) => {
  const collector = await startCollector();
  const folder = scratch({ 'list.cjs': "process.on('exit', () => console.log(Object.keys(require.cache).join()));" });
  const listing = { NODE_OPTIONS: `--require ${folder.path('list.cjs')}` };
  await runtime.rig.replaceWorker({ ...listing, ...(isLoaded && collector.env), ...more });

  await runtime.run(rounds());
  const { stdout } = await drain();

  expect(stdout).toContain('@temporalio/worker');
  expect(stdout.includes('@opentelemetry/sdk')).toBe(isLoaded);
  expect(collector.posts.length > 0).toBe(isLoaded);
  expect(collector.spans()).toEqual([]);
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
