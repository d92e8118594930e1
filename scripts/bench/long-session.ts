import fs from 'node:fs';
import path from 'node:path';
import { blocksOf } from '../../test/support/rig/api-rules';
import type { Rig } from '../../test/support/rig/rig';
import { bash, call, type Step, text } from '../../test/support/rig/script';
import { play, runSession, usageOf } from './measure';

const [EARLY, LATE] = [500, 5000];
/** A span reaches about this far to each side of its turn, and on to the next compaction. */
const REACH = 250;
const TURNS = LATE + REACH + 150;
const FILES = 400;
const LINES = 150;
const TURNS_A_CHANGE = 10;

/** The state of things when a turn's request arrived. */
interface TurnSample {
  readonly ms: number;
  readonly cpuMs: number;
  readonly megabytes: number;
  readonly tokens: number;
}

/** One long session at the default settings, but for the budget. Compares its turns around 500 with those around 5,000. Linux only. */
export async function scale(rig: Rig): Promise<string> {
  const cwd = path.join(rig.dir, 'repository');
  fs.mkdirSync(cwd);
  for (let file = 0; file < FILES; file += 1) fs.writeFileSync(path.join(cwd, nameOf(file)), sourceOf(file));

  const samples: TurnSample[] = [];
  let summaries = 0;
  let failedCalls = 0;
  play(rig, ({ purpose, tokens, body }) => {
    if (purpose !== 'turn') {
      summaries += 1;
      return [text(`<summary>${'Some modules were changed, and their tests pass. '.repeat(40)}</summary>`)];
    }
    const news = body.messages.slice(-1).flatMap(blocksOf);
    failedCalls += news.filter((block) => block.type === 'tool_result' && block.is_error).length;
    const turn = samples.push({ ms: performance.now(), tokens, ...usageOf(rig.worker.child.pid) }) - 1;
    return turn < TURNS ? answerAt(turn) : [text('Done.')];
  });
  const { turns, transitions } = await runSession(rig, { cwd, allowedTools: ['Bash', 'Edit'], maxBudgetUsd: 'none' });
  if (failedCalls > 0) throw new Error(`${failedCalls} of the session's calls failed.`);

  const [early, late] = [spanAround(EARLY, samples), spanAround(LATE, samples)];
  const compare = (name: string, field: keyof TurnSample, unit: string): string => {
    const [before, after] = [early.mean[field], late.mean[field]];
    return `  ${name}: ${before.toFixed(1)} and ${after.toFixed(1)} ${unit}, ratio ${(after / before).toFixed(2)}`;
  };
  return [
    `${turns} turns, ${transitions.compacted} compactions, ${summaries} summaries; turns ${early.name} and ${late.name}`,
    compare('time', 'ms', 'ms a turn'),
    compare('worker CPU', 'cpuMs', 'ms a turn'),
    compare('worker memory', 'megabytes', 'MB resident'),
    compare('request', 'tokens', 'tokens'),
  ].join('\n');
}

/** Each change takes a search, six reads, an edit, a test run, a quick command and a new todo list. */
function answerAt(turn: number): Step[] {
  const change = Math.floor(turn / TURNS_A_CHANGE);
  const file_path = nameOf(change % FILES);
  const revision = Math.floor(change / FILES);
  const read = (): Step => call('Read', { file_path: nameOf((turn * 7) % FILES) });
  switch (turn % TURNS_A_CHANGE) {
    case 0:
      return [call('Grep', { pattern: `value_${change % FILES}_1\\d `, output_mode: 'content' })];
    case 4:
      return [text('This is the module to change.'), call('Read', { file_path })];
    case 5:
      return [
        text(`Change ${change}. ${'The callers pass a plain number, so the default has to stay as it is. '.repeat(8)}`),
        call('Edit', { file_path, old_string: `// revision ${revision}`, new_string: `// revision ${revision + 1}` }),
      ];
    case 6:
      return [text('Running the tests.'), bash(`seq -f 'ok %g - change ${change} keeps the old behaviour' 60`)];
    case 7:
      return [bash(`wc -l ${file_path}`), read()];
    case 9:
      return [call('TodoWrite', { todos: [{ content: `Make change ${change}`, status: 'completed' }] })];
    default:
      return [text('Looking at a caller.'), read()];
  }
}

/** From one compaction to another, so that each span has the cheap start of an epoch as often as its dear end. */
function spanAround(turn: number, samples: readonly TurnSample[]): { name: string; mean: TurnSample } {
  const epochFrom = (least: number): number =>
    samples.findIndex(({ tokens }, index) => index >= least && tokens < (samples[index - 1]?.tokens ?? 0));
  const [from, to] = [epochFrom(turn - REACH), epochFrom(turn + REACH)];
  const [first, last] = [samples[from], samples[to]];
  if (!first || !last) throw new Error(`No epoch ended soon enough after turn ${turn}.`);
  const rate = (field: keyof TurnSample): number => (last[field] - first[field]) / (to - from);
  const level = (field: keyof TurnSample): number =>
    samples.slice(from, to).reduce((total, sample) => total + sample[field], 0) / (to - from);
  return {
    name: `${from}-${to}`,
    mean: { ms: rate('ms'), cpuMs: rate('cpuMs'), megabytes: level('megabytes'), tokens: level('tokens') },
  };
}

function nameOf(file: number): string {
  return `module-${file}.ts`;
}

function sourceOf(file: number): string {
  const lines = Array.from({ length: LINES }, (_, line) => `export const value_${file}_${line} = compute(${line});\n`);
  return `// revision 0\n${lines.join('')}`;
}
