// A home as each release left it, under this code and a server that has never heard of its sessions.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { historiesIn } from '../../scripts/record/histories';
import { restoreHome } from '../../scripts/record/home';
import { NOWHERE, relocated } from '../../scripts/record/scrub';
import { SHARED_TASK_QUEUE } from '../../src/core/session-api';
import { FORMAT } from '../../src/platform/store/format';
import { bash, call, text } from '../support/rig/script';
import { useRuntime } from '../support/runtime';
import { recorded, startOf, valuesIn, VERSIONS } from './releases';

const linesIn = (printed: string) =>
  printed
    .trim()
    .split('\n')
    // An offset counts bytes, and the paths are not as long as they were.
    .map((line) => (line.startsWith('{') ? { ...JSON.parse(line), offset: 0 } : line));

test('there is a home in each format', () => {
  const formats = VERSIONS.map((version) => Number(/\\"format\\":(\d+)/.exec(recorded(version, 'home.json'))[1]));

  expect(new Set(formats)).toEqual(new Set(Array.from({ length: FORMAT }, (_, index) => index + 1)));
});

describe.each(VERSIONS)('the home of %s', (version) => {
  const runtime = useRuntime();
  const longhaul = (...args: string[]) => runtime.rig.longhaul(args, { cwd }).ended;
  const read = (name: string) => fs.readFileSync(path.join(cwd, name), 'utf8');
  let cwd: string;
  let readings: ReturnType<typeof restoreHome>;

  beforeAll(async () => {
    const { rig } = runtime;
    await rig.worker.kill();
    fs.rmSync(rig.home, { recursive: true });
    readings = restoreHome(recorded(version, 'home.json'), rig.dir);
    cwd = path.join(rig.dir, 'lived-in');
    execFileSync('git', ['init', '--quiet'], { cwd });
    await rig.startWorker();
  });

  test('gives show, log and diff all that it gave then', async () => {
    expect(readings.map(({ command }) => command[0])).toEqual(expect.arrayContaining(['show', 'log', 'diff']));
    expect(JSON.stringify(readings)).toMatch(/Finding 0.*The helper found nothing.*Compacted.*\+second/);

    for (const { command, printed } of readings)
      expect(linesIn((await longhaul(...command)).stdout)).toMatchObject(linesIn(printed));
  });

  test("has its subagent's transcript", async () => {
    const { stdout } = await longhaul('log', 'closed', '--output-format', 'jsonl');
    const { sessionId } = linesIn(stdout).find(({ type }) => type === 'subagent');

    expect((await longhaul('show', sessionId)).stdout).toContain('The helper found nothing.');
  });

  test('gives the report of its batch', async () => {
    const page = fs.readFileSync((await longhaul('report', 'batch')).stdout.trim(), 'utf8');

    for (const part of ['1 of 2 items succeeded', '+merged work', 'checked-good', 'Wrote good.txt.', 'unready'])
      expect(page).toContain(part);
  });

  test('lets a closed session resume, with its summary, its later turns and its memory', async () => {
    const { model } = runtime.rig;
    const replies = [[call('MemoryRead', { file: 'MEMORY.md' })]];
    model.play(() => replies.shift() ?? [text('Resumed.')]);

    expect(await longhaul('run', '--resume', 'closed', 'Go on.')).toMatchObject({ code: 0, stdout: 'Resumed.\n' });
    expect(model.requests[0].shown).toMatch(/The gist.*The helper found nothing.*The notes are edited.*Go on/);
    expect(JSON.stringify(model.requests[1].body.messages.at(-1))).toContain('Never on Fridays.');
  });

  // This is how Temporal starts the next run, so the workflow gets its state from the one release and its code from the other.
  test('lets a session that was running finish, and repeats none of its commands', async () => {
    const { rig } = runtime;
    const runs = historiesIn(relocated(recorded(version, 'histories/lived-in.json'), NOWHERE, rig.dir));
    const { input, taskQueue } = startOf(runs.findLast(({ workflowId }) => workflowId === 'running'));
    rig.model.play(({ round }) => [round === 1 ? bash('echo later >> ledger') : text('Kept.')]);

    const options = { workflowId: 'running', taskQueue: taskQueue.name, args: valuesIn(input) };
    const result = await rig.temporal.workflow.execute('agentSession', options);

    expect(taskQueue.name).not.toBe(SHARED_TASK_QUEUE);
    expect(result).toMatchObject({ reason: 'completed', result: 'Kept.', turns: 3, transitions: { final_check: 1 } });
    expect(rig.model.requests[0].shown).toMatch(/Keep the ledger.*echo once/);
    expect(read('ledger')).toBe('once\nlater\n');
  });

  test('lets a session be rewound to its start', async () => {
    expect(read('notes.txt')).toBe('second\n');

    expect(await longhaul('rewind', 'closed', '--to', '0', '--yes')).toMatchObject({ code: 0 });
    expect(read('notes.txt')).toBe('first\n');
  });
});
