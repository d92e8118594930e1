import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createBrokenRepository } from '../../test/support/rig/broken-repository';
import type { Rig } from '../../test/support/rig/rig';
import { bash, call, type Step, text } from '../../test/support/rig/script';
import { runBare } from './bare';
import { medianGap, medianTurnMs } from './measure';

const TURNS = 100;
const ROUNDS = 4;

/** What a turn takes when the model answers at once, beside an empty activity. The kinds take turns, to share the noise. */
export async function turn(rig: Rig): Promise<string> {
  const files = Array.from({ length: TURNS }, (_, at) => `file-${at}`);
  const cwd = createBrokenRepository(rig.dir, files);
  for (const file of files) fs.writeFileSync(path.join(cwd, file), `export const name = '${file}';\n`.repeat(10));

  function sessionOf(step: (round: number) => Step, checkpoints: boolean, sandbox = true): Promise<number> {
    rig.configure({ checkpoints });
    return medianTurnMs(rig, { cwd, sandbox }, ({ round }) => [round < TURNS ? step(round) : text('Done.')]);
  }
  const append = (round: number): Step => bash(`echo ${round} >> log`);
  const kinds: [name: string, measure: () => Promise<number>][] = [
    ['an empty activity', async () => medianGap((await runBare(rig, 'loop', TURNS, 0)).beganAt)],
    ['a read', () => sessionOf((round) => call('Read', { file_path: files[round] }), true)],
    ['a command', () => sessionOf(append, false)],
    ['a command and its checkpoint', () => sessionOf(append, true)],
    ['the same without the sandbox', () => sessionOf(append, true, false)],
  ];

  const times = kinds.map((): number[] => []);
  for (let round = 0; round < ROUNDS; round += 1)
    for (const [at, [, measure]] of kinds.entries()) times[at]?.push(await measure());
  const lines = kinds.map(([name], at) => `  ${name}: ${times[at]?.join(', ')}`);
  return [`the median ms a turn, in each of ${ROUNDS} runs of ${TURNS} turns`, ...lines].join('\n');
}

const PACED_TURNS = 20;
const PACED_ANSWER_MS = 1500;
const PACED_COMMAND_MS = 200;
const PACED_FILES = ['one', 'two', 'three'];

/** What is added to a turn that mostly waits, as a real one does. Code that has been idle runs slower than in `turn`. */
export async function paced(rig: Rig): Promise<string> {
  const cwd = createBrokenRepository(rig.dir);
  for (const file of PACED_FILES)
    fs.writeFileSync(path.join(cwd, file), `export const name = '${file}';\n`.repeat(150));
  const turnMs = await medianTurnMs(rig, { cwd }, async ({ round }) => {
    if (round === PACED_TURNS) return [text('Done.')];
    await sleep(PACED_ANSWER_MS);
    const reads = PACED_FILES.map((file) => call('Read', { file_path: file }));
    return [...reads, bash(`sleep ${PACED_COMMAND_MS / 1000}; echo ${round} >> log`)];
  });

  const waitMs = PACED_ANSWER_MS + PACED_COMMAND_MS;
  const { beganAt } = await runBare(rig, 'loop', 2 * PACED_TURNS, waitMs / 2);
  const bareMs = medianGap(beganAt.filter((_, at) => at % 2 === 0));
  return `${turnMs - waitMs} ms on top of ${waitMs} ms a turn; two bare activities add ${bareMs - waitMs} ms`;
}
