import fs from 'node:fs';
import path from 'node:path';
import { createBrokenRepository } from '../../test/support/rig/broken-repository';
import type { Rig } from '../../test/support/rig/rig';
import { bash, call, type Step, text } from '../../test/support/rig/script';
import { runBare } from './bare';
import { medianGap } from './median';

const TURNS = 100;
const ROUNDS = 4;

/** What a turn takes when the model answers at once, beside an empty activity. The kinds take turns, to share the noise. */
export async function turn(rig: Rig): Promise<string> {
  const files = Array.from({ length: TURNS }, (_, at) => `file-${at}`);
  const cwd = createBrokenRepository(rig.dir, files);
  for (const file of files) fs.writeFileSync(path.join(cwd, file), `export const name = '${file}';\n`.repeat(10));

  async function sessionOf(step: (round: number) => Step, checkpoints: boolean, sandbox = true): Promise<number> {
    const askedAt: number[] = [];
    rig.configure({ checkpoints });
    rig.model.play(
      ({ round }) => {
        askedAt.push(performance.now());
        return [round < TURNS ? step(round) : text('Done.')];
      },
      { isLean: true },
    );
    const input = { prompt: 'Go on.', cwd, allowedTools: ['Bash'], sandbox };
    const { reason } = await (await rig.client.start(input)).result();
    if (reason !== 'completed') throw new Error(`The session ended in ${reason}.`);
    return medianGap(askedAt);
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
